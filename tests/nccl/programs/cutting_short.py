"""Rank 0 replays a call that rank 1 never joins, and then does what the argument names."""
import sys
import time

import torch
import torch.distributed as dist

from ranks import GPU, RANK, blank, captured, fetch, meet, post, say


class SlowToFree:
    def __del__(self, sleep=time.sleep):
        sleep(3)  # which is longer than a failed stream is held back


torch.cuda.set_device(GPU)
dist.init_process_group("nccl", device_id=GPU)
tensor = blank(1)
graph = captured(lambda: dist.all_reduce(tensor))
meet("captured")
if RANK == 1 and sys.argv[1] == "exception":
    fetch("raising")
elif RANK == 1:
    time.sleep(1000)  # until the launcher ends it
else:
    graph.replay()
    if sys.argv[1] == "abort":
        dist.distributed_c10d._abort_process_group()
        say(f"reads {tensor.cpu()}")
    elif sys.argv[1] == "exit":
        sys.left_for_the_end = SlowToFree()
        sys.exit(3)
    else:
        try:
            post("raising")
            raise ValueError("the true cause")
        finally:
            dist.destroy_process_group()
