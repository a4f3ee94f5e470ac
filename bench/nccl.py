"""What the stand-in for NCCL adds to an allreduce, on an emulated driver whose copies are memcpy.

The times are the doctor's own, so an owner's report on real GPUs has the same three columns.
"""
import json
import statistics
import subprocess
from typing import Callable, Sequence

import runs
from lab import Lab, cables_of, output_of, require_root
from runs import BUILD, MIB, RONDO

DOCTOR = [RONDO, "doctor", "--nccl", "--json"]
DRIVER = {"LD_LIBRARY_PATH": str(BUILD / "lib/stand-in"), "STAND_IN_PROMPT": "1"}
SHORT, LONG = 8 << 10, 32 * MIB
WAYS = {"host_s": "rondo alone", "eager_s": "Eager", "replayed_s": "Replayed"}
RUNS = 3

Medians = dict[int, list[float]]  # by bytes, the seconds of each way


def medians(start: "Callable[[], Sequence[subprocess.Popen[str]]]") -> Medians:
    """Of the first report that each run prints."""
    rows = [row for _ in range(RUNS)
            for row in json.JSONDecoder().raw_decode(output_of(start()))[0]["nccl"]["allreduce"]]
    return {size: [statistics.median(row[way] for row in rows if row["bytes"] == size)
                   for way in WAYS] for size in (SHORT, LONG)}


def long_row(mbit: int, limit: float, times: Medians) -> list[str]:
    return [f"{mbit} Mbit/s", f"{limit * 1e3:.0f}",
            *(f"{seconds * 1e3:.0f} ({limit / seconds:.0%})" for seconds in times[LONG])]


def short_row(where: str, times: Medians) -> list[str]:
    alone, *through = times[SHORT]
    return [where, f"{alone * 1e6:.1f}",
            *(f"{seconds * 1e6:.1f} ({(seconds - alone) * 1e6:+.1f})" for seconds in through)]


def main() -> None:
    require_root()
    runs.build("rondo_cli", "stand-in-cuda")
    long_rows, short_rows = [], []
    for shape in ("ring:2", "ring:4"):
        times = medians(lambda: [runs.start_here([*DOCTOR, "-t", shape], DRIVER)])
        short_rows.append(short_row(f"{shape}, shared memory", times))
    for mbit in (250, 1000):
        burst_kib = mbit // 2  # 4 ms, or the limiter's own work would be the limit
        with Lab(cables_of(RONDO, "ring:4", mbit, burst_kib)) as lab:
            settings = {"RONDO_CLUSTER": str(lab.cluster_file()), **DRIVER}
            limit = runs.rondo_in_lab(lab, ("allreduce", LONG), 1, settings)["limit_s"]
            times = medians(lambda: lab.start_ranks(DOCTOR, settings))
        long_rows.append(long_row(mbit, limit, times))
        short_rows.append(short_row(f"ring:4, {mbit} Mbit/s", times))
    runs.print_table("Milliseconds for 32 MiB on ring:4, through the stand-in for NCCL",
                     [["Cables", "Limit", *WAYS.values()], *long_rows])
    runs.print_table("Microseconds for 8 KiB, and what the stand-in for NCCL adds",
                     [["Ranks", *WAYS.values()], *short_rows])


if __name__ == "__main__":
    main()
