"""Each launched rank starts two workers, as vLLM does. They use its wrapper and PyTorch's NCCL."""
import os

import torch
import torch.distributed as dist

WORKERS = 2


def work(local_rank, machine, machines):
    os.environ.update(RANK=str(machine * WORKERS + local_rank), WORLD_SIZE=str(machines * WORKERS))
    from vllm.distributed.device_communicators.pynccl import PyNcclCommunicator

    from ranks import GPU, RANK, SIZE, draw, gpu, same, say

    torch.cuda.set_device(GPU)
    dist.init_process_group("nccl", rank=RANK, world_size=SIZE)
    comm, inputs = PyNcclCommunicator(dist.new_group(backend="gloo"), GPU), draw(1000)
    summed = comm.all_reduce(gpu(inputs[RANK]))
    dist.all_reduce(summed)
    same(summed, inputs.sum(0) * SIZE)
    comm.destroy()
    dist.destroy_process_group()
    say("passed")


if __name__ == "__main__":
    torch.multiprocessing.spawn(work, (int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])),
                                WORKERS)
