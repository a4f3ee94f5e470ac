"""PyTorch on rondo beside PyTorch on Gloo, and what Python adds to a call.

Needs `make frameworks`.
"""
import argparse
import json
import math
import statistics
import subprocess
from pathlib import Path
from typing import Callable

import runs
from lab import Command, Lab, cables_of, output_of, require_root

SOURCE = Path(__file__).resolve().parents[1]
PYTHON = SOURCE / "build/venv/bin/python"
RONDO = PYTHON.with_name("rondo")
RANK = [PYTHON, "-B", SOURCE / "bench/pytorch_rank.py"]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
JOB = "bench"
ONE_THREAD = {"OMP_NUM_THREADS": 1}
# Where cores are scarce, Gloo's threads preempt each other. This policy stops that, and makes its
# short calls about eight times as fast.
WITHOUT_PREEMPTION = ["chrt", "--batch", 0]


def as_launched(lab: Lab, rank: int) -> dict[str, object]:
    """The variables that torchrun and `rondo launch` have in common."""
    return {"RANK": rank, "WORLD_SIZE": lab.hosts, "LOCAL_RANK": 0, "LOCAL_WORLD_SIZE": 1,
            "MASTER_ADDR": lab.address(0), "MASTER_PORT": 29500, "TORCHELASTIC_RUN_ID": JOB,
            **ONE_THREAD}


def both(topology: str, mbit: float, command: Command) -> tuple[str, str]:
    """What rank 0 prints with rondo in Gloo's place, and then with Gloo and forwarding."""
    runs.progress(topology)
    with Lab(cables_of(RONDO, topology, mbit)) as lab:
        standing_in = {"RONDO_REPLACE": "gloo", "RONDO_CLUSTER": lab.cluster_file(),
                       "RONDO_SIZE": lab.hosts, "RONDO_JOB": JOB, "RONDO_SECRET": lab.folder.name}
        ours = output_of([lab.start(rank, command,
                                    {**as_launched(lab, rank), **standing_in, "RONDO_RANK": rank})
                          for rank in range(lab.hosts)])
        lab.forward()
        return ours, output_of([lab.start(rank, [*WITHOUT_PREEMPTION, *command],
                                          {**as_launched(lab, rank), "GLOO_SOCKET_IFNAME": "host0"})
                                for rank in range(lab.hosts)])


def row(name: str, ours: float, gloos: float, speedup: float, digits: int = 0) -> list[str]:
    return [name, f"{ours:.{digits}f}", f"{gloos:.{digits}f}", f"{speedup:.2f}"]


def ddp(topology: str) -> list[list[str]]:
    ours, gloos = (json.loads(output)["step"] * 1e3
                   for output in both(topology, 25, [*RANK, "gloo", "ddp"]))
    return [row(f"A DDP step on {topology}, ms", ours, gloos, gloos / ours)]


def trainer() -> list[list[str]]:
    script = [PYTHON, "-B", SOURCE / "bench/trainer_rank.py"]
    ours, gloos = (json.loads(output.splitlines()[-1]) for output in both("ring:4", 10, script))
    if not math.isclose(ours["loss"], gloos["loss"], rel_tol=1e-5):
        raise RuntimeError(f"the loss is {ours['loss']} with rondo, but {gloos['loss']} with Gloo")
    return [row("A Trainer step on ring:4, ms", ours["step"] * 1e3, gloos["step"] * 1e3,
                gloos["step"] / ours["step"])]


def latency() -> list[list[str]]:
    """Whole runs differ by half, so the two take turns and each gets its median."""
    pairs = [list(map(json.loads, both("ring:2", 0, [*RANK, "gloo", "latency"]))) for _ in range(7)]
    ours, gloos = ({way: statistics.median(run[way] for run in side) for way in side[0]}
                   for side in zip(*pairs))
    return [row(name, ours[way] * 1e6, gloos[way] * 1e6, gloos[way] / ours[way])
            for way, name in (("blocking", "An 8 KiB allreduce, µs"),
                              ("started", "The same with `async_op` and `wait`, µs"))]


def generation() -> list[list[str]]:
    """The lab has no way out, so the model is fetched first."""
    fetch = ("import huggingface_hub as hub; print(hub.snapshot_download("
             f"{MODEL!r}, allow_patterns=['*.json', '*.txt', 'model.safetensors']))")
    folder = subprocess.check_output([PYTHON, "-c", fetch], text=True).strip()
    example = [PYTHON, "-B", SOURCE / "examples/pytorch/generate.py", "A ring of computers is",
               "--model", folder]
    ours, gloos = (float(output.splitlines()[-1].split()[0])
                   for output in both("ring:3", 0, example))
    return [row("Generation on ring:3, tokens a second", ours, gloos, ours / gloos, 1)]


def overhead() -> None:
    times = json.loads(output_of([runs.start_here(
        [RONDO, "run", "-n", 1, "--", *RANK, "rondo", "overhead"], {})]))
    rows = [[name, f"{time * 1e6:.2f}"] for name, time in times.items()]
    runs.print_table("Microseconds for a Python call in a job of one rank", [["Call", "µs"], *rows])


def main() -> None:
    parts: dict[str, Callable[[], list[list[str]]]] = {
        "ddp-ring": lambda: ddp("ring:4"), "ddp-torus": lambda: ddp("torus:3x3"),
        "trainer": trainer, "latency": latency, "generation": generation}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*parts, "overhead"],
                        default=[*parts, "overhead"])
    chosen = parser.parse_args().only
    require_root()
    rows = [row for name in parts if name in chosen for row in parts[name]()]
    if rows:
        runs.print_table("PyTorch on rondo and on Gloo",
                         [["Measurement", "rondo", "Gloo", "Times as fast"], *rows])
    if "overhead" in chosen:
        overhead()


if __name__ == "__main__":
    main()
