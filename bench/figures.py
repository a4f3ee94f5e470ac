"""Puts the output of one whole `make bench` into the manual: its tables, headlines and picture.

Each table of a page is replaced by the run's table of the same title. If a title is on one side
only, nothing is written, so that the pages never mix two runs.
"""
import argparse
import sys
from pathlib import Path
from typing import Mapping

from picture import bar_chart
from tables import TABLE, Rows, markdown, tables_in

PAGES = ["README.md", "docs/reference/figures.md", "bench/README.md"]
PICTURE = "docs/allreduce.svg"

PEERS = "Milliseconds for 4 MiB at 25 Mbit/s, beside the peers"
FAST = "Milliseconds for an allreduce on faster cables"
PYTORCH = "PyTorch on rondo and on Gloo"
LLAMA = "Tokens a second for llama.cpp, on rings of 10 Gbit/s"
HEADLINES = "Measured in network namespaces on one machine"

Tables = Mapping[str, Rows]


def row_of(table: Rows, *first_cells: str) -> dict[str, str]:
    for row in table:
        if tuple(row[:len(first_cells)]) == first_cells:
            return dict(zip(table[0], row))
    raise ValueError(f"the run has no row for {', '.join(first_cells)}")


def headlines(run: Tables) -> Rows:
    def allreduce(where: str, row: Mapping[str, str]) -> list[str]:
        return [f"A large allreduce, {where}", row["Of limit"], row["Best peer / rondo"],
                "The best of MLX, Open MPI and Gloo"]

    return [["Work", "Of the wire's limit", "Times as fast", "Beside"],
            allreduce("ring of 4, 25 Mbit/s", row_of(run[PEERS], "ring:4", "allreduce")),
            allreduce("3x3 torus, 25 Mbit/s", row_of(run[PEERS], "torus:3x3", "allreduce")),
            allreduce("2 machines, 10 Gbit/s", row_of(run[FAST], "ring:2")),
            ["A Trainer step that waits on its gradients, ring of 4", "",
             row_of(run[PYTORCH], "A Trainer step on ring:4, ms")["Times as fast"], "Gloo"],
            ["Decoding with a tensor split, ring of 4", "",
             row_of(run[LLAMA], "smollm2", "4", "Decoding")["Ratio"], "llama.cpp's own RPC"]]


def picture(table: Rows) -> str:
    names = ["Limit", "rondo", "MLX", "Open MPI", "Open MPI, tuned", "Gloo"]
    rows = {topology: row_of(table, topology, "allreduce") for topology, *_ in table[1:]}
    return bar_chart("Allreduce of 4 MiB on 25 Mbit/s cables; shorter is better",
                     {topology: {name: float(row[name]) for name in names}
                      for topology, row in rows.items()})


def updated(pages: Mapping[str, str], output: str) -> dict[str, str]:
    """The new text of each page, and of the picture."""
    run = tables_in(output)
    places = tables_in("\n".join(pages.values())).keys() - {HEADLINES}
    if missing := places - run.keys():
        raise ValueError(f"the run lacks these tables: {'; '.join(sorted(missing))}")
    if unplaced := run.keys() - places:
        raise ValueError(f"no page has a place for these tables: {'; '.join(sorted(unplaced))}")
    run[HEADLINES] = headlines(run)
    return {PICTURE: picture(run[PEERS])} | {
        name: TABLE.sub(lambda old: markdown(old["title"], run[old["title"]]), text)
        for name, text in pages.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output", type=Path, help="what `make bench` printed")
    source = Path(__file__).resolve().parents[1]
    try:
        files = updated({name: (source / name).read_text() for name in PAGES},
                        parser.parse_args().output.read_text())
    except (OSError, ValueError) as error:
        sys.exit(f"figures.py: {error}")
    for name, text in files.items():
        (source / name).write_text(text)


if __name__ == "__main__":
    main()
