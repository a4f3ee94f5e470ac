"""PyTorch on rondo beside PyTorch on Gloo, and what Python adds to a call. Needs `make venv`."""
import argparse
import json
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
ONE_THREAD = {"OMP_NUM_THREADS": 1}
# Where cores are scarce, Gloo's threads preempt each other. This policy stops that, and makes its
# short calls about eight times as fast.
WITHOUT_PREEMPTION = ["chrt", "--batch", 0]


def both(topology: str, mbit: float, command: Callable[[str], Command]) -> tuple[str, str]:
    """What rank 0 prints with rondo and no forwarding, and then with Gloo and forwarding."""
    runs.progress(topology)
    with Lab(cables_of(RONDO, topology, mbit)) as lab:
        ours = output_of(lab.start_ranks(command("rondo"), {"RONDO_CLUSTER": lab.cluster_file(),
                                                            **ONE_THREAD}))
        lab.forward()
        settings = {"WORLD_SIZE": lab.hosts, "MASTER_ADDR": lab.address(0), "MASTER_PORT": 29500,
                    "GLOO_SOCKET_IFNAME": "host0", **ONE_THREAD}
        gloo = [*WITHOUT_PREEMPTION, *command("gloo")]
        return ours, output_of([lab.start(rank, gloo, {"RANK": rank, **settings})
                                for rank in range(lab.hosts)])


def row(name: str, ours: float, gloos: float, speedup: float, digits: int = 0) -> list[str]:
    return [name, f"{ours:.{digits}f}", f"{gloos:.{digits}f}", f"{speedup:.2f}"]


def ddp(topology: str) -> list[list[str]]:
    ours, gloos = (json.loads(output)["step"] * 1e3
                   for output in both(topology, 25, lambda backend: [*RANK, backend, "ddp"]))
    return [row(f"A DDP step on {topology}, ms", ours, gloos, gloos / ours)]


def latency() -> list[list[str]]:
    ours, gloos = map(json.loads, both("ring:2", 0, lambda backend: [*RANK, backend, "latency"]))
    return [row(name, ours[way] * 1e6, gloos[way] * 1e6, gloos[way] / ours[way])
            for way, name in (("blocking", "An 8 KiB allreduce, µs"),
                              ("started", "The same with `async_op` and `wait`, µs"))]


def generation() -> list[list[str]]:
    """The lab has no way out, so the model is fetched first."""
    fetch = ("import huggingface_hub as hub; print(hub.snapshot_download("
             f"{MODEL!r}, allow_patterns=['*.json', '*.txt', 'model.safetensors']))")
    folder = subprocess.check_output([PYTHON, "-c", fetch], text=True).strip()
    example = [PYTHON, "-B", SOURCE / "examples/pytorch/generate.py", "A ring of computers is",
               "--model", folder, "--backend"]
    ours, gloos = (float(output.splitlines()[-1].split()[0])
                   for output in both("ring:3", 0, lambda backend: [*example, backend]))
    return [row("Generation on ring:3, tokens a second", ours, gloos, ours / gloos, 1)]


def overhead() -> None:
    times = json.loads(output_of([runs.start_here(
        [RONDO, "run", "-n", 1, "--", *RANK, "rondo", "overhead"], {})]))
    rows = [[name, f"{time * 1e6:.2f}"] for name, time in times.items()]
    runs.print_table("Microseconds for a whole call in a job of one rank.", [["Call", "µs"], *rows])


def main() -> None:
    parts: dict[str, Callable[[], list[list[str]]]] = {
        "ddp-ring": lambda: ddp("ring:4"), "ddp-torus": lambda: ddp("torus:3x3"),
        "latency": latency, "generation": generation}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=[*parts, "overhead"],
                        default=[*parts, "overhead"])
    chosen = parser.parse_args().only
    require_root()
    rows = [row for name in parts if name in chosen for row in parts[name]()]
    if rows:
        runs.print_table("PyTorch. Only Gloo has forwarding.",
                         [["Measurement", "rondo", "Gloo", "Times as fast"], *rows])
    if "overhead" in chosen:
        overhead()


if __name__ == "__main__":
    main()
