"""Decoding's pattern: short allreduces of bf16 with computing between them, on ring:2 over TCP.

rondo runs beside Open MPI, Gloo, MLX's ring and a bare socket. Needs `make mlx`.
"""
import argparse
import os
import statistics
import subprocess
import tempfile
from collections import defaultdict
from functools import partial
from pathlib import Path
from typing import Callable, Mapping, Sequence

import mlx_ring
import runs
from lab import Cable, Command, Lab, output_of, require_root

PROGRAMS = runs.BUILD / "bin"
PEERS = ["Open MPI", "Gloo", "MLX"]
CASES = [(gaps, kib) for gaps in ("equal", "unequal") for kib in (4, 8, 16, 32, 64)]
CALLS = 150
ROUNDS = 10
RECURSIVE_DOUBLING, RING = 3, 4  # Open MPI's numbers for them

Ranks = Sequence["subprocess.Popen[str]"]
Way = Callable[[Lab, Command], Ranks]  # starts a contender, with the arguments of pattern.h
Samples = list[list[float]]  # seconds, for each case and call


def cores_of(rank: int) -> str:
    cores = sorted(os.sched_getaffinity(0))
    half = len(cores) // 2
    return ",".join(map(str, cores[rank * half:][:half]))


def pinned(rank: int) -> Command:
    """On its own half of the cores, as if on a machine of its own."""
    return ["taskset", "-c", cores_of(rank)]


def in_batch(rank: int) -> Command:
    """A thread that wakes then waits for its waker to sleep, which saves switches."""
    return [*pinned(rank), "chrt", "--batch", 0]


def anywhere(_: int) -> Command:
    return []


def rondo(lab: Lab, arguments: Command) -> Ranks:
    settings = {"RONDO_CLUSTER": lab.cluster_file(), "RONDO_SECRET": lab.folder.name,
                "RONDO_TRANSPORT": "tcp"}
    return [lab.start(rank, [*pinned(rank), PROGRAMS / "decoding-rondo", *arguments],
                      {"RONDO_RANK": rank, **settings}) for rank in (0, 1)]


def bare_socket(lab: Lab, arguments: Command) -> Ranks:
    return [lab.start(rank, [*pinned(rank), PROGRAMS / "decoding-socket", rank,
                             lab.cable_address(0, 0), *arguments], {}) for rank in (0, 1)]


def open_mpi(algorithm: int, lab: Lab, arguments: Command) -> Ranks:
    """It never yields, and sends even the longest call without asking the receiver first."""
    settings = {"mpi_yield_when_idle": 0, "btl_tcp_eager_limit": 128 << 10,
                "coll_tuned_use_dynamic_rules": 1, "coll_tuned_allreduce_algorithm": algorithm}
    program = ["env", *(f"OMPI_MCA_{name}={value}" for name, value in settings.items()),
               PROGRAMS / "decoding-openmpi", *arguments]
    return [lab.mpirun([], ["-n", 1, *pinned(0), *program, ":", "-n", 1, *pinned(1), *program])]


def gloo(way: str, lab: Lab, arguments: Command) -> Ranks:
    return [lab.start(rank, [*pinned(rank), PROGRAMS / "decoding-gloo", rank, lab.address(rank),
                             way, *arguments], {}) for rank in (0, 1)]


def mlx(place: Callable[[int], Command], lab: Lab, arguments: Command) -> Ranks:
    hostfile = mlx_ring.hostfile(lab, [0, 1], connections=1)
    return [lab.start(rank, [*place(rank), PROGRAMS / "decoding-mlx", *arguments],
                      {"MLX_RANK": rank, "MLX_HOSTFILE": hostfile}) for rank in (0, 1)]


WAYS: dict[tuple[str, str], Way] = {
    ("rondo", "defaults"): rondo,
    ("Open MPI", "recursive doubling"): partial(open_mpi, RECURSIVE_DOUBLING),
    ("Open MPI", "ring"): partial(open_mpi, RING),
    ("Gloo", "polled ring"): partial(gloo, "ring"),
    ("Gloo", "polled halving and doubling"): partial(gloo, "halving"),
    ("MLX", "pinned"): partial(mlx, in_batch),
    ("MLX", "on any core"): partial(mlx, anywhere),
    ("Bare socket", "polled"): bare_socket}


def spare_peers_bbr(lab: Lab) -> None:
    """They take the system's congestion control. A namespace may always choose Reno."""
    for host in range(lab.hosts):
        script = "echo reno >/proc/sys/net/ipv4/tcp_congestion_control"
        subprocess.run(lab.on(host, ["sh", "-c", script]), check=True)


def call_times(*lines: str) -> list[float]:
    """From the last rank's start of each call to the last rank's end, given a line a rank."""
    latest = [max(map(float, times)) for times in zip(*map(str.split, lines), strict=True)]
    return [end - start for start, end in zip(latest[::2], latest[1::2])]


def measure(lab: Lab, way: Way) -> Samples:
    with tempfile.TemporaryDirectory() as folder:
        output_of(way(lab, [folder, CALLS, *(f"{gaps}:{kib << 10}" for gaps, kib in CASES)]), 60)
        ranks = [Path(folder, str(rank)).read_text().splitlines() for rank in (0, 1)]
    return [call_times(*lines) for lines in zip(*ranks, strict=True)]


def percentile_99(times: Sequence[float]) -> float:
    return statistics.quantiles(times, n=100)[-1]


def print_figures(name: str, figure: Callable[[Sequence[float]], float],
                  samples: Mapping[tuple[str, str], Samples]) -> None:
    """Each figure of a contender is from the way that makes it least."""
    contenders = list(dict.fromkeys(contender for contender, _ in samples))
    rows = [["Gaps", "KiB", *contenders, "Best peer / rondo"]]
    for case, (gaps, kib) in enumerate(CASES):
        best = {contender: min(figure(times[case]) for (who, _), times in samples.items()
                               if who == contender) for contender in contenders}
        rows.append([gaps, str(kib), *(f"{seconds * 1e6:.1f}" for seconds in best.values()),
                     f"{min(best[peer] for peer in PEERS) / best['rondo']:.2f}"])
    runs.print_table(f"Microseconds for an allreduce in decoding's pattern, at {name}", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help=f"take one turn each, not {ROUNDS}")
    rounds = 1 if parser.parse_args().quick else ROUNDS
    require_root()
    runs.build("decoding-rondo", "decoding-socket", "decoding-openmpi", "gloo-decoding",
               "mlx-decoding")
    samples: dict[tuple[str, str], Samples] = defaultdict(lambda: [[] for _ in CASES])
    with Lab([Cable((0, 1), mbit=0)]) as lab:
        lab.forward()
        spare_peers_bbr(lab)
        for turn in range(rounds):
            runs.progress(f"turn {turn + 1} of {rounds}")
            for name, way in WAYS.items():
                for so_far, times in zip(samples[name], measure(lab, way), strict=True):
                    so_far += times
    print_figures("the median", statistics.median, samples)
    print_figures("the 99th percentile", percentile_99, samples)


if __name__ == "__main__":
    main()
