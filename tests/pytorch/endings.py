"""On line:3, a rank ends as the first argument says, while the others do as the second says."""
import os
import sys
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist

import rondo.torch

ending, others = sys.argv[1:]
store = rondo.torch.init_process_group()
rank = dist.get_rank()
ends = dist.new_group([0, 2])
# They meet outside the job, so that its failure reaches no rank's earlier call.
arrivals = [Path(f"{ending}-{others}-{each}") for each in range(3)]
arrivals[rank].touch()
while not all(map(Path.exists, arrivals)):
    time.sleep(0.01)

if rank == (0 if others == "store" else 1):
    if ending == "destroy":
        dist.destroy_process_group()
    elif ending == "thread":
        threading.Thread(target=dist.recv, args=(torch.ones(1), 2, None, 9), daemon=True).start()
        time.sleep(0.1)
    elif ending == "finally":
        try:
            raise OSError("no disk")
        finally:
            dist.destroy_process_group()
    elif ending == "exception":
        raise OSError("no disk")
    sys.exit("no disk" if ending == "exit" else 0)

time.sleep(0.3)
try:
    if others == "barrier":
        dist.barrier()
    elif others == "recv":
        dist.recv(torch.ones(1), 1)
    elif others == "key":
        store.get("never set")
    elif others == "store":
        store.set(f"key {rank}", "value")
        store.get(f"key {3 - rank}")
    else:
        dist.all_reduce(torch.ones(1), group=ends)
    os.write(1, b"finished\n")
except RuntimeError as error:
    os.write(1, f"raised {error}\n".encode())
