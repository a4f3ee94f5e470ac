"""A short job of PyTorch's on NCCL: among all ranks, between ranks 0 and 2, and replayed."""
import torch
import torch.distributed as dist

from ranks import GPU, RANK, SIZE, blank, captured, draw, gpu, replayed, same, say

torch.cuda.set_device(GPU)
dist.init_process_group("nccl")

inputs, exchanged = draw(SIZE, 100_000), blank(SIZE, 100_000)
dist.all_to_all_single(exchanged, gpu(inputs[RANK]))
same(exchanged, inputs[:, RANK])

pair, tensor = dist.new_group([0, 2]), gpu(inputs[RANK])
if RANK in (0, 2):
    dist.all_reduce(tensor, group=pair)
    same(tensor, inputs[0] + inputs[2])

inputs, tensor = draw(20, 1000), blank(1000)
same(replayed(captured(lambda: dist.all_reduce(tensor)), tensor, tensor, inputs[RANK]),
     inputs.sum(0))
dist.destroy_process_group()
say("passed")
