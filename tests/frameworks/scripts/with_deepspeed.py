"""Trains, evaluates and saves a model with DeepSpeed's ZeRO: STAGE."""
import sys
from pathlib import Path

import deepspeed
import torch
from torch.utils.data import DistributedSampler

import tiny

stage = int(sys.argv[1])
network = tiny.network()
engine, *_ = deepspeed.initialize(model=network, optimizer=tiny.optimizer(network), config={
    "train_micro_batch_size_per_gpu": 8,
    "zero_optimization": {"stage": stage, "reduce_bucket_size": 500_000,
                          "allgather_bucket_size": 500_000},
    "zero_allow_untested_optimizer": True,
    "checkpoint": {"use_node_local_storage": True}})


def saved_shard(epoch):
    """This rank's part of the weights. `load_checkpoint` would want all parts on this machine."""
    [path] = Path("checkpoint", str(epoch)).glob(f"zero_pp_rank_{engine.global_rank}_*_optim_*")
    state = torch.load(path, weights_only=False)["optimizer_state_dict"]
    return state["fp32_flat_groups" if stage == 3 else "single_partition_of_fp32_groups"][0]


@torch.no_grad()
def loss_on(data):
    return tiny.loss(engine, data.tensors).item()


losses = []
for epoch in range(2):
    for batch in tiny.loader(tiny.TRAINING, sampler=DistributedSampler(tiny.TRAINING)):
        loss = tiny.loss(engine, batch)
        engine.backward(loss)
        engine.step()
        losses.append(loss.item())
    engine.save_checkpoint("checkpoint", tag=epoch)

tiny.report(loss=losses, eval_loss=loss_on(tiny.VALIDATION), final=loss_on(tiny.TRAINING),
            saved_change=torch.dist(saved_shard(0), saved_shard(1)).item())
deepspeed.comm.destroy_process_group()
