"""What encryption costs: an allreduce between two hosts on a LAN, and one core alone."""
import json
import subprocess

import runs
from bare_lab import BareLab, Lan
from lab import output_of, require_root
from runs import BUILD, MIB

LARGE = 128 * MIB
BURST_KIB = 512  # 4 ms at 1 Gbit/s; with less, the limiter's own work slows it


def seconds_of(lab: BareLab, size: int, iterations: int, scope: str) -> float:
    hosts = lab.folder / "lan-hosts"
    hosts.write_text("".join(f"{lab.lan_address(host)}\n" for host in range(lab.hosts)))
    settings = {"RONDO_HOSTFILE": hosts, "RONDO_SECRET": lab.folder.name, "RONDO_ENCRYPT": scope}
    report = json.loads(output_of([
        lab.start(host, runs.bench_command(("allreduce", size), iterations),
                  {"RONDO_RANK": host, **settings}) for host in range(lab.hosts)]))
    if ("encrypted" in report["links"][0]) != (scope == "shared"):
        raise RuntimeError(f"with RONDO_ENCRYPT={scope}, the link is {report['links'][0]}")
    return float(report["results"][0]["time_s"])


def plain_and_encrypted(mbit: int, size: int, iterations: int) -> list[float]:
    with BareLab([], Lan(mbit, burst_kib=BURST_KIB), hosts=2) as lab:
        return [seconds_of(lab, size, iterations, scope) for scope in ("none", "shared")]


def main() -> None:
    require_root()
    runs.build("bench-encryption")
    shaped, unshaped = (
        [8 * LARGE / seconds / 1e9 for seconds in plain_and_encrypted(mbit, LARGE, 5)]
        for mbit in (1000, 0))
    short = plain_and_encrypted(0, 8, 5000)
    alone = subprocess.check_output([BUILD / "bin/bench-encryption"], text=True).split()
    runs.print_table("The cost of encryption", [
        ["What", "Plain", "Encrypted"],
        ["Allreduce of 128 MiB at 1 Gbit/s, share of that", *(f"{rate:.1%}" for rate in shaped)],
        ["The same with no limit, Gbit/s each way", *(f"{rate:.1f}" for rate in unshaped)],
        ["Allreduce of 8 bytes, µs", *(f"{seconds * 1e6:.1f}" for seconds in short)],
        *([f"One core that only {verb}, Gbit/s", "", f"{8 * float(rate) / 1e9:.1f}"]
          for verb, rate in zip(("encrypts", "decrypts"), alone))])


if __name__ == "__main__":
    main()
