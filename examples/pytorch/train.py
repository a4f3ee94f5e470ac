"""Data-parallel training, written for Gloo. rondo's launchers put rondo in Gloo's place.

    rondo run -t ring:4 -- python train.py
    rondo launch -n 4 -- python train.py
    RONDO_REPLACE=gloo torchrun --nproc-per-node 4 train.py
"""
import torch
import torch.distributed as dist
from torch import nn

dist.init_process_group("gloo")

torch.manual_seed(0)
points = torch.rand(480, 2) * 2 - 1
is_inside = (points.norm(dim=1) < 0.8).long()
own = slice(dist.get_rank(), None, dist.get_world_size())

network = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 2))
model = nn.parallel.DistributedDataParallel(network)
optimizer = torch.optim.Adam(model.parameters(), lr=0.05)
for step in range(100):
    optimizer.zero_grad()
    loss = nn.functional.cross_entropy(model(points[own]), is_inside[own])
    torch.autograd.backward(loss)
    optimizer.step()

loss = loss.detach()
dist.all_reduce(loss, dist.ReduceOp.AVG)
if dist.get_rank() == 0:
    print(f"loss {loss.item():.4f}")
dist.destroy_process_group()
