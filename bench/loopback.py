"""The cost of a call and of a byte over TCP with no rate limit, and of memory and start-up."""
import statistics
from typing import Callable

import runs
from lab import mca
from runs import MIB, RONDO

ROUNDS = 5
OVER_TCP = {"RONDO_TRANSPORT": "tcp"}
OPEN_MPI_OVER_TCP = mca({"pml": "ob1", "btl": "tcp,self", "btl_tcp_if_include": "lo"})


def allreduce_table() -> None:
    contenders: dict[str, Callable[[list[runs.Call], int], runs.Times]] = {
        "rondo": lambda calls, n: runs.rondo_here(2, calls, n, OVER_TCP),
        "Open MPI": lambda calls, n: runs.open_mpi_here(2, OPEN_MPI_OVER_TCP, calls, n),
        "Gloo": lambda calls, n: runs.gloo_here(2, calls, n)}
    rows = [["Size", *contenders]]
    for label, size, iterations in [("8 B", 8, 2000), ("16 MiB", 16 * MIB, 15)]:
        call = ("allreduce", size)
        # The contenders take turns, so that they meet the same noise.
        rounds = [[run([call], iterations)[call] for run in contenders.values()]
                  for _ in range(ROUNDS)]
        rows.append([label, *(f"{statistics.median(times) * 1e6:.1f}" for times in zip(*rounds))])
    runs.print_table("Microseconds for an allreduce between two ranks over loopback TCP", rows)


def peak_mib(topology: str, size: int) -> float:
    """The most memory that any rank of an in-place allreduce had."""
    command = [*runs.bench_command(("allreduce", size), 1), "-t", topology, "--in-place"]
    return runs.cost_of(command, OVER_TCP).peak_mib


def start_up_seconds(ranks: int) -> float:
    return runs.cost_of([RONDO, "bench", "barrier", "-n", ranks, "-i", 1], OVER_TCP).seconds


def main() -> None:
    runs.build("peer-openmpi", "gloo-peer")
    allreduce_table()
    rows = [["Measure", "Figure"]]
    rows += [[f"A rank's memory beyond its buffer, 1 GiB allreduce on {topology}",
              f"{peak_mib(topology, 1024 * MIB) - 1024:.1f} MiB"]
             for topology in ("ring:2", "torus:2x3")]
    rows.append(["64 ranks start, pass a barrier and end", f"{start_up_seconds(64):.2f} s"])
    runs.print_table("Memory and start-up", rows)


if __name__ == "__main__":
    main()
