"""Decodes as an engine does: it replays a graph, prints the result, and never asks for an error.

Rank 1 is killed before its sixth step. The argument names the function that makes the allreduce.
"""
import os
import signal
import sys

import torch
import torch.distributed as dist

from ranks import GPU, RANK, SIZE, blank, captured, meet, replayed, say


def pytorch():
    dist.init_process_group("nccl", device_id=GPU)
    return dist.all_reduce


def gloo_group():
    dist.init_process_group("nccl")
    return dist.new_group(backend="gloo")


def sglang():
    from sglang.srt.distributed.device_communicators.pynccl import PyNcclCommunicator
    comm = PyNcclCommunicator(gloo_group(), GPU)
    comm.disabled = False
    return comm.all_reduce


def vllm(group=None):
    from vllm.distributed.device_communicators.pynccl import PyNcclCommunicator
    comm = PyNcclCommunicator(group or gloo_group(), GPU)
    return lambda tensor: comm.all_reduce(tensor, tensor)


def stateless_vllm():
    from vllm.distributed.utils import StatelessProcessGroup
    return vllm(StatelessProcessGroup.create(os.environ["MASTER_ADDR"],
                                             int(os.environ["MASTER_PORT"]), RANK, SIZE))


torch.cuda.set_device(GPU)
all_reduce, logits = globals()[sys.argv[1]](), blank(1)
graph = captured(lambda: all_reduce(logits))
for step in range(10):
    if step == 5:
        meet(sys.argv[1])
        if RANK == 1:
            signal.raise_signal(signal.SIGKILL)
    say(f"serves {replayed(graph, logits, logits, torch.tensor([[float(step)]])).item()}")
