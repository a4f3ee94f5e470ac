"""Data-parallel training through the death of a rank, which is started again and rejoins.

    rondo run -t ring:4 --restarts 1 -- python survive.py
"""
import hashlib
import os
import signal
import time

import torch
from torch import nn

import rondo
import rondo.torch

STEPS, FATAL_STEP = 200, 50

torch.manual_seed(0)
points = torch.rand(480, 2) * 2 - 1
is_inside = (points.norm(dim=1) < 0.8).long()
model = nn.Sequential(nn.Linear(2, 32), nn.BatchNorm1d(32), nn.Tanh(), nn.Linear(32, 2))
optimizer = torch.optim.Adam(model.parameters(), lr=0.02)

comm = rondo.init()
is_doomed = comm.rank == 0 and comm.last_recovery.epoch == 0
replicas = rondo.torch.Replicas(comm, model, optimizer)


def backward() -> None:
    own = slice(comm.rank, None, comm.size)
    torch.autograd.backward(nn.functional.cross_entropy(model(points[own]), is_inside[own]))


while replicas.steps < STEPS:
    if is_doomed and replicas.steps == FATAL_STEP:
        os.kill(os.getpid(), signal.SIGKILL)
    replicas.step(backward)
    if comm.size < int(os.environ["RONDO_SIZE"]):
        time.sleep(0.2)  # or this toy would be trained before the rank had imported PyTorch

state = [*model.state_dict().values(),
         *(value for kept in optimizer.state.values() for value in kept.values())]
bits = hashlib.sha256(repr([tensor.tolist() for tensor in state]).encode()).hexdigest()[:16]
loss = nn.functional.cross_entropy(model.eval()(points), is_inside).item()
print(f"rank {comm.rank} of {comm.size}: loss {loss:.4f}, bits {bits}\n", end="")
