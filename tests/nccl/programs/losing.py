"""Rank 1 gets the named signal inside a captured call. The others print the error that follows.

The last rank holds back until then, so the graph's first call cannot have ended, and rank 1 cannot
have had a part in the second.
"""
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

import torch
import torch.distributed as dist

from ranks import (GPU, LAST, RANK, SIZE, await_that, blank, captured, draw, fetch, gpu, meet, post,
                   replayed, same, say)

VICTIM = 1


def has_stopped(process):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{process}/stat").read_text().split()[2] in "TZX"
    return True


torch.cuda.set_device(GPU)
dist.init_process_group("nccl", device_id=GPU)
inputs, tensor = draw(3, 1000), blank(1000)
graph = captured(lambda: [dist.all_reduce(tensor) for _ in range(2)])
same(replayed(graph, tensor, tensor, inputs[RANK]), inputs.sum(0) * SIZE)
post(f"ready-{RANK}", str(os.getpid()).encode())
processes = [int(fetch(f"ready-{rank}")) for rank in range(SIZE)]

if RANK == LAST:
    await_that(lambda: has_stopped(processes[VICTIM]))
graph.replay()
meet("replaying", range(LAST))
if RANK == VICTIM:
    signal.raise_signal(signal.Signals[sys.argv[1]])

assert tensor.cpu().isnan().all(), tensor.cpu()
assert replayed(graph, tensor, tensor, inputs[RANK]).isnan().all()
try:
    dist.all_reduce(gpu(inputs[RANK]))
except dist.DistBackendError as error:
    say(" ".join(["got", *str(error).split()]))

meet("done", set(range(SIZE)) - {VICTIM})
if RANK == LAST and sys.argv[1] == "SIGSTOP":
    os.kill(processes[VICTIM], signal.SIGKILL)
dist.distributed_c10d._abort_process_group()
