"""One rank reaches its end long before the others, with no destroy_process_group."""
import sys
import time

import torch
import torch.distributed as dist

from ranks import GPU, RANK, draw, gpu, same, say

torch.cuda.set_device(GPU)
dist.init_process_group("nccl")
if sys.argv[1] == "before_any_call" and RANK == 1:
    sys.exit()
dist.barrier()
inputs = draw(1 << 20)
tensor = gpu(inputs[RANK])
if RANK != 0:
    time.sleep(12)  # which is longer than an exit waits for a receive
dist.all_reduce(tensor, async_op=RANK == 0)
if RANK != 0:
    same(tensor, inputs.sum(0))
say("passed")
