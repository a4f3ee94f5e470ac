"""Quantum ESPRESSO and GROMACS, as Debian builds them, with and without the drop-in."""
import argparse
import re
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Callable

import runs
from lab import Command, Lab, cables_of, require_root
from runs import RONDO, TUNED_OPEN_MPI

MBIT = 100
TURNS = 5

SILICON = """&control outdir='.', pseudo_dir='/usr/share/espresso/pseudo', disk_io='none' /
&system ibrav=1, celldm(1)=10.26, nat=8, ntyp=1, ecutwfc=30 /
&electrons conv_thr=1e-7, startingwfc='atomic' /
ATOMIC_SPECIES
Si 28.086 Si.pz-vbc.UPF
ATOMIC_POSITIONS crystal
""" + "".join(f"Si {x + shift} {y + shift} {z + shift}\n" for shift in (0, 0.25)
              for x, y, z in ((0, 0, 0), (0, 0.5, 0.5), (0.5, 0, 0.5), (0.5, 0.5, 0))) + """\
K_POINTS automatic
1 1 1 1 1 1
"""
WATER = """#include "oplsaa.ff/forcefield.itp"
#include "oplsaa.ff/spce.itp"
[ system ]
water
[ molecules ]
"""
DYNAMICS = "nsteps = 100\ndt = 0.0005\ncoulombtype = PME\nfourierspacing = 0.08\n"


def espresso(folder: Path) -> Command:
    (folder / "silicon.in").write_text(SILICON)
    return ["pw.x", "-ndiag", 1, "-in", "silicon.in"]


def gromacs(folder: Path) -> Command:
    (folder / "topol.top").write_text(WATER)
    (folder / "grompp.mdp").write_text(DYNAMICS)
    for step in ("solvate -cs spc216 -box 4 -p topol.top -o conf.gro", "grompp"):
        subprocess.run(["gmx", "-nobackup", *step.split()], cwd=folder, check=True,
                       capture_output=True)
    return "gmx_mpi -nobackup mdrun -npme 0 -ntomp 1 -notunepme -dlb no -noconfout -pin off".split()


APPLICATIONS: dict[str, Callable[[Path], Command]] = {"espresso": espresso, "gromacs": gromacs}


@dataclass
class Run:
    """Rank 0's, from the drop-in's own statistics."""
    seconds: float  # inside collectives
    handled: float  # the share of their bytes
    share: float  # of all MPI's bytes, in collectives
    energy: str


def run(lab: Lab, options: Command, mode: str, command: Command, verbose: bool) -> Run:
    process = lab.mpirun([*options, "--wdir", lab.folder, "-x", "OMP_NUM_THREADS=1",
                          RONDO, "mpi", mode, "--"], command)
    output, errors = process.communicate(timeout=600)
    if process.returncode != 0:
        raise RuntimeError(output + errors)
    if verbose:
        print(*re.findall(r"(?m)^rondo: .*", errors), sep="\n", file=sys.stderr)
    kinds = {name: [float(number) for number in numbers.split()] for name, numbers
             in re.findall(r"(?m)^rondo: (collectives|point to point) +([\d. ]+)$", errors)}
    _, size, seconds, taken = kinds["collectives"]
    energy = re.findall(r"! +total energy += +(\S+)", output)
    return Run(seconds, taken / size, size / sum(row[1] for row in kinds.values()), "".join(energy))


def compare(lab: Lab, name: str, verbose: bool) -> list[str]:
    command = APPLICATIONS[name](lab.folder)
    contenders: list[tuple[Command, str]] = [([], "--watch"), (TUNED_OPEN_MPI, "--watch"),
                                             ([], "--stats")]
    turns = [[run(lab, options, mode, command, verbose) for options, mode in contenders]
             for _ in range(TURNS)]
    energies = {one.energy for turn in turns for one in turn}
    if len(energies) > 1:
        sys.exit(f"{name} finds different energies: {', '.join(sorted(energies))} Ry")
    default, tuned, ours = (statistics.median(one.seconds for one in its_runs)
                            for its_runs in zip(*turns))
    plain = min(default, tuned)
    sample = turns[0][-1]  # of the drop-in
    return [f"{sample.share:.0%}", f"{sample.handled:.1%}", f"{plain:.2f}", f"{ours:.2f}",
            f"{plain / ours:.2f}", sample.energy]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cables", nargs="*", default=["ring:4", "torus:3x3"])
    parser.add_argument("--run", nargs="*", default=list(APPLICATIONS), choices=list(APPLICATIONS))
    parser.add_argument("--verbose", action="store_true", help="show each run's statistics")
    options = parser.parse_args()
    require_root()
    rows = [["Program", "Topology", "Bytes in collectives", "Of those, handled", "Open MPI",
             "Drop-in", "Speed-up", "Energy (Ry)"]]
    for topology in options.cables:
        with Lab(cables_of(RONDO, topology, MBIT)) as lab:
            lab.forward()
            for name in options.run:
                runs.progress(f"{topology}: {name}")
                rows.append([name, topology, *compare(lab, name, options.verbose)])
    runs.print_table(f"Seconds that rank 0 spends inside collectives, at {MBIT} Mbit/s", rows)


if __name__ == "__main__":
    main()
