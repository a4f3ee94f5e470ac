"""A training loop of its own, with Lightning's Fabric: MACHINES RANKS_ON_EACH."""
import sys

import torch
from lightning.fabric import Fabric

import tiny

fabric = Fabric(accelerator="cpu", strategy="ddp", num_nodes=int(sys.argv[1]),
                devices=int(sys.argv[2]))
fabric.launch()
fabric.seed_everything(0)
network = tiny.network()
model, optimizer = fabric.setup(network, tiny.optimizer(network))
training, validation = fabric.setup_dataloaders(tiny.loader(tiny.TRAINING, shuffle=True),
                                                tiny.loader(tiny.VALIDATION))

losses = []
for epoch in range(2):
    for batch in training:
        optimizer.zero_grad()
        loss = tiny.loss(model, batch)
        fabric.backward(loss)
        optimizer.step()
        losses.append(fabric.all_reduce(loss.detach(), reduce_op="mean").item())

with torch.no_grad():
    own = torch.stack([tiny.loss(model, batch) for batch in validation]).mean()
results = {"loss": losses, "eval_loss": fabric.all_gather(own).tolist()}

fabric.save("checkpoint.pt", {"model": model, "optimizer": optimizer})
if fabric.is_global_zero:
    results["saved"] = tiny.loss_with(torch.load("checkpoint.pt")["model"])
tiny.report(**results, final=tiny.loss_with(network.state_dict()))
