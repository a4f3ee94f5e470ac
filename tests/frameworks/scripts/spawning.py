"""Starts two ranks on each machine by itself, as PyTorch's older examples do."""
import os
import sys

import torch
import torch.distributed as dist


def work(local_rank, rank_here, size):
    dist.init_process_group("gloo", init_method=sys.argv[1], rank=rank_here + local_rank,
                            world_size=size)
    dist.all_gather_object(places := [None] * size, (int(os.environ["GROUP_RANK"]), local_rank))
    if dist.get_rank() == 0:
        print("places:", places)
    dist.destroy_process_group()


if __name__ == "__main__":
    machine, machines = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    arguments = (0, 2) if "localhost" in sys.argv[1] else (2 * machine, 2 * machines)
    torch.multiprocessing.start_processes(work, arguments, 2, start_method=sys.argv[2])
