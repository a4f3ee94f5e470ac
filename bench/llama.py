"""rondo llama beside llama.cpp's own RPC, on rings of namespaces. See docs/reference/figures.md.

rondo's hosts have no addresses, and are reached through sshd. Upstream's have addresses and routes.
"""
import argparse
import json
import re
import shutil
import statistics
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Callable, Iterator, Mapping

import runs
from lab import Cable, Command, Lab, cables_of, output_of, require_root
from runs import BUILD, MIB, RONDO
from ssh_lab import SshLab

LLAMA = BUILD.parent / "llama"
PROGRAMS = Path("stock/bin")
MOUNTED = Path("/run/llama")
FAST = 10_000  # Mbit/s
TOKENS = "-p", 512, "-n", 64, "-r", 2
ONLY_LOAD = "-p", 0, "-n", 1, "-r", 1, "--no-warmup"
LOADS = [("ring:4", 1000, "tensor"), ("ring:4", 1000, "layer"), ("torus:2x3", 500, "tensor"),
         ("ring:4", FAST, "tensor")]

Speeds = tuple[float, float]  # tokens a second, of a prompt and of decoding


def cables(shape: str, mbit: int) -> list[Cable]:
    return cables_of(RONDO, shape, mbit, max(32, mbit // 2))


def llama_bench(home: Path, model: object, *options: object) -> list[object]:
    """One thread a process, since two cores serve all the hosts."""
    return [home / PROGRAMS / "llama-bench", "-m", home / f"models/{model}.gguf", "-t", 1,
            "-o", "json", *options]


def speeds(output: str) -> Speeds:
    prompt, decoding = (row["avg_ts"] for row in json.loads(output))
    return prompt, decoding


class RondoLab(SshLab):
    def mount_more(self, host: int) -> None:
        subprocess.run(self.inside(host, ["mount", "--mkdir", "--bind", LLAMA, MOUNTED]),
                       check=True)

    def llama(self, model: object, *options: object) -> tuple[str, str]:
        process = self.type_in(["rondo", "llama", "-n", self.hosts, "--",
                                *llama_bench(MOUNTED, model, *options)])
        output, errors = process.communicate()
        if process.returncode != 0:
            raise RuntimeError(errors)
        return output, errors


class UpstreamLab(Lab):
    def await_port(self, host: int) -> None:
        while not subprocess.check_output(self.on(host, ["ss", "-Hltn"])):
            time.sleep(0.02)

    def llama(self, model: object, *options: object, **settings: object) -> str:
        self.forward()
        with ExitStack() as stack:
            for host in range(self.hosts):
                server = self.start(host, [LLAMA / PROGRAMS / "ggml-rpc-server", "-t", 1,
                                           "-H", self.address(host), "-p", 5000], {})
                stack.callback(server.wait)
                stack.callback(server.kill)
                self.await_port(host)
            servers = ",".join(f"{self.address(host)}:5000" for host in range(self.hosts))
            output = output_of([self.start(
                0, llama_bench(LLAMA, model, "--rpc", servers, *options), settings)])
        return output


def in_turns(runners: Mapping[str, Callable[[], str]], turns: int) -> dict[str, Speeds]:
    results = [{name: speeds(run()) for name, run in runners.items()} for _ in range(turns)]
    return {name: (statistics.median(turn[name][0] for turn in results),
                   statistics.median(turn[name][1] for turn in results)) for name in runners}


def token_rows(model: str, servers: int, turns: int) -> list[list[str]]:
    runs.progress(f"{model} on {servers}")
    ring = cables(f"ring:{servers}", FAST)
    tensor, layer = (model, "-sm", "tensor", *TOKENS), (model, "-sm", "layer", *TOKENS)
    ours, theirs = RondoLab(BUILD, ring), UpstreamLab(ring)
    with ours, theirs:
        found = in_turns({
            "rondo": lambda: ours.llama(*tensor)[0],
            "default": lambda: theirs.llama(*tensor),
            "through the client": lambda: theirs.llama(*tensor, GGML_RPC_NO_COMM=1),
            "rondo's layers": lambda: ours.llama(*layer)[0],
            "layers": lambda: theirs.llama(*layer),
            "alone": lambda: output_of([runs.start_here(llama_bench(LLAMA, model, *TOKENS), {})]),
        }, turns)
    rows = []
    for phase, name in enumerate(("Prompt", "Decoding")):
        rondo = found["rondo"][phase]
        upstream = max(found["default"][phase], found["through the client"][phase])
        others = (found[other][phase] for other in ("rondo's layers", "layers", "alone"))
        rows.append([model, str(servers), name, f"{rondo:.1f}", f"{upstream:.1f}",
                     f"{rondo / upstream:.2f}", *(f"{speed:.1f}" for speed in others)])
    return rows


def tokens(models: list[str], counts: list[int], turns: int) -> None:
    rows = [["Model", "Servers", "Phase", "rondo", "Upstream", "Ratio", "Layers, rondo",
             "Layers, upstream", "One process"]]
    for model in models:
        for servers in counts:
            rows += token_rows(model, servers, turns)
    runs.print_table(f"Tokens a second for llama.cpp, on rings of {FAST / 1000:g} Gbit/s", rows)


def touch_memory() -> None:
    """A virtual machine may hand free memory back to its host, and is then slow to fill it."""
    pages = b"x" * (3 << 30)
    del pages


@contextmanager
def sending(lab: Lab) -> Iterator[list[tuple[float, int]]]:
    """Samples what the first host has put on its cables."""
    samples: list[tuple[float, int]] = []
    is_over = threading.Event()

    def sample(holder: int) -> None:
        while not is_over.wait(0.01):
            devices = Path(f"/proc/{holder}/net/dev").read_text().splitlines()[2:]
            samples.append((time.monotonic(), sum(int(line.split()[9]) for line in devices
                                                  if re.match(r" *[cp]\d+:", line))))

    holder = lab.start(0, ["sh", "-c", "echo; exec sleep infinity"], {})
    assert holder.stdout and holder.stdout.readline()
    thread = threading.Thread(target=sample, args=[holder.pid])
    thread.start()
    try:
        yield samples
    finally:
        is_over.set()
        thread.join()


def seconds_to_send(samples: list[tuple[float, int]], weights: float) -> float:
    """From the weights' second per cent to their last, scaled to the whole."""
    def reaching(share: float) -> float:
        return next(at for at, sent in samples if sent - samples[0][1] >= share * weights)
    return (reaching(0.99) - reaching(0.01)) / 0.98


def load_once(ours: RondoLab, theirs: UpstreamLab, command: Command) -> list[float]:
    """The weights' bytes, the seconds of each contender, and the bytes of a second start."""
    for host in range(ours.hosts):
        shutil.rmtree(ours.home(host) / ".cache", ignore_errors=True)
    touch_memory()
    with sending(ours) as our_samples:
        errors = ours.llama(*command)[1]
    with sending(ours) as again:
        ours.llama(*command)
    touch_memory()
    with sending(theirs) as their_samples:
        theirs.llama(*command)
    (amount, unit), = re.findall(r"sent (\S+) ([MG])iB of weights", errors)
    weights = float(amount) * MIB * (1024 if unit == "G" else 1)
    return [weights, seconds_to_send(our_samples, weights), seconds_to_send(their_samples, weights),
            again[-1][1] - again[0][1]]


def load_row(model: str, turns: int, shape: str, mbit: int, split: str) -> list[str]:
    runs.progress(f"loading on {shape}")
    network = cables(shape, mbit)
    ours, theirs = RondoLab(BUILD, network), UpstreamLab(network)
    with ours, theirs:
        results = [load_once(ours, theirs, [model, "-sm", split, *ONLY_LOAD]) for _ in range(turns)]
        rate = len(ours.plugs(0)) * mbit * 1e6 / 8
    weights, *times, again = (float(statistics.median(column)) for column in zip(*results))
    limit = weights / rate
    return [shape, str(mbit), split, f"{weights / MIB:.0f}", f"{limit:.2f}",
            *(cell for seconds in times for cell in (f"{seconds:.2f}", f"{limit / seconds:.0%}")),
            f"{again / MIB:.1f}"]


def loading(model: str, turns: int) -> None:
    rows = [["Network", "Mbit/s", "Split", "MiB", "Limit, s", "rondo, s", "Of limit", "Upstream, s",
             "Of limit", "Second start, MiB"]]
    rows += [load_row(model, turns, *load) for load in LOADS]
    runs.print_table(f"Loading the model `{model}` into llama.cpp's servers", rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="*", default=["smollm2"])
    parser.add_argument("--servers", nargs="*", type=int, default=[2, 3, 4])
    parser.add_argument("--turns", type=int, default=3)
    parser.add_argument("--load", nargs="*", default=["wide"], metavar="MODEL")
    options = parser.parse_args()
    require_root()
    if options.servers:
        tokens(options.models, options.servers, options.turns)
    for model in options.load:
        loading(model, options.turns)


if __name__ == "__main__":
    main()
