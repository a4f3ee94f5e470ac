"""Measures recovery, rejoining, striping and paths.

Name some of: kill, freeze, cut, remnant, rejoin, rolling, stripe, paths.
Cut, remnant, rolling and stripe need root, for network namespaces.
"""
import os
import random
import signal
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack
from typing import Callable, Sequence

from lab import Lab, cables_of, output_of
from runs import BUILD, MIB, RONDO, build, print_table, start_here

PROGRAM = BUILD / "bin/bench-recovery"
MBIT = 25
RATE = MBIT * 1e6 / 8
TIMEOUT = 0.5
SIXTEEN = ["ring:16", "torus:4x4", "hyperring:16"]
LIMIT_HEADINGS = ["Topology", "Time", "Limit", "Of limit"]

Ranks = Sequence["subprocess.Popen[str]"]
Outage = tuple[float, float]  # seconds, and the largest share of a core that a waiting rank used


def time_outage(ranks: Ranks, strike: Callable[[], object], victim: int = -1) -> Outage:
    for process in ranks:
        assert process.stdout and process.stdout.readline() == "ready\n"
    time.sleep(random.uniform(0.05, 0.05 + TIMEOUT / 4))
    start = time.monotonic()
    strike()
    results = [output_of([p], 60).split() for rank, p in enumerate(ranks) if rank != victim]
    return max(float(end) for end, _ in results) - start, max(float(cpu) for _, cpu in results)


def signal_one(topology: str, how: signal.Signals) -> Outage:
    settings = {"RONDO_TOPOLOGY": topology, "RONDO_FAILURE_TIMEOUT": TIMEOUT,
                "RONDO_JOB": f"failures-{os.getpid()}-{time.monotonic_ns()}"}
    with ExitStack() as stack:
        ranks = [stack.enter_context(start_here([PROGRAM, "outage", 8],
                                                {"RONDO_RANK": rank, **settings}))
                 for rank in range(16)]
        for process in ranks:
            stack.callback(process.kill)
        victim = random.randrange(16)
        outage = time_outage(ranks, lambda: ranks[victim].send_signal(how), victim)
    return outage


def cut_one(topology: str) -> Outage:
    with Lab(cables_of(RONDO, topology, 0)) as lab:
        cable = random.randrange(len(lab.cables))
        ranks = lab.start_ranks([PROGRAM, "outage", 8], {"RONDO_CLUSTER": lab.cluster_file(),
                                                         "RONDO_FAILURE_TIMEOUT": TIMEOUT})

        def silence_both_ends() -> None:
            lab.silence(cable, 0)
            lab.silence(cable, 1)

        return time_outage(ranks, silence_both_ends)


def outages(title: str, run: Callable[[str], Outage], runs: int, waits: bool) -> None:
    rows = [["Topology", "Median", "Worst", "Core used while waiting"]]
    for topology in SIXTEEN:
        times, loads = zip(*(run(topology) for _ in range(runs)))
        rows.append([topology, f"{statistics.median(times) * 1e3:.0f} ms",
                     f"{max(times) * 1e3:.0f} ms", f"{max(loads):.1%}" if waits else ""])
    print_table(f"From {title} to the next allreduce on all survivors, {runs} runs", rows)


def time_in_lab(lab: Lab, *words: object, survivors: int) -> float:
    ranks = lab.start_ranks([PROGRAM, *words], {"RONDO_CLUSTER": lab.cluster_file()})
    return float(output_of(ranks[:survivors]))


def limit_row(topology: str, seconds: float, limit: float) -> list[str]:
    return [topology, f"{seconds * 1e3:.0f} ms", f"{limit * 1e3:.0f} ms", f"{limit / seconds:.0%}"]


def remnant() -> None:
    rows = [LIMIT_HEADINGS]
    for topology in ("ring:4", "ring:8", "torus:4x4"):
        with Lab(cables_of(RONDO, topology, MBIT)) as lab:
            left = lab.hosts - 1
            seconds = time_in_lab(lab, "remnant", 4 * MIB, survivors=left)
            cables = sum(left not in cable.ends for cable in lab.cables)
        limit = (left - 1) * 4 * MIB / (cables * RATE)
        rows.append(limit_row(topology, seconds, limit))
    print_table(f"A 4 MiB allreduce at {MBIT} Mbit/s, after one rank is lost", rows)


