"""Groups, messages and background progress on rate-limited cables, and ping-pong beside MPI."""
import argparse
import json
import statistics
import subprocess

import runs
from lab import Command, Lab, cables_of, output_of, require_root
from loopback import OPEN_MPI_OVER_TCP
from runs import BUILD, MIB, RONDO

MBIT = 25
ONE_CABLE = 4 * MIB * 8 / (MBIT * 1e6)  # seconds for the buffer
SENDS = 4  # in one run of bench-groups
ROUNDS = 9


def bytes_sent(lab: Lab) -> int:
    """By all ports, with the packets' headers, as the rate limiters count them."""
    shown = (subprocess.check_output(lab.on(host, ["tc", "-s", "-j", "qdisc"]))
             for host in range(lab.hosts))
    return sum(queue["bytes"] for text in shown for queue in json.loads(text)
               if queue["kind"] == "tbf")


def seconds_of(lab: Lab, *scene: object, **settings: object) -> float:
    ranks = lab.start_ranks([BUILD / "bin/bench-groups", *scene],
                            {"RONDO_CLUSTER": lab.cluster_file(), **settings})
    return float(output_of(ranks))


def row(what: str, limit: float, seconds: float) -> list[str]:
    return [what, *runs.against_limit({"limit_s": limit, "time_s": seconds,
                                       "share_of_limit": limit / seconds})]


def on_cables() -> None:
    rows = [["Scene", "Limit", "rondo", "Of limit"]]
    with Lab(cables_of(RONDO, "ring:4", MBIT)) as lab:
        before = bytes_sent(lab)
        rows.append(row("ring:4, send to a neighbour", ONE_CABLE, seconds_of(lab, "neighbour")))
        on_the_wire = (bytes_sent(lab) - before) / (SENDS * 4 * MIB)
        rows.append(row("ring:4, send to the opposite rank, past sleeping ranks", ONE_CABLE / 2,
                        seconds_of(lab, "opposite", 0.6 * ONE_CABLE)))
        rows.append(row("ring:4, allreduces of {0, 2} and {1, 3} at once", ONE_CABLE,
                        seconds_of(lab, "alternate")))
        alone = seconds_of(lab, "allreduce")
        for progress in ("thread", "caller"):
            rows.append(row(f"ring:4, allreduce beside as long a sleep, `{progress}`", alone,
                            seconds_of(lab, "overlap", alone, RONDO_PROGRESS=progress)))
    with Lab(cables_of(RONDO, "torus:3x3", MBIT)) as lab:
        rows.append(row("torus:3x3, allreduces of the three rows at once", ONE_CABLE * 2 / 3,
                        seconds_of(lab, "rows")))
    runs.print_table(f"Milliseconds for 4 MiB at {MBIT} Mbit/s, in groups and messages", rows)
    runs.print_table("What a message adds on the wire", [
        ["Scene", "Bytes for each byte of payload"],
        ["A send to a neighbour", f"{on_the_wire:.3f}"]])


def costs() -> None:
    def figures(shape: str, transport: str, *scene: object) -> list[float]:
        command = [RONDO, "run", "-t", shape, "--", BUILD / "bin/bench-group-costs", *scene]
        process = runs.start_here(command, {"RONDO_TRANSPORT": transport})
        return [float(word) for word in output_of([process]).split()]

    def compared(what: str, shape: str, transport: str, *scene: object) -> list[str]:
        plain, grouped = sorted((figures(shape, transport, *scene) for _ in range(3)),
                                key=lambda pair: pair[1] / pair[0])[1]
        return [what, transport, f"{plain * 1e6:.2f}", f"{grouped * 1e6:.2f}",
                f"{grouped / plain:.2f}"]

    transports = ("tcp", "shm")
    rows = [compared(f"An allreduce of {name} on {shape}", shape, transport, "allreduce", size)
            for shape in ("ring:2", "ring:4")
            for name, size in (("16 KiB", 16 << 10), ("32 MiB", 32 * MIB))
            for transport in transports]
    rows += [compared("An 8-byte message, beside 1,000 idle groups", "ring:2", transport, "idle",
                      1000) for transport in transports]
    runs.print_table("Microseconds for a call in the job, and in a group",
                     [["Call", "Transport", "Job", "Groups", "Ratio"], *rows])
    rows = [["Transport", "The longest round trip", "The reduction"]]
    for transport in transports:
        trip, call = max(figures("ring:4", transport, "relayed", 256 * MIB) for _ in range(3))
        rows.append([transport, f"{trip * 1e3:.0f}", f"{call * 1e3:.0f}"])
    runs.print_table("Milliseconds for a relayed round trip, while the relays reduce 256 MiB", rows)


def ping_pong() -> None:
    def one_way(command: Command, **settings: object) -> float:
        return float(output_of([runs.start_here(command, settings)]))

    ours = [RONDO, "run", "-n", 2, "--", BUILD / "bin/ping-pong"]
    mpirun: list[object] = ["mpirun.openmpi", "--allow-run-as-root", "-n", 2]
    rows = [["Transport", "rondo", "Open MPI", "rondo / Open MPI"]]
    for transport in ("tcp", "shm"):
        options = OPEN_MPI_OVER_TCP if transport == "tcp" else []
        # The two take turns, so that they meet the same noise.
        rounds = [(one_way(ours, RONDO_TRANSPORT=transport),
                   one_way([*mpirun, *options, BUILD / "bin/ping-pong-openmpi"]))
                  for _ in range(ROUNDS)]
        rondo = statistics.median(first for first, _ in rounds)
        mpi = statistics.median(second for _, second in rounds)
        rows.append([transport, f"{rondo * 1e6:.2f}", f"{mpi * 1e6:.2f}", f"{rondo / mpi:.2f}"])
    runs.print_table("Microseconds for a message of 8 bytes, one way", rows)


def matching() -> None:
    def seconds(order: str, transport: str) -> str:
        command = [RONDO, "run", "-n", 2, "--", BUILD / "bin/bench-matching", order]
        times = [float(output_of([runs.start_here(command, {"RONDO_TRANSPORT": transport})]))
                 for _ in range(3)]
        return f"{statistics.median(times):.2f}"

    orders = {"sends-first": "The sends start first, and each receive blocks",
              "any-rank": "The same, from `RONDO_ANY_RANK`",
              "receives-first": "All the receives start first"}
    rows = [[text, seconds(order, "shm"), seconds(order, "tcp")] for order, text in orders.items()]
    runs.print_table("Seconds for 65,000 messages, taken in reverse order of their tags",
                     [["Order", "shm", "tcp"], *rows])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    known = ["costs", "ping-pong", "matching", "cables"]
    parser.add_argument("--tables", nargs="*", default=known, choices=known)
    tables = parser.parse_args().tables
    runs.build("bench-groups", "bench-group-costs", "bench-matching", "ping-pong",
               "ping-pong-openmpi")
    if "costs" in tables:
        costs()
    if "ping-pong" in tables:
        ping_pong()
    if "matching" in tables:
        matching()
    if "cables" in tables:
        require_root()
        on_cables()


if __name__ == "__main__":
    main()
