"""Decodes as an engine does: it replays a graph, prints the result, and never asks for an error.

Rank 1 is killed before its sixth step. The argument names whose communicator makes the call.
"""
import signal
import sys
from importlib import import_module

import torch
import torch.distributed as dist

from ranks import GPU, RANK, blank, captured, meet, replayed, say

WRAPPERS = {"vllm": "vllm.distributed.device_communicators.pynccl",
            "sglang": "sglang.srt.distributed.device_communicators.pynccl"}


def all_reduce_of(client):
    if client == "pytorch":
        return dist.all_reduce
    comm = import_module(WRAPPERS[client]).PyNcclCommunicator(dist.new_group(backend="gloo"), GPU)
    comm.disabled = False
    return comm.all_reduce if client == "sglang" else lambda tensor: comm.all_reduce(tensor, tensor)


torch.cuda.set_device(GPU)
dist.init_process_group("nccl", device_id=GPU)
all_reduce, logits = all_reduce_of(sys.argv[1]), blank(1)
graph = captured(lambda: all_reduce(logits))
for step in range(10):
    if step == 5:
        meet(sys.argv[1])
        if RANK == 1:
            signal.raise_signal(signal.SIGKILL)
    say(f"serves {replayed(graph, logits, logits, torch.tensor([[float(step)]])).item()}")