def first_result(process: "subprocess.Popen[str]") -> float:
    assert process.stdout
    return float(process.stdout.readline())


def restart_in_turn(start: "Callable[[int, int], subprocess.Popen[str]]",
                    size: int) -> tuple[list[float], float]:
    """The time of each rejoin, and then of an allreduce. `start` takes a rank and RONDO_REJOIN."""
    ranks = [start(rank, 0) for rank in range(size)]
    for process in ranks:
        first_result(process)
    times = []
    for rank in range(size):
        ranks[rank].kill()
        ranks[rank].wait()
        time.sleep(0.1)
        ranks[rank] = start(rank, 1)
        times.append(first_result(ranks[rank]))
    time.sleep(0.1)
    ranks[0].send_signal(signal.SIGUSR1)
    return times, float(output_of(ranks))


def rejoin() -> None:
    rows = [["Topology", "Median", "Worst", "Barrier", "Idle `rondo_grow`"]]
    for topology in SIXTEEN:
        settings = {"RONDO_TOPOLOGY": topology, "RONDO_JOB": f"rejoin-{os.getpid()}-{topology}"}
        with ExitStack() as stack:
            def start(rank: int, rejoins: int) -> "subprocess.Popen[str]":
                own = {"RONDO_RANK": str(rank), "RONDO_REJOIN": str(rejoins), **settings}
                process = stack.enter_context(start_here([PROGRAM, "heal", 8], own))
                stack.callback(process.kill)
                return process
            times, _ = restart_in_turn(start, 16)
        idle = output_of([start_here([RONDO, "run", "-t", topology, PROGRAM, "grow", 0], {})])
        barrier, grow = map(float, idle.split())
        rows.append([topology, f"{statistics.median(times) * 1e3:.0f} ms",
                     f"{max(times) * 1e3:.0f} ms", f"{barrier * 1e3:.0f} µs",
                     f"{grow * 1e3:.0f} µs"])
    print_table("From rondo_init to a right result, for each of 16 ranks in turn", rows)


def rolling() -> None:
    with Lab(cables_of(RONDO, "torus:3x3", MBIT)) as lab:
        settings = {"RONDO_CLUSTER": lab.cluster_file(), "RONDO_SECRET": lab.folder.name}
        _, seconds = restart_in_turn(lambda rank, rejoins: lab.start(
            rank, [PROGRAM, "heal", 4 * MIB], {"RONDO_REJOIN": rejoins, **settings}), 9)
    limit = 8 * 4 * MIB / (18 * RATE)
    print_table(f"A 4 MiB allreduce at {MBIT} Mbit/s, after every machine has restarted",
                [LIMIT_HEADINGS, limit_row("torus:3x3", seconds, limit)])


def stripe() -> None:
    rows = [["To rank", "Spare paths", "Time", "Times one cable"]]
    with Lab(cables_of(RONDO, "torus:4x4", MBIT)) as lab:
        for target, spare in [(10, 0), (1, 0), (10, 1)]:
            seconds = time_in_lab(lab, "stripe", 4 * MIB, target, spare, survivors=lab.hosts)
            rows.append([str(target), str(spare), f"{seconds * 1e3:.0f} ms",
                         f"{4 * MIB / RATE / seconds:.2f}"])
    print_table(f"A 4 MiB striped send from rank 0 of torus:4x4 at {MBIT} Mbit/s", rows)


def paths() -> None:
    lines = subprocess.check_output([BUILD / "bin/bench-paths"], text=True).splitlines()
    print_table("Microseconds for one query for disjoint paths on hyperring:10000",
                [["Paths", "Median distance", "Slowest distance", "Mean hops"],
                 *map(str.split, lines)])


PARTS: dict[str, Callable[[], None]] = {
    "kill": lambda: outages("SIGKILL", lambda t: signal_one(t, signal.SIGKILL), 20, False),
    "freeze": lambda: outages("SIGSTOP", lambda t: signal_one(t, signal.SIGSTOP), 8, True),
    "cut": lambda: outages("a silent cut", cut_one, 4, True),
    "remnant": remnant,
    "rejoin": rejoin,
    "rolling": rolling,
    "stripe": stripe,
    "paths": paths,
}

if __name__ == "__main__":
    if not set(sys.argv[1:]) <= set(PARTS):
        sys.exit(__doc__)
    build("rondo_cli", "bench-recovery", "bench-paths")
    for name in sys.argv[1:] or PARTS:
        PARTS[name]()
