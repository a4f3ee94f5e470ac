"""An unmodified MPI program with and without the drop-in: on cables, and on one machine."""
import argparse
import subprocess
from typing import Sequence

import runs
from cluster import CALLS, MBIT
from lab import Lab, cables_of, output_of, require_root
from runs import BUILD, MIB, RONDO, TUNED_OPEN_MPI, Call

COLLECTIVES = ["allreduce", "allgather", "broadcast", "reduce", "reduce-scatter", "alltoall"]
LAUNCHERS = {"openmpi": ["mpirun.openmpi", "--allow-run-as-root"],
             "mpich": ["mpiexec.hydra", "-bind-to", "core"]}
AS_IT_COMES: list[str] = []

Pairs = dict[Call, tuple[float, float]]  # seconds without the drop-in, and with it


def drop_in(topology: str) -> list[object]:
    """What goes between the launcher's options and the program."""
    return [RONDO, "mpi", "-t", topology, "--bandwidth", f"{MBIT}Mbit", "--"]


def both_ways(mpi: str, calls: Sequence[Call], rounds: int, calls_a_round: int) -> list[object]:
    return [BUILD / f"bin/both-ways-{mpi}", rounds, *runs.peer_arguments(calls, calls_a_round)]


def pairs_of(process: "subprocess.Popen[str]") -> Pairs:
    rows = map(str.split, output_of([process]).splitlines())
    return {(name, int(size)): (float(own), float(ours)) for name, size, own, ours in rows}


def on_cables(topologies: list[str]) -> None:
    rows = [["Topology", "Collective", "Tuned Open MPI", "Drop-in", "Speed-up",
             "Over MPI's messages", "Speed-up"]]
    for topology in topologies:
        runs.progress(f"{topology}: Open MPI with and without the drop-in")
        with Lab(cables_of(RONDO, topology, MBIT)) as lab:
            lab.forward()
            tuned = runs.open_mpi_in_lab(lab, TUNED_OPEN_MPI, CALLS, 1)
            ours = [runs.open_mpi_in_lab(lab, [*options, *drop_in(topology)], CALLS, 3)
                    for options in (AS_IT_COMES, ["-x", "RONDO_TRANSPORT=mpi"])]
        rows += [[topology, call[0], f"{tuned[call] * 1e3:.0f}",
                  *(cell for times in ours for cell in
                    (f"{times[call] * 1e3:.0f}", f"{tuned[call] / times[call]:.1f}"))]
                 for call in CALLS]
    runs.print_table(f"Milliseconds for 4 MiB at {MBIT} Mbit/s, with the MPI drop-in", rows)


def gains_at(lab: Lab, topology: str, kib: int) -> list[str]:
    # A little more, so that a buffer cut into blocks still has the size; and calls enough that
    # the rate limiter's first burst hardly counts.
    calls = [(name, kib * 1024 + 256) for name in COLLECTIVES]
    command = both_ways("openmpi", calls, 1, 512 // kib)
    default, tuned = (pairs_of(lab.mpirun([*options, *drop_in(topology)], command))
                      for options in (AS_IT_COMES, TUNED_OPEN_MPI))
    return [f"{min(default[call][0], tuned[call][0]) / default[call][1]:.1f}" for call in calls]


def by_size(topology: str) -> None:
    runs.progress(f"{topology}: smaller calls")
    with Lab(cables_of(RONDO, topology, MBIT)) as lab:
        lab.forward()
        rows = [[f"{kib} KiB", *gains_at(lab, topology, kib)] for kib in (16, 256)]
    runs.print_table(f"Speed-up over the better of default and tuned Open MPI, on {topology}",
                     [["Size", *COLLECTIVES], *rows])


def on_one_machine(mpis: list[str]) -> None:
    rows = [["MPI", "Size", "Worst collective", "Alone", "Drop-in", "Difference"]]
    for mpi in mpis:
        runs.progress(f"{mpi}: one machine")
        launcher = [*LAUNCHERS[mpi], "-n", 2, *drop_in("ring:2")]
        for size in (8, 256, 8 << 10, 256 << 10, 4 * MIB):
            calls = [(name, size) for name in COLLECTIVES]
            command = both_ways(mpi, calls, 201, max(1, min(200, MIB // 4 // size)))
            pairs = pairs_of(runs.start_here([*launcher, *command], {}))
            (name, _), (own, ours) = max(pairs.items(), key=lambda item: item[1][1] / item[1][0])
            rows.append([mpi, f"{size} B", name, f"{own * 1e6:.3f}", f"{ours * 1e6:.3f}",
                         f"{ours / own - 1:+.1%}"])
    runs.print_table("Microseconds for a call that the drop-in hands to MPI", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cables", nargs="*", default=["torus:3x3", "torus:4x4"])
    parser.add_argument("--sizes", nargs="*", default=["torus:3x3"])
    parser.add_argument("--here", nargs="*", default=list(LAUNCHERS), choices=list(LAUNCHERS))
    options = parser.parse_args()
    if options.cables or options.sizes:
        require_root()
    runs.build("peer-openmpi", *(f"both-ways-{mpi}" for mpi in LAUNCHERS))
    if options.cables:
        on_cables(options.cables)
    for topology in options.sizes:
        by_size(topology)
    if options.here:
        on_one_machine(options.here)


if __name__ == "__main__":
    main()
