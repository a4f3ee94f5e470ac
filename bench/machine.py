"""Describes what a run of the benchmarks measures, and where."""
import os
import platform
import re
import subprocess
from pathlib import Path

from runs import RONDO, print_table

SOURCE = Path(__file__).resolve().parents[1]


def printed_by(*command: str | Path) -> str:
    return subprocess.check_output(command, cwd=SOURCE, text=True).strip()


def processor() -> str:
    facts = dict(re.findall(r"^\s*(.+?): +(.*)", printed_by("env", "LC_ALL=C", "lscpu"), re.M))
    kind = "virtual cores" if "Hypervisor vendor" in facts else "cores"
    return f"{len(os.sched_getaffinity(0))} {kind} of {facts['Model name']}"


if __name__ == "__main__":
    commit = printed_by("git", "describe", "--always", "--dirty")
    print_table("The run that gave these figures", [
        ["Version", "Commit", "Processor", "System"],
        [printed_by(RONDO, "--version"), commit, processor(),
         platform.freedesktop_os_release()["PRETTY_NAME"]]])
