"""How fast elections are simulated, searched and run on real processes.

Usage: python3 bench/elections.py [scale | known-size | epsilon | processes]...
"""
import json
import os
import statistics
import subprocess
import sys
import time
from typing import Any, NamedTuple

from runs import RONDO, print_table


class Run(NamedTuple):
    result: dict[str, Any]
    seconds: float
    mebibytes: float


def rondo(*words: object) -> Run:
    began = time.perf_counter()
    with subprocess.Popen([str(RONDO), *map(str, words), "--json"], stdout=subprocess.PIPE) as job:
        assert job.stdout
        output = job.stdout.read()
        _, status, usage = os.wait4(job.pid, 0)
    if status:
        sys.exit(f"rondo failed: {words}")
    return Run(json.loads(output), time.perf_counter() - began, usage.ru_maxrss / 1024)


def scale() -> None:
    rows = [["Nodes", "Messages", "Seconds", "MiB"]]
    for nodes in 10 ** 5, 10 ** 6, 10 ** 7:
        runs = [rondo("elect", "peterson", "-n", nodes) for _ in range(3)]
        run = sorted(runs, key=lambda each: each.seconds)[1]
        rows.append([f"{nodes:,}", f"{run.result['messages']:,}", f"{run.seconds:.2f}",
                     f"{run.mebibytes:.0f}"])
    print_table("Peterson's election in the simulator", rows)


def known_size() -> None:
    runs = {nodes: rondo("bound", "known-size", nodes) for nodes in range(2, 10)}
    print_table("The search for K(n)", [
        ["n", *map(str, runs)],
        ["K(n)", *(str(run.result["messages"]) for run in runs.values())],
        ["Seconds", *(f"{run.seconds:.2f}" for run in runs.values())]])


def epsilon() -> None:
    rows = [["Nodes", "Runs", "Messages a node", "Error rate, 95% interval", "Predicted"]]
    for power, runs in (8, 20000), (12, 4000), (16, 1000), (20, 200):
        nodes = 2 ** power
        seen = rondo("elect", "attrition", "-n", nodes, "--epsilon", 0.1, "--runs", runs).result
        low, high = seen["error_interval"]
        rows.append([f"{nodes:,}", f"{runs:,}",
                     f"{seen['mean_messages'] / nodes:.2f} ± {seen['standard_error'] / nodes:.2f}",
                     f"{low:.3f} to {high:.3f}", f"{seen['predicted_error_rate']:.3f}"])
    print_table("Attrition with an epsilon of 0.1", rows)


def milliseconds_on_processes(algorithm: str, ring: str) -> float:
    words = ["elect", *algorithm.split(), "-n", 64, "--ring", ring, "--processes"]
    return 1000 * float(rondo(*words).result["wall_time_s"])


def processes() -> None:
    """The candidates for the runtime's own election, which must find the maximum."""
    rings = "random", "descending", "bit-reversed"
    listed = rondo("elect", "--list").result["algorithms"]
    finders = [each for each in listed if "B" in each["solves"]]
    in_time_n = [f"{each['name']} --time-n" for each in finders
                 if each["model"] == "unidirectional" and each["name"] != "le-lann"]
    algorithms = [each["name"] for each in finders] + in_time_n
    cases = [(algorithm, ring) for algorithm in algorithms for ring in rings]
    # They take turns, so that a noisy spell is not charged to one of them.
    turns = [{case: milliseconds_on_processes(*case) for case in cases} for _ in range(9)]
    rows = [[f"`{algorithm}`",
             *(f"{statistics.median(turn[algorithm, ring] for turn in turns):.1f}"
               for ring in rings)] for algorithm in algorithms]
    print_table("Milliseconds for an election among 64 processes", [["Algorithm", *rings], *rows])


PARTS = {"scale": scale, "known-size": known_size, "epsilon": epsilon, "processes": processes}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(PARTS):
        sys.exit(__doc__)
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
