"""What a large average costs beside a sum, over shared memory and over TCP."""
import argparse

import runs
from runs import BUILD, MIB, RONDO


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shapes", nargs="*", default=["ring:2", "ring:3", "ring:4"])
    parser.add_argument("--mib", type=int, default=16)
    options = parser.parse_args()
    runs.build("bench-averages")
    for transport in ("shm", "tcp"):
        for shape in options.shapes:
            command = [RONDO, "run", "-t", shape, "--", BUILD / "bin/bench-averages",
                       options.mib * MIB]
            table = runs.cost_of(command, {"RONDO_TRANSPORT": transport}).output
            print(f"\nAn allreduce of {options.mib} MiB on {shape}, over {transport}\n\n{table}",
                  end="", flush=True)


if __name__ == "__main__":
    main()
