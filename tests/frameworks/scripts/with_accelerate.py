"""A training loop of its own, with Accelerate."""
import torch
from accelerate import Accelerator
from safetensors.torch import load_file

import tiny

accelerator = Accelerator(cpu=True)
network = tiny.network()
model, optimizer, training, validation = accelerator.prepare(
    network, tiny.optimizer(network), tiny.loader(tiny.TRAINING, shuffle=True),
    tiny.loader(tiny.VALIDATION))

losses = []
for epoch in range(2):
    for batch in training:
        optimizer.zero_grad()
        loss = tiny.loss(model, batch)
        accelerator.backward(loss)
        optimizer.step()
        losses.append(accelerator.reduce(loss.detach(), "mean").item())

with torch.no_grad():
    gathered = [accelerator.gather_for_metrics((model(inputs), labels))
                for inputs, labels in validation]
outputs, labels = map(torch.cat, zip(*gathered))
results = {"loss": losses, "eval_loss": torch.nn.functional.cross_entropy(outputs, labels).item()}

accelerator.save_state("checkpoint")
accelerator.wait_for_everyone()
if accelerator.is_main_process:
    results["saved"] = tiny.loss_with(load_file("checkpoint/model.safetensors"))
tiny.report(**results, final=tiny.loss_with(network.state_dict()))
accelerator.end_training()
