"""rondo beside MLX, Open MPI and Gloo on rate-limited cables, and alone on harder networks."""
import argparse

import runs
from lab import Lab, cables_of, require_root
from mlx_ring import mlx_in_lab
from runs import MIB, RONDO

MBIT = 25
CALLS = [(name, 4 * MIB) for name in ("allreduce", "allgather", "broadcast")]
# Mbit/s and MiB. Each size is enough for MLX to use both directions of its ring.
FAST_CABLES = [("torus:3x3", 100, 18), ("ring:4", 1000, 32), ("ring:2", 10_000, 128)]
BURST_MS = 4  # with less, the limiter's own work slows a fast cable

LIMIT = "Limit"
PEERS = ["MLX", "Open MPI", "Open MPI, tuned", "Gloo"]
CONTEST_HEADINGS = [LIMIT, "rondo", "Of limit", *PEERS, "Best peer / rondo"]


def rondo_cells(lab: Lab, call: runs.Call, settings: dict[str, object]) -> list[str]:
    return runs.against_limit(runs.rondo_in_lab(lab, call, 3, settings))


def contest(topology: str, mbit: int, calls: list[runs.Call],
            peer_iterations: int) -> dict[runs.Call, dict[str, float]]:
    """Milliseconds, by call and then by name: the limit, rondo, and the peers that have it."""
    burst_kib = max(32, mbit * 1000 * BURST_MS // 8 // 1024)
    with Lab(cables_of(RONDO, topology, mbit, burst_kib)) as lab:
        runs.progress(f"{topology} at {mbit} Mbit/s: rondo and MLX")
        settings = runs.named(lab, topology, mbit)
        ours = {call: runs.rondo_in_lab(lab, call, max(3, peer_iterations), settings)
                for call in calls}
        mlx = mlx_in_lab(lab, calls, peer_iterations)
        runs.progress(f"{topology} at {mbit} Mbit/s: Open MPI and Gloo")
        lab.forward()
        seconds = {LIMIT: {call: row["limit_s"] for call, row in ours.items()},
                   "rondo": {call: row["time_s"] for call, row in ours.items()},
                   "MLX": mlx,
                   "Open MPI": runs.open_mpi_in_lab(lab, [], calls, peer_iterations),
                   "Open MPI, tuned": runs.open_mpi_in_lab(lab, runs.TUNED_OPEN_MPI, calls,
                                                           peer_iterations),
                   "Gloo": runs.gloo_in_lab(lab, calls, peer_iterations)}
    return {call: {name: times[call] * 1e3 for name, times in seconds.items() if call in times}
            for call in calls}


def contest_cells(times: dict[str, float]) -> list[str]:
    """Under CONTEST_HEADINGS."""
    best_peer = min(times[name] for name in PEERS if name in times)
    return [f"{times[LIMIT]:.0f}", f"{times['rondo']:.0f}", f"{times[LIMIT] / times['rondo']:.0%}",
            *(f"{times[name]:.0f}" if name in times else "none" for name in PEERS),
            f"{best_peer / times['rondo']:.2f}"]


def beside_peers(topologies: list[str]) -> None:
    results = {topology: contest(topology, MBIT, CALLS, 1) for topology in topologies}
    rows = [[topology, call[0], *contest_cells(times)]
            for topology, by_call in results.items() for call, times in by_call.items()]
    runs.print_table(f"Milliseconds for 4 MiB at {MBIT} Mbit/s, beside the peers",
                     [["Topology", "Collective", *CONTEST_HEADINGS], *rows])


def on_fast_cables() -> None:
    rows = [["Topology", "Mbit/s", "MiB", *CONTEST_HEADINGS]]
    for topology, mbit, mib in FAST_CABLES:
        call = ("allreduce", mib * MIB)
        times = contest(topology, mbit, [call], 7)[call]
        rows.append([topology, str(mbit), str(mib), *contest_cells(times)])
    runs.print_table("Milliseconds for an allreduce on faster cables", rows)


def alone(networks: list[str]) -> None:
    """A network is a topology; or one described by a cluster file, with /file or /slow."""
    rows = [["Network", "Collective", "Limit", "rondo", "Of limit"]]
    notes = {"": "", "file": ", a subnet a cable", "slow": ", one cable at half rate"}
    for network in networks:
        runs.progress(network)
        topology, _, kind = network.partition("/")
        cables = cables_of(RONDO, topology, MBIT)
        if kind == "slow":
            cables[0].mbit /= 2
        with Lab(cables) as lab:
            from_file: dict[str, object] = {"RONDO_CLUSTER": lab.cluster_file()}
            settings = from_file if kind else runs.named(lab, topology, MBIT)
            rows += [[topology + notes[kind], call[0], *rondo_cells(lab, call, settings)]
                     for call in CALLS]
    runs.print_table(f"Milliseconds for 4 MiB at {MBIT} Mbit/s, on other networks", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--peers", nargs="*",
                        default=["ring:4", "ring:8", "torus:3x3", "torus:4x4"])
    parser.add_argument("--alone", nargs="*",
                        default=["torus:3x4", "torus:2x5", "hyperring:11", "ring:4/file",
                                 "ring:4/slow", "ring:8/slow", "line:4"])
    options = parser.parse_args()
    require_root()
    if options.peers:
        runs.build("peer-openmpi", "gloo-peer")
        beside_peers(options.peers)
        on_fast_cables()
    if options.alone:
        alone(options.alone)


if __name__ == "__main__":
    main()
