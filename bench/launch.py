"""One command, typed by a user who is not root, on hosts with no addresses and real sshd."""
import argparse
import json
import random
import time
from pathlib import Path
from typing import Any, NamedTuple

import runs
from bare_lab import Lan
from lab import Cable, Command, cables_of, output_of, require_root
from runs import BUILD, MIB
from ssh_lab import SshLab

MBIT = 25
NAMED = {"irregular": [(0, 1), (1, 2), (2, 3), (3, 4), (4, 5), (5, 0), (0, 2), (1, 4)],
         "two-cables": [(0, 1), (0, 1)]}


class Run(NamedTuple):
    output: str
    seconds: float
    cable_bytes: int
    lan_share: float  # of all bytes on the wires


def make_lab(build: Path, network: str, mbit: int) -> SshLab:
    """A network is a shape or one of NAMED, with /no-lan after it if there is no LAN."""
    name, _, kind = network.partition("/")
    burst_kib = max(32, mbit // 2)  # 4 ms, or the limiter's own work would be the limit
    if name in NAMED:
        cables = [Cable(ends, mbit, burst_kib) for ends in NAMED[name]]
    else:
        cables = cables_of(build / "bin/rondo", name, mbit, burst_kib)
    runs.progress(network)
    return SshLab(build, cables, None if kind else Lan(), random.randrange(1 << 32), spare_ports=1)


def type_in(lab: SshLab, command: Command, **settings: object) -> Run:
    before, start = lab.bytes_sent(), time.monotonic()
    output = output_of([lab.type_in(command, settings)])
    seconds = time.monotonic() - start
    cables, lan = (now - then for now, then in zip(lab.bytes_sent(), before))
    return Run(output, seconds, cables, lan / (cables + lan))


def true_limit(lab: SshLab, collective: str, size: int) -> float:
    """From the lab's own record of its cables, and not from what discovery made of them."""
    lab.cluster_file()
    plan = output_of([runs.start_here(
        [lab.build / "bin/rondo", "plan", collective, "-t", lab.home(0) / "cluster.json",
         "--bytes", size, "--latency", "0us", "--json"], {})])
    return float(json.loads(plan)["bandwidth_bound_s"])


def discovery_seconds(lab: SshLab) -> float:
    """For `rondo discover` on every host, from the first's start to the last's end."""
    start = time.monotonic()
    output_of(lab.start_ranks([lab.build / "bin/rondo", "discover"], {}))
    return time.monotonic() - start


def launch_row(lab: SshLab) -> list[str]:
    launch = ["rondo", "launch", "-n", lab.hosts, "--no-label", "--"]
    empty = type_in(lab, [*launch, "true"])
    discovery = discovery_seconds(lab)
    run = type_in(lab, [*launch, "rondo", "bench", "allreduce", "--bytes", 4 * MIB,
                        "--iterations", 3, "--json"])
    result: dict[str, Any] = json.loads(run.output)["results"][0]
    limit = true_limit(lab, "allreduce", 4 * MIB)
    return [str(lab.hosts), f"{discovery:.1f}", f"{empty.seconds:.1f}", f"{limit * 1e3:.0f}",
            f"{result['time_s'] * 1e3:.0f}", f"{limit / result['time_s']:.0%}",
            f"{run.lan_share:.3%}"]


def launches(build: Path, networks: list[str]) -> None:
    rows = [["Network", "Hosts", "Discovery, s", "Empty job, s", "Limit, ms", "Time, ms",
             "Of limit", "On the LAN"]]
    for network in networks:
        with make_lab(build, network, MBIT) as lab:
            rows.append([network, *launch_row(lab)])
    runs.print_table(f"A launched allreduce of 4 MiB at {MBIT} Mbit/s", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=BUILD)
    parser.add_argument("--launch", nargs="*", default=["ring:4", "torus:3x3", "irregular",
                                                        "two-cables", "ring:4/no-lan"])
    options = parser.parse_args()
    require_root()
    launches(options.build.resolve(), options.launch)


if __name__ == "__main__":
    main()
