"""What planning costs a running job, and the all-to-all beside its limit."""
import argparse

import runs
from lab import Lab, cables_of, output_of, require_root
from runs import BUILD, MIB, RONDO

COUNTS = BUILD / "bin/bench-counts"
MBIT = 25
SHAPES = [*(f"ring:{ranks}" for ranks in range(3, 9)), "full:4", "torus:2x3", "torus:2x4",
          "torus:3x3", "torus:3x4", "torus:4x4"]
NETWORKS = {"torus:8x8": ("torus:8x8", "whole"),
            "torus:8x8, less a rank": ("torus:8x8", "lost"),
            "torus:8x8, a slow cable": ("torus:8x8", "slow"),
            "ring:64": ("ring:64", "whole"),
            "ring:64, less a rank": ("ring:64", "lost"),
            "64 behind a switch": ("hyperring:64", "switch"),
            "ring:8, 8 ranks a host": ("ring:8", "hosts")}
FIGURES = [(20e-6, 125e6), (5e-6, 25e9)]


def figures_of(output: str) -> dict[str, list[float]]:
    rows = map(str.split, output.splitlines())
    return {name: list(map(float, figures)) for name, *figures in rows}


def counts_here(job: list[object], part: str, calls: int, size: int) -> dict[str, list[float]]:
    process = runs.start_here([RONDO, "run", *job, COUNTS, part, calls, size], {})
    return figures_of(output_of([process]))


def worst_first_call(network: tuple[str, str], is_ordered: bool) -> list[str]:
    """The most milliseconds, and the most MiB."""
    command = [BUILD / "bin/bench-first-call", *network]
    outputs = [output_of([runs.start_here([*command, *figures, int(is_ordered)], {})])
               for figures in FIGURES]
    lines = [line.split() for line in "".join(outputs).splitlines()]
    return [f"{max(float(line[2]) for line in lines) * 1e3:.0f}",
            f"{max(int(line[3]) + int(line[4]) for line in lines) / MIB:.0f}"]


def first_calls() -> None:
    rows = [[label, *worst_first_call(network, False), *worst_first_call(network, True)]
            for label, network in NETWORKS.items()]
    runs.print_table("A first call's planning, at worst, for 4 KiB to 16 TiB",
                     [["Network", "ms", "MiB", "Reproducible: ms", "MiB"], *rows])


def running_jobs() -> None:
    rows = [["Ranks", "Call", "KiB", "Repeated", "Changing", "Ratio"]]

    def add(ranks: str, call: str, size: int, repeated: float, changing: float) -> None:
        rows.append([ranks, call, str(size >> 10), f"{repeated * 1e3:.2f}",
                     f"{changing * 1e3:.2f}", f"{changing / repeated:.2f}"])

    jobs: dict[str, list[object]] = {"torus:8x8": ["-t", "torus:8x8"], "64, switch": ["-n", 64]}
    for label, job in jobs.items():
        for name, seconds in counts_here(job, "fresh", 8, 64 << 10).items():
            add(label, f"{name}v", 64 << 10, *seconds)
    add("mesh:3x3", "allreduce, 80 sizes", 4 * MIB,
        *counts_here(["-t", "mesh:3x3"], "shapes", 1, 4 * MIB)["allreduce"])
    [first] = counts_here(jobs["torus:8x8"], "recovered", 1, MIB)["alltoall"]
    rows.append(["torus:8x8", "alltoall, after a recovery", "1024", "", f"{first * 1e3:.2f}", ""])
    runs.print_table("Milliseconds of a rank's CPU for a call", rows)


def in_lab(shapes: list[str], uneven_shapes: list[str]) -> None:
    even = [["Topology", "Limit", "rondo", "Of limit"]]
    uneven = [["Topology", "KiB", "alltoall", "Equal counts", "Random", "One rank in demand"]]
    for shape in shapes:
        runs.progress(shape)
        with Lab(cables_of(RONDO, shape, MBIT)) as lab:
            settings = runs.named(lab, shape, MBIT)
            even.append([shape, *runs.against_limit(
                runs.rondo_in_lab(lab, ("alltoall", 4 * MIB), 3, settings))])
            for calls, size in [(3, 2 * MIB)] if shape in uneven_shapes else []:
                output = output_of(lab.start_ranks([COUNTS, "experts", calls, size], settings))
                uneven.append([shape, str(size >> 10), *(
                    f"{seconds * 1e3:.0f}" for seconds in figures_of(output)["alltoall"])])
    runs.print_table(f"Milliseconds for an all-to-all of 4 MiB at {MBIT} Mbit/s", even)
    runs.print_table(f"Milliseconds for an all-to-all with uneven counts at {MBIT} Mbit/s", uneven)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labs", nargs="*", default=SHAPES)
    parser.add_argument("--uneven", nargs="*", default=["ring:4", "torus:3x3"])
    parser.add_argument("--no-planning", action="store_true")
    options = parser.parse_args()
    runs.build("bench-first-call", "bench-counts")
    if not options.no_planning:
        first_calls()
        running_jobs()
    if options.labs:
        require_root()
        in_lab(options.labs, options.uneven)


if __name__ == "__main__":
    main()
