"""A rank of bench/pytorch.py: BACKEND MEASUREMENT. Rank 0 prints seconds by name, as JSON."""
import gc
import json
import statistics
import sys
import time
from typing import Callable

import numpy
import torch
import torch.distributed as dist
from torch import nn

import rondo.torch


def median_time(step: Callable[[], object], calls: int, rounds: int) -> float:
    """A round starts from a barrier, and lasts as long as its slowest rank. Two are a warm-up."""
    times = torch.zeros(rounds + 2, dtype=torch.float64)
    for index in range(len(times)):
        dist.barrier()
        start = time.perf_counter()
        for _ in range(calls):
            step()
        times[index] = (time.perf_counter() - start) / calls
    dist.all_reduce(times, dist.ReduceOp.MAX)
    return float(statistics.median(times[2:].tolist()))


def ddp() -> dict[str, float]:
    model = nn.parallel.DistributedDataParallel(nn.Linear(1024, 1024, bias=False))
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-3)
    inputs = torch.randn(8, 1024)

    def step() -> None:
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()
    return {"step": median_time(step, 1, 3)}


def latency() -> dict[str, float]:
    data = torch.zeros(2048)

    def started() -> None:
        work = dist.all_reduce(data, async_op=True)
        assert work
        work.wait()
    return {"blocking": median_time(lambda: dist.all_reduce(data), 200, 9),
            "started": median_time(started, 200, 9)}


def overhead() -> dict[str, float]:
    """In a job of one, where the library has next to nothing to do."""
    comm: rondo.Communicator = getattr(dist.group.WORLD, "communicator")
    array, tensor = numpy.zeros(2048, numpy.float32), torch.zeros(2048)
    calls: dict[str, Callable[[], object]] = {
        "`comm.allreduce`, on a NumPy array": lambda: comm.allreduce(array),
        "`comm.allreduce`, on a tensor": lambda: comm.allreduce(tensor),
        "`comm.iallreduce` and `wait`, on a NumPy array": lambda: comm.iallreduce(array).wait(),
        "`dist.all_reduce`": lambda: dist.all_reduce(tensor)}
    return {name: median_time(call, 5000, 9) for name, call in calls.items()}


def main() -> None:
    backend, measurement = sys.argv[1:]
    torch.set_num_threads(1)
    if backend == "rondo":
        rondo.torch.init_process_group()
    else:
        dist.init_process_group(backend)
    times = {"ddp": ddp, "latency": latency, "overhead": overhead}[measurement]()
    if dist.get_rank() == 0:
        print(json.dumps(times))
    # A dead model can still hold the group. Gloo's threads must end before the interpreter does.
    gc.collect()
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
