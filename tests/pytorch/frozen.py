"""Rank 1 freezes, with its connections open. Only heartbeats can tell, so soon."""
import os
import signal

import torch
import torch.distributed as dist

dist.init_process_group("rondo")
dist.all_gather_object(pids := [None] * dist.get_world_size(), os.getpid())
if dist.get_rank() == 1:
    os.kill(os.getpid(), signal.SIGSTOP)
else:
    try:
        dist.all_reduce(torch.ones(1))
    except RuntimeError as error:
        print(dist.group.WORLD.communicator.links, error)
    os.kill(pids[1], signal.SIGCONT)
