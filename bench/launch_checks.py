"""What the checks before a start add to `rondo launch`, on a ring of four with real sshd."""
import argparse
import statistics
from pathlib import Path

import runs
from lab import Command, require_root
from launch import make_lab, type_in
from ssh_lab import SshLab

MODULES = 200
MODEL_BYTES = 100 << 30


def make_project(lab: SshLab, host: int) -> None:
    """Its script ends before its imports, so that the time is the checks' and not Python's."""
    package = lab.home(host) / "package"
    package.mkdir()
    (package / "__init__.py").touch()
    body = "".join(f"def f{i}(x):\n    '''Adds {i}.'''\n    return x + {i}\n" for i in range(400))
    for i in range(MODULES):
        (package / f"m{i}.py").write_text(f"import os\nfrom . import m{(i + 1) % MODULES}\n{body}")
    (lab.home(host) / "train.py").write_text("raise SystemExit\nimport package.m0\n")
    with open(lab.home(host) / "model.bin", "wb") as model:
        model.truncate(MODEL_BYTES)
    lab.give(lab.home(host))


def job_row(lab: SshLab, program: Command, repeats: int) -> list[str]:
    def seconds(*options: str) -> float:
        return type_in(lab, ["rondo", "launch", "-n", lab.hosts, *options, "--", *program]).seconds
    pairs = [(seconds("--no-check"), seconds()) for _ in range(repeats)]
    unchecked = statistics.median(pair[0] for pair in pairs)
    checked = statistics.median(pair[1] for pair in pairs)
    return [f"{unchecked:.3f}", f"{checked:.3f}", f"{checked - unchecked:.3f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=runs.BUILD)
    parser.add_argument("--repeats", type=int, default=9)
    options = parser.parse_args()
    require_root()
    jobs = {"Empty": ["true"],
            f"{MODULES} modules of 20 KB, and a model of {MODEL_BYTES >> 30} GiB":
            ["python3", "train.py", "./model.bin"]}
    with make_lab(options.build.resolve(), "ring:4", 1000) as lab:
        for host in range(lab.hosts):
            make_project(lab, host)
        rows = [[name, *job_row(lab, program, options.repeats)] for name, program in jobs.items()]
    runs.print_table("Seconds for a whole launch, with and without its checks",
                     [["Job", "With --no-check", "With the checks", "Added"], *rows])


if __name__ == "__main__":
    main()
