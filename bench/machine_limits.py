"""rondo on machines whose cables share a limit: its prediction, and how near it comes."""
import argparse
from typing import Callable, NamedTuple

import runs
from lab import Lab, Limit, cables_of, require_root
from runs import MIB, RONDO

MBIT = 100  # of a cable, or of one interface of a twin socket
COLLECTIVES = ["allreduce", "allgather", "broadcast", "alltoall"]
CALL_MIB = 24
BURST_KIB = 128  # a bucket that holds less than two of TCP's largest packets wastes its rate


class Network(NamedTuple):
    description: str
    build: Callable[[], Lab]


def with_limits(topology: str, limits: dict[int, float]) -> Lab:
    return Lab(cables_of(RONDO, topology, MBIT, BURST_KIB),
               limits=[Limit(host, mbit, (), BURST_KIB) for host, mbit in limits.items()])


def like_sparks(topology: str) -> Lab:
    """A thousandth of their speed. A socket is two interfaces, one on each of two PCIe links."""
    cables = [cable for cable in cables_of(RONDO, topology, MBIT, BURST_KIB) for _ in range(2)]
    hosts = {host for cable in cables for host in cable.ends}
    return Lab(cables, limits=[
        Limit(host, 110, [c for c, cable in enumerate(cables)
                          if host in cable.ends and c % 2 == half], BURST_KIB)
        for host in hosts for half in range(2)])


NETWORKS = {
    "ring": Network("ring:4, each machine 120",
                    lambda: with_limits("ring:4", dict.fromkeys(range(4), 120))),
    "full": Network("full:4, each machine 150",
                    lambda: with_limits("full:4", dict.fromkeys(range(4), 150))),
    "uneven": Network("ring:4, one machine 100", lambda: with_limits("ring:4", {1: 100})),
    "pair": Network("Two like Sparks, two cables", lambda: like_sparks("parallel:2:ring:2")),
    "sparks": Network("Three like Sparks, a ring", lambda: like_sparks("ring:3")),
}


def measure(lab: Lab, collective: str) -> list[str]:
    call = (collective, CALL_MIB * MIB)
    settings: dict[str, object] = {"RONDO_CLUSTER": lab.cluster_file()}
    row = runs.rondo_in_lab(lab, call, 3, settings)
    blind = runs.rondo_in_lab(lab, call, 1, {**settings, "RONDO_MACHINE_LIMIT": "none"})
    return [*runs.against_limit(row), f"{row['predicted_s'] / row['time_s'] - 1:+.1%}",
            row["held_back_by"], f"{blind['time_s'] * 1e3:.0f}",
            f"{blind['predicted_s'] / blind['time_s'] - 1:+.0%}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--networks", nargs="*", choices=NETWORKS, default=list(NETWORKS))
    parser.add_argument("--collectives", nargs="*", default=COLLECTIVES)
    options = parser.parse_args()
    require_root()
    rows = [["Network", "Collective", "Bound", "rondo", "Of bound", "Prediction", "Held back by",
             "Limits unstated", "Prediction"]]
    for network in map(NETWORKS.__getitem__, options.networks):
        runs.progress(network.description)
        with network.build() as lab:
            rows += [[network.description, collective, *measure(lab, collective)]
                     for collective in options.collectives]
    runs.print_table(f"Milliseconds for {CALL_MIB} MiB at {MBIT} Mbit/s, with machine limits", rows)


if __name__ == "__main__":
    main()
