"""Trains with DeepSpeed's ZeRO, and goes back to a checkpoint: STAGE."""
import sys

import deepspeed
import torch
from torch.utils.data import DistributedSampler

import tiny

network = tiny.network()
engine, *_ = deepspeed.initialize(model=network, optimizer=tiny.optimizer(network), config={
    "train_micro_batch_size_per_gpu": 8,
    "zero_optimization": {"stage": int(sys.argv[1]), "reduce_bucket_size": 500_000,
                          "allgather_bucket_size": 500_000},
    "zero_allow_untested_optimizer": True,
    "checkpoint": {"use_node_local_storage": True}})


def train_for_an_epoch():
    losses = []
    for batch in tiny.loader(tiny.TRAINING, sampler=DistributedSampler(tiny.TRAINING)):
        loss = tiny.loss(engine, batch)
        engine.backward(loss)
        engine.step()
        losses.append(loss.item())
    return losses


@torch.no_grad()
def loss_on(data):
    return tiny.loss(engine, data.tensors).item()


losses = train_for_an_epoch()
engine.save_checkpoint("checkpoint")
losses += train_for_an_epoch()
results = {"loss": losses, "eval_loss": loss_on(tiny.VALIDATION), "final": loss_on(tiny.TRAINING)}
engine.load_checkpoint("checkpoint")
tiny.report(**results, saved=loss_on(tiny.TRAINING))
deepspeed.comm.destroy_process_group()
