"""What each type's sum and average cost beside f32's sum."""
import argparse

import runs
from runs import BUILD, MIB, RONDO

MODES = {"shm": {"RONDO_TRANSPORT": "shm"},
         "reproducible": {"RONDO_TRANSPORT": "shm", "RONDO_REPRODUCIBLE": "1"},
         "tcp": {"RONDO_TRANSPORT": "tcp"}}
TYPES = ["f16", "bf16", "f32", "f64", "i32", "i64"]


def cells(shape: str, mode: str, size: int, turns: int) -> list[str]:
    command = [RONDO, "run", "-t", shape, "--", BUILD / "bin/bench-averages", size, turns]
    lines = map(str.split, runs.cost_of(command, MODES[mode]).output.splitlines())
    seconds = {name: [float(time) for time in times] for name, *times in lines}
    return [", ".join(f"{time / seconds['f32'][0]:.2f}" for time in seconds[name])
            for name in TYPES]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=["ring:2", "ring:3", "ring:4"])
    parser.add_argument("--modes", nargs="*", default=list(MODES), choices=MODES)
    parser.add_argument("--bytes", type=int, default=32 * MIB)
    parser.add_argument("--turns", type=int, default=31)
    options = parser.parse_args()
    runs.build("bench-averages")
    rows = [[shape, mode, *cells(shape, mode, options.bytes, options.turns)]
            for mode in options.modes for shape in options.shapes]
    runs.print_table("The times of a sum and of an average, over the time of f32's sum",
                     [["Topology", "Mode", *TYPES], *rows])


if __name__ == "__main__":
    main()
