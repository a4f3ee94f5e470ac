"""Shared memory beside Open MPI, MPICH and Gloo, and a ring of hosts with two ranks each."""
import argparse
import os
import statistics
from functools import partial
from typing import Callable, Mapping

import runs
from lab import Command, Lab, cables_of, is_possible
from runs import BUILD, MIB, RONDO, Call, Times

Contender = Callable[[list[Call], int], Times]

COLLECTIVES = ["allreduce", "allgather", "broadcast"]
SIZES = [8 ** power for power in range(1, 9)] + [256 * MIB]
BOUND_OPEN_MPI = ["--bind-to", "core:overload-allowed", "--map-by", "core:oversubscribe"]


def label(size: int) -> str:
    power = min((size.bit_length() - 1) // 10, 2)
    return f"{size / 1024 ** power:g} {['B', 'KiB', 'MiB'][power]}"


def figure(seconds: float) -> str:
    return f"{seconds * 1e6:.{2 if seconds < 1e-5 else 1 if seconds < 1e-4 else 0}f}"


def iterations_for(size: int) -> int:
    return 1000 if size <= MIB // 32 else 100 if size <= 2 * MIB else 11 if size <= 32 * MIB else 3


def run_peer(launcher: Command, name: str, calls: list[Call], iterations: int) -> Times:
    program = [BUILD / f"bin/peer-{name}", *runs.peer_arguments(calls, iterations)]
    return runs.peer_times([runs.start_here([*launcher, *program], {})])


def copy(calls: list[Call], iterations: int) -> Times:
    ways = [(way, size) for _, size in calls for way in ("allreduce", "allgather")]
    times = run_peer([], "copy", ways, iterations)
    return {call: min(times[way] for way in ways if way[1] == call[1]) for call in calls}


def rondo(ranks: int, calls: list[Call], iterations: int) -> Times:
    return runs.rondo_here(ranks, calls, iterations, {"RONDO_TRANSPORT": "shm"})


def gloo(ranks: int, calls: list[Call], iterations: int) -> Times:
    return runs.gloo_here(ranks, calls, min(iterations, 50))


def race(contenders: Mapping[str, Contender], calls: list[Call], rounds: int) -> list[list[str]]:
    """The contenders take turns, so that they meet the same noise."""
    samples: dict[tuple[str, Call], list[float]] = {(name, call): [] for name in contenders
                                                    for call in calls}
    for iterations in sorted({iterations_for(size) for _, size in calls}):
        group = [call for call in calls if iterations_for(call[1]) == iterations]
        for _ in range(rounds):
            for name, run in contenders.items():
                for call, seconds in run(group, iterations).items():
                    samples[name, call].append(seconds)
    rows = [["Size", *contenders, "Faster MPI / rondo"]]
    for call in calls:
        times = {name: statistics.median(samples[name, call]) for name in contenders}
        best = min(seconds for name, seconds in times.items() if "MPI" in name)
        rows.append([label(call[1]), *map(figure, times.values()), f"{best / times['rondo']:.2f}"])
    return rows


def two_ranks(collective: str, sizes: list[int], rounds: int) -> None:
    contenders: dict[str, Contender] = {
        "Copy": copy,
        "rondo": partial(rondo, 2),
        "Open MPI": partial(runs.open_mpi_here, 2, []),
        "MPICH": partial(run_peer, ["mpiexec.hydra", "-bind-to", "core", "-n", 2], "mpich"),
        "Gloo": partial(gloo, 2)}
    runs.print_table(f"Microseconds for {collective} between two ranks of one machine",
                     race(contenders, [(collective, size) for size in sizes], rounds))


def crowd(rounds: int) -> None:
    """MPICH never yields a core, so a call there takes several time slices."""
    contenders: dict[str, Contender] = {
        "rondo": partial(rondo, 8),
        "Open MPI": partial(runs.open_mpi_here, 8, []),
        "Open MPI, bound": partial(runs.open_mpi_here, 8, BOUND_OPEN_MPI),
        "Gloo": partial(gloo, 8)}
    runs.print_table(
        f"Microseconds for allreduce among eight ranks on {len(os.sched_getaffinity(0))} cores",
        race(contenders, [("allreduce", 8), ("allreduce", 16 * MIB)], rounds))


def hosts() -> None:
    rows = [["Collective", "Limit", "rondo", "Of limit"]]
    with Lab(cables_of(RONDO, "ring:4", 25)) as lab:
        settings = {"RONDO_TOPOLOGY": "ring:4", "RONDO_HOSTFILE": lab.hostfile(slots=2),
                    "RONDO_BANDWIDTH": "25Mbit", "RONDO_ENCRYPT": "none"}
        for collective in COLLECTIVES:
            row = runs.rondo_in_lab(lab, (collective, 4 * MIB), 3, settings, slots=2)
            rows.append([collective, *runs.against_limit(row)])
    runs.print_table("Milliseconds for 4 MiB on ring:4 at 25 Mbit/s, with two ranks a host", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="*", default=[*COLLECTIVES, "crowd", "hosts"],
                        choices=[*COLLECTIVES, "crowd", "hosts"])
    parser.add_argument("--sizes", nargs="*", type=int, default=SIZES, help="for two ranks")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    runs.build("peer-openmpi", "peer-mpich", "gloo-peer", "peer-copy")
    for table in options.tables:
        runs.progress(table)
        if table in COLLECTIVES:
            two_ranks(table, options.sizes, options.rounds)
        elif table == "crowd":
            crowd(options.rounds)
        elif is_possible():
            hosts()
        else:
            runs.progress("left out: network namespaces need root")


if __name__ == "__main__":
    main()
