"""Runs rondo and its peers, and reads their times."""
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any, Callable, Mapping, NamedTuple, Sequence

from lab import Command, Lab, mca, output_of
from tables import Rows, markdown

BUILD = Path(__file__).resolve().parents[1] / "build/release"
RONDO = BUILD / "bin/rondo"
MIB = 1 << 20

Call = tuple[str, int]  # a collective, and the bytes of its whole buffer
Times = dict[Call, float]  # seconds

# Rings for allreduce and allgather, and a pipelined broadcast: Open MPI's best on these cables.
TUNED_OPEN_MPI = mca({"coll_tuned_use_dynamic_rules": 1, "coll_tuned_allreduce_algorithm": 4,
                      "coll_tuned_allgather_algorithm": 4, "coll_tuned_bcast_algorithm": 3,
                      "coll_tuned_bcast_algorithm_segmentsize": 32768})


def build(*targets: str) -> None:
    subprocess.run(["cmake", "--build", BUILD, "--target", *targets], check=True,
                   stdout=subprocess.DEVNULL)


def progress(text: str) -> None:
    print(f"... {text}", file=sys.stderr, flush=True)


def print_table(title: str, rows: Rows) -> None:
    print(f"\n{markdown(title, rows)}", end="", flush=True)


def start_here(command: Command, settings: Mapping[str, object]) -> "subprocess.Popen[str]":
    return subprocess.Popen(list(map(str, command)), text=True, stdin=subprocess.DEVNULL,
                            stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                            env=os.environ | {k: str(v) for k, v in settings.items()})


class Cost(NamedTuple):
    seconds: float
    peak_mib: float  # of the largest process
    output: str


def cost_of(command: Command, settings: Mapping[str, object]) -> Cost:
    start = time.monotonic()
    with start_here(command, settings) as process:
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.monotonic() - start
        output, errors = process.communicate()
    if status != 0:
        raise RuntimeError(f"{command} failed: {errors}")
    return Cost(seconds, usage.ru_maxrss / 1024, output)


def bench_command(call: Call, iterations: int) -> list[object]:
    return [RONDO, "bench", call[0], "--bytes", call[1], "--iterations", iterations, "--json"]


def named(lab: Lab, topology: str, mbit: float) -> dict[str, object]:
    """The settings of a job on a named shape. Its host file does not show that it has cables."""
    return {"RONDO_TOPOLOGY": topology, "RONDO_HOSTFILE": lab.hostfile(),
            "RONDO_BANDWIDTH": f"{mbit}Mbit", "RONDO_ENCRYPT": "none"}


def rondo_in_lab(lab: Lab, call: Call, iterations: int, settings: Mapping[str, object],
                 slots: int = 1) -> dict[str, Any]:
    """One row of `rondo bench --json`."""
    ranks = lab.start_ranks(bench_command(call, iterations), settings, slots)
    return dict(json.loads(output_of(ranks))["results"][0])


def against_limit(row: Mapping[str, Any]) -> list[str]:
    """The limit and the time in milliseconds, and the one's share of the other."""
    return [f"{row['limit_s'] * 1e3:.0f}", f"{row['time_s'] * 1e3:.0f}",
            f"{row['share_of_limit']:.0%}"]


def rondo_here(ranks: int, calls: Sequence[Call], iterations: int,
               settings: Mapping[str, object]) -> Times:
    def time_of(call: Call) -> float:
        process = start_here([*bench_command(call, iterations), "-n", ranks], settings)
        return float(json.loads(output_of([process]))["results"][0]["time_s"])
    return {call: time_of(call) for call in calls}


def peer_arguments(calls: Sequence[Call], iterations: int) -> list[object]:
    return [iterations, *(f"{name}:{size}" for name, size in calls)]


def peer_times(processes: "Sequence[subprocess.Popen[str]]") -> Times:
    rows = map(str.split, output_of(processes).splitlines())
    return {(name, int(size)): float(seconds) for name, size, seconds in rows}


def open_mpi_in_lab(lab: Lab, options: Command, calls: Sequence[Call], iterations: int) -> Times:
    program = [BUILD / "bin/peer-openmpi", *peer_arguments(calls, iterations)]
    return peer_times([lab.mpirun(options, program)])


def open_mpi_here(ranks: int, options: Command, calls: Sequence[Call], iterations: int) -> Times:
    launcher = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", ranks, *options]
    program = [BUILD / "bin/peer-openmpi", *peer_arguments(calls, iterations)]
    return peer_times([start_here([*launcher, *program], {})])


def gloo(addresses: Sequence[str], start: "Callable[[int, Command], subprocess.Popen[str]]",
         calls: Sequence[Call], iterations: int) -> Times:
    with tempfile.TemporaryDirectory() as folder:
        return peer_times([start(rank, [BUILD / "bin/peer-gloo", rank, len(addresses), folder,
                                        address, *peer_arguments(calls, iterations)])
                           for rank, address in enumerate(addresses)])


def gloo_in_lab(lab: Lab, calls: Sequence[Call], iterations: int) -> Times:
    return gloo([lab.address(host) for host in range(lab.hosts)],
                lambda rank, command: lab.start(rank, command, {}), calls, iterations)


def gloo_here(ranks: int, calls: Sequence[Call], iterations: int) -> Times:
    return gloo(["127.0.0.1"] * ranks, lambda _, command: start_here(command, {}), calls,
                iterations)
