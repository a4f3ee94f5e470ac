"""How fast plans are made, proved and simulated, and how well they predict."""
import argparse
import json
import random
import statistics
import tempfile
from pathlib import Path
from typing import Any

import runs
from lab import Lab, cables_of, output_of, require_root
from runs import MIB, RONDO

COLLECTIVES = "allreduce allgather reduce-scatter broadcast reduce alltoall gather scatter".split()


def irregular_cluster(folder: Path, nodes: int) -> Path:
    """A random tree, with twice as many cables again at random."""
    chance = random.Random(1)
    ends = [[node, chance.randrange(node)] for node in range(1, nodes)]
    ends += [chance.sample(range(nodes), 2) for _ in range(2 * nodes)]
    path = folder / "irregular.json"
    path.write_text(json.dumps({"cables": [{"ranks": e, "addresses": ["a", "b"]} for e in ends]}))
    return path


def refusals() -> list[list[str]]:
    """The limits on input that take longest to find out, under a cap of 1 GiB."""
    capped = ["sh", "-c", 'ulimit -v 1048576; "$@" 2>/dev/null; test $? = 2', "sh"]
    with tempfile.NamedTemporaryFile("w") as file:
        file.write("step,from,to,offset,bytes,action\n")
        file.writelines(f"{row:040},0,1,0,8,reduce\n" for row in range(2 ** 23 + 1))
        file.flush()
        jobs = {"a file of 2^23 + 1 transfers, in 450 MiB": f"verify reduce {file.name} -t ring:3",
                "a routed ring allreduce on `line:2000`": "plan allreduce -t line:2000 -a ring",
                "65 runs on `pieces:4096x4096`": "elect dkr --ring pieces:4096x4096 --runs 65"}
        costs = {label: runs.cost_of([*capped, RONDO, *words.split()], {})
                 for label, words in jobs.items()}
    return [[f"Refuse {label}", f"{cost.seconds:.2f}", f"{cost.peak_mib:.0f}"]
            for label, cost in costs.items()]


def advice() -> list[str]:
    """The slowest of many questions about 64 machines."""
    command = [RONDO, "advise", "-n", 64]
    costs = [runs.cost_of([*command, "--ports", ports, collective, "--bytes", size], {})
             for ports in (3, 4, 8, 16) for collective in COLLECTIVES for size in ("16KiB", "1GiB")]
    return [f"Advise on 64 machines: the worst of {len(costs)} questions",
            f"{max(cost.seconds for cost in costs):.1f}",
            f"{max(cost.peak_mib for cost in costs):.0f}"]


def scale() -> None:
    rows = [["Job", "Seconds", "MiB"]]
    with tempfile.TemporaryDirectory() as folder:
        for label, topology, size in [
                ("`torus:100x100x100`", "torus:100x100x100", "1TiB"),
                ("`hyperring:100000`", "hyperring:100000", "64GiB"),
                ("1,000 nodes and 2,999 random cables", irregular_cluster(Path(folder), 1000),
                 "1GiB")]:
            cost = runs.cost_of([RONDO, "plan", "allgather", "-t", topology, "--bytes", size], {})
            rows.append([f"Plan and verify an allgather on {label}", f"{cost.seconds:.1f}",
                         f"{cost.peak_mib:.0f}"])
    command = [RONDO, "simulate", "allgather", "-t", "ring:1024", "-a", "ring", "--json"]
    costs = [runs.cost_of(command, {}) for _ in range(7)]
    seconds = statistics.median(cost.seconds for cost in costs)
    messages = json.loads(costs[0].output)["messages"]
    rows.append([f"Simulate a ring allgather of {messages:,} messages: "
                 f"{messages / seconds / 1e6:.1f} million a second", f"{seconds:.2f}",
                 f"{costs[0].peak_mib:.0f}"])
    runs.print_table("The time and memory of planning on paper", [*rows, advice(), *refusals()])


def rivals(topology: str, profile: Path, call: runs.Call, chosen: str) -> list[str]:
    """The other algorithms, but for those that the model puts at over 1.5 times the best."""
    command = [RONDO, "plan", call[0], "-t", topology, "--bytes", call[1], "--type", "f32",
               "--profile", profile, "--all", "--json"]
    plans = json.loads(output_of([runs.start_here(command, {})]))["plans"]
    return [plan["algorithm"] for plan in plans
            if plan["algorithm"] != chosen and plan["time_s"] < 1.5 * plans[0]["time_s"]]


def predictions(topology: str, sizes: list[int], burst_kib: int) -> list[list[str]]:
    with Lab(cables_of(RONDO, topology, 25, burst_kib)) as lab:
        settings: dict[str, object] = {"RONDO_TOPOLOGY": topology, "RONDO_HOSTFILE": lab.hostfile(),
                                       "RONDO_ENCRYPT": "none"}
        profile = lab.folder / "profile.json"
        output_of(lab.start_ranks([RONDO, "calibrate", "-o", profile], settings))

        def measure(call: runs.Call, algorithm: str) -> dict[str, Any]:
            return runs.rondo_in_lab(lab, call, 5 if call[1] < MIB else 3, {
                **settings, "RONDO_PROFILE": profile, "RONDO_ALGORITHM": algorithm})

        rows = []
        for collective in COLLECTIVES:
            runs.progress(f"{topology}: {collective}")
            errors, regrets = [], []
            for size in sizes:
                row = measure((collective, size), "")
                errors.append(f"{row['predicted_s'] / row['time_s'] - 1:+.0%}")
                others = rivals(topology, profile, (collective, row["bytes"]), row["algorithm"])
                times = [measure((collective, size), other)["time_s"] for other in others]
                regrets.append(row["time_s"] / min([row["time_s"], *times]) - 1)
            rows.append([topology, collective, *errors, f"{max(regrets):.0%}"])
        return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--labs", nargs="*", default=["ring:4", "torus:3x3"])
    parser.add_argument("--kib", nargs="+", type=int, default=[256, 1024, 4096])
    parser.add_argument("--burst", type=int, default=32, help="of the rate limiter, in KiB")
    parser.add_argument("--no-scale", action="store_true")
    options = parser.parse_args()
    if not options.no_scale:
        scale()
    if options.labs:
        require_root()
    rows = [row for topology in options.labs
            for row in predictions(topology, [kib << 10 for kib in options.kib], options.burst)]
    if rows:
        runs.print_table("The prediction's error at 25 Mbit/s, after calibration",
                         [["Topology", "Collective", *(f"{kib} KiB" for kib in options.kib),
                           "Choice behind the best"], *rows])


if __name__ == "__main__":
    main()
