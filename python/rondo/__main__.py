"""The `rondo` command, which the package carries as a program."""
import os
import signal
import sys
from pathlib import Path


def main() -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec keeps that
        signal.signal(number, signal.SIG_DFL)
    program = str(Path(__file__).with_name("bin") / "rondo")
    os.execv(program, [program, *sys.argv[1:]])


if __name__ == "__main__":
    main()
