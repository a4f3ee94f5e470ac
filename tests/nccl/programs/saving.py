"""A loop that saves its result after each step, until rank 1 raises. The argument is the file."""
import sys

import torch
import torch.distributed as dist

from ranks import GPU, RANK, gpu

torch.cuda.set_device(GPU)
dist.init_process_group("nccl")
for step in range(100):
    if RANK == 1 and step == 5:
        raise ValueError("a fault of the program's")
    tensor = gpu(torch.tensor([float(step)]))
    dist.all_reduce(tensor)
    value = tensor.cpu().item()
    if RANK == 0:
        with open(sys.argv[1], "w") as checkpoint:
            print(value, file=checkpoint)
