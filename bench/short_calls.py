"""Short allreduces on cables with delay, beside Open MPI; and what rank order costs a long one."""
import argparse
import dataclasses
import json
import random
import subprocess
from pathlib import Path
from typing import Any

import runs
from lab import Lab, batch, cables_of, mca, output_of, require_root
from runs import BUILD, MIB, RONDO

# A thousand times slower than 5 us and 200 Gbit/s, so that two cores can be all the hosts.
DELAY_MS, MBIT = 5, 200
SIZES = [8 << 10, 128 << 10]
ITERATIONS = 5
LONG_MBIT = 25

# Open MPI's own choice, and then linear, recursive doubling, ring and Rabenseifner's.
OPEN_MPI_ALGORITHMS = [0, 1, 3, 4, 6]
NO_RENDEZVOUS = {f"btl_tcp_{name}": MIB
                 for name in ("eager_limit", "rndv_eager_limit", "max_send_size")}


def open_windows(lab: Lab) -> None:
    """On a real cable TCP's windows open within microseconds, but here it would take many calls."""
    for host in range(lab.hosts):
        routes = subprocess.run(lab.on(host, ["ip", "route"]), check=True, capture_output=True,
                                text=True).stdout.splitlines()
        changes = [f"route change {route} initcwnd 128 initrwnd 128 congctl cubic"
                   for route in routes if " dev c" in route and "initcwnd" not in route]
        batch("ip", changes, "-n", lab.namespace(host))
        script = "for f in /proc/sys/net/ipv4/tcp_[rw]mem; do echo 4096 4194304 8388608 >$f; done"
        subprocess.run(lab.on(host, ["sh", "-c", script]), check=True)


def shuffled_cluster(lab: Lab) -> tuple[Path, list[int]]:
    """A cluster file whose ranks are in no order, and each rank's host."""
    hosts = random.Random(lab.hosts).sample(range(lab.hosts), lab.hosts)
    path = lab.cluster_file()
    cluster = json.loads(path.read_text())
    for cable in cluster["cables"]:
        cable["ranks"] = [hosts.index(host) for host in cable["ranks"]]
    path.write_text(json.dumps(cluster))
    return path, hosts


def rondo_rows(lab: Lab, algorithm: str) -> list[dict[str, Any]]:
    cluster, hosts = shuffled_cluster(lab)
    command = [RONDO, "bench", "allreduce", "--bytes", ",".join(map(str, SIZES)),
               "--iterations", ITERATIONS, "--json"]
    settings = {"RONDO_CLUSTER": cluster, "RONDO_SECRET": lab.folder.name,
                "RONDO_LATENCY": f"{DELAY_MS}ms", "RONDO_ALGORITHM": algorithm,
                "RONDO_ENCRYPT": "none"}  # the delay line looks like a tunnel
    ranks = [lab.start(host, command, {"RONDO_RANK": rank, **settings})
             for rank, host in enumerate(hosts)]
    return list(json.loads(output_of(ranks))["results"])


def open_mpi_times(lab: Lab, algorithm: int) -> list[float]:
    options = [*mca({"coll_tuned_use_dynamic_rules": 1,
                     "coll_tuned_allreduce_algorithm": algorithm, **NO_RENDEZVOUS}),
               "-x", f"PEER_SETTLE_SECONDS={(lab.hosts + 4) * DELAY_MS / 1e3}"]
    calls = [("allreduce", size) for size in SIZES]
    return list(runs.open_mpi_in_lab(lab, options, calls, ITERATIONS).values())


def lower_bound(topology: str, size: int) -> float:
    plan = subprocess.run([RONDO, "plan", "allreduce", "-t", topology, "--bytes", str(size),
                           "--latency", f"{DELAY_MS}ms", "--bandwidth", f"{MBIT}Mbit", "--json"],
                          check=True, capture_output=True).stdout
    return float(json.loads(plan)["lower_bound_s"])


def with_delay(topologies: list[str]) -> None:
    rows = [["Topology", "KiB", "Bound", "rondo", "By", "Breadth-first", "Open MPI", "Its best",
             "Best / rondo"]]
    for topology in topologies:
        runs.progress(f"{topology} with delay")
        cables = [dataclasses.replace(cable, delay_ms=DELAY_MS)
                  for cable in cables_of(RONDO, topology, MBIT, burst_kib=10)]
        with Lab(cables, BUILD / "bin/delay-line") as lab:
            open_windows(lab)
            ours = zip(rondo_rows(lab, ""), rondo_rows(lab, "breadth-first"))
            lab.forward()
            open_windows(lab)
            theirs = zip(*[open_mpi_times(lab, algorithm) for algorithm in OPEN_MPI_ALGORITHMS])
        for size, (chosen, two_phases), peer in zip(SIZES, ours, theirs):
            bound, time, *others = (
                f"{seconds * 1e3:.1f}" for seconds in
                (lower_bound(topology, size), chosen["time_s"], two_phases["time_s"], peer[0],
                 min(peer)))
            rows.append([topology, str(size >> 10), bound, time, chosen["algorithm"], *others,
                         f"{min(peer) / chosen['time_s']:.1f}"])
    runs.print_table(f"Milliseconds for an allreduce, at {DELAY_MS} ms and {MBIT} Mbit/s", rows)


def in_rank_order(topologies: list[str]) -> None:
    rows = [["Topology", "Ordinary limit", "Ordinary", "Reproducible", "Over the limit"]]
    for topology in topologies:
        runs.progress(f"{topology} in rank order")
        with Lab(cables_of(RONDO, topology, LONG_MBIT)) as lab:
            ordinary, ordered = (
                runs.rondo_in_lab(lab, ("allreduce", 4 * MIB), 3,
                                  {"RONDO_CLUSTER": lab.cluster_file(), "RONDO_REPRODUCIBLE": flag})
                for flag in (0, 1))
        rows.append([topology, *runs.against_limit(ordinary)[:2], f"{ordered['time_s'] * 1e3:.0f}",
                     f"{ordered['time_s'] / ordinary['limit_s']:.2f}"])
    runs.print_table(f"Milliseconds for a reproducible sum of 4 MiB at {LONG_MBIT} Mbit/s", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--short", nargs="*",
                        default=["ring:3", "ring:4", "ring:5", "ring:8", "full:4", "torus:3x3"])
    parser.add_argument("--reproducible", nargs="*", default=["ring:4", "torus:3x3"])
    options = parser.parse_args()
    require_root()
    if options.short:
        runs.build("peer-openmpi", "delay-line")
        with_delay(options.short)
    if options.reproducible:
        in_rank_order(options.reproducible)


if __name__ == "__main__":
    main()
