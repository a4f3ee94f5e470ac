"""The processor time of a byte over loopback TCP: by the number of threads, and beside iperf3.

Two cores cannot show a fast cable's rate, but this time decides it."""
import json
import os
import resource
import socket
import statistics
import subprocess
import time
from functools import partial
from typing import Callable, NamedTuple, Sequence

import runs
from lab import output_of
from runs import MIB

ROUNDS = 15
SIZE = 32 * MIB
GIB = 1 << 30
THREADS = (1, 2, 4)


class Seconds(NamedTuple):
    """For each GiB that one end both sends and receives."""
    busiest: float
    together: float
    elapsed: float


def allreduce(threads: int) -> Seconds:
    command = [*runs.bench_command(("allreduce", SIZE), 20), "-t", "ring:2"]
    process = runs.start_here(command, {"RONDO_TRANSPORT": "tcp", "RONDO_THREADS": threads})
    row = json.loads(output_of([process]))["results"][0]
    return Seconds(row["busiest_thread_s_per_gib"], row["all_threads_s_per_gib"],
                   row["time_s"] * GIB / SIZE)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def iperf3(length: str) -> Seconds:
    """Each end has a core, as a rank does. It sends one cached buffer, and adds nothing."""
    cores, port, before = sorted(os.sched_getaffinity(0)), free_port(), children_seconds()
    with runs.start_here(["iperf3", "--server", "--one-off", "--bind", "127.0.0.1", "--port", port,
                          "--affinity", cores[0]], {}):
        time.sleep(0.2)
        report = subprocess.check_output(
            ["iperf3", "--client", "127.0.0.1", "--port", str(port), "--bidir", "--time", "1",
             "--length", length, "--congestion", "cubic", "--affinity", str(cores[-1]), "--json"])
    totals = json.loads(report)["end"]
    there, back = totals["sum_received"], totals["sum_received_bidir_reverse"]
    gib = (there["bytes"] + back["bytes"]) / 2 / GIB
    each = (children_seconds() - before) / 2 / gib
    return Seconds(each, each, there["seconds"] / gib)


def main() -> None:
    contenders: dict[str, Callable[[], Seconds]] = {}
    for count in THREADS:
        contenders[f"rondo, RONDO_THREADS={count}"] = partial(allreduce, count)
    for length in ("128K", "512K"):
        contenders[f"iperf3 both ways, {length} writes"] = partial(iperf3, length)
    # The contenders take turns, and each is compared with one thread's figure of the same round.
    rounds = [[run() for run in contenders.values()] for _ in range(ROUNDS)]
    alone = [results[0].busiest for results in rounds]

    def cell(seconds: Sequence[float]) -> str:
        share = statistics.median(part / whole for part, whole in zip(seconds, alone))
        return f"{statistics.median(seconds):.2f} ({share:.2f})"

    rows = [["Program", "Busiest thread", "All threads", "Gbit/s each way"]]
    for name, results in zip(contenders, zip(*rounds)):
        busiest, together, elapsed = zip(*results)
        rows.append([name, cell(busiest), cell(together),
                     f"{8 * GIB / statistics.median(elapsed) / 1e9:.1f}"])
    runs.print_table("Processor seconds for a GiB each way, and their ratio to one thread's", rows)


if __name__ == "__main__":
    main()
