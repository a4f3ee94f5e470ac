"""Data-parallel training that outlasts the death of a rank, and takes it back, with no checkpoint.

A step's one collective averages the gradients, and only then does the optimiser move. So whatever
fails, each rank holds the state of some whole step. After any change of members, the ranks compare
their steps, and those that are behind get the state of one that is furthest on.
"""
import io
from array import array
from typing import Callable

import torch
from torch import Tensor, nn

import rondo

from ._staging import Staging

_NO_STATE = -1


class Replicas:
    """Keeps a model and its optimiser the same on all ranks of a job, down to the last bit.

    All ranks make it together, and so does one that has just rejoined. It stands in for
    DistributedDataParallel, and needs no process group.
    """

    def __init__(self, comm: rondo.Communicator, model: nn.Module,
                 optimizer: torch.optim.Optimizer) -> None:
        self.comm = comm
        self.model = model
        self.optimizer = optimizer
        self.steps = _NO_STATE if comm.last_recovery.old_rank < 0 else 0
        self._survive(self._share_state)

    def step(self, backward: Callable[[], object]) -> None:
        """Takes one step, and then lets in any rank that is waiting.

        `backward` computes this rank's gradients, for its share of batch number `steps` by
        `comm.rank` and `comm.size`. It is called again if a rank dies.
        """
        goal = self.steps + 1
        while self.steps < goal:
            self._survive(lambda: self._train(backward))

    def grow(self) -> None:
        """Lets in any rank that is waiting, without taking a step."""
        self._survive(self._grow)

    def _survive(self, action: Callable[[], None]) -> None:
        """After a failure, all ranks have one state again, but the action may not be done."""
        while True:
            try:
                return action()
            except rondo.PeerFailedError:
                self.comm.recover()
                action = self._share_state

    def _train(self, backward: Callable[[], object]) -> None:
        buffers = [buffer.clone() for buffer in self.model.buffers()]
        self.optimizer.zero_grad()
        backward()
        try:
            self._average()
        except rondo.PeerFailedError:
            for buffer, before in zip(self.model.buffers(), buffers):
                buffer.copy_(before)
            raise
        self.optimizer.step()
        self.steps += 1
        self._grow()

    def _average(self) -> None:
        """The gradients, and running statistics such as a batch norm's."""
        by_type: dict[torch.dtype, list[Tensor]] = {}
        for parameter in self.model.parameters():
            if parameter.requires_grad and parameter.grad is None:
                parameter.grad = torch.zeros_like(parameter)
            if parameter.grad is not None:
                by_type.setdefault(parameter.dtype, []).append(parameter.grad)
        for module in self.model.modules():
            if getattr(module, "track_running_stats", False):
                for buffer in filter(Tensor.is_floating_point, module.buffers(recurse=False)):
                    by_type.setdefault(buffer.dtype, []).append(buffer)
        staging = Staging()
        for tensors in by_type.values():
            self.comm.allreduce(staging.stage(tensors, reads=True, writes=True), op="average")
        staging.deliver()
        staging.hold_back_current_streams()

    def _grow(self) -> None:
        if self.comm.grow().joined:
            self._share_state()

    def _share_state(self) -> None:
        steps = array("q", [0] * self.comm.size)
        self.comm.allgather(array("q", [self.steps]), steps)
        if max(steps) == _NO_STATE:
            raise rondo.ExcludedError("no rank that is left has the model")
        if min(steps) == max(steps) > 0:  # before the first, their models may differ
            return
        root = steps.index(max(steps))
        state = self._broadcast(self._save() if self.comm.rank == root else bytearray(), root)
        if self.comm.rank != root:
            model, optimizer = torch.load(io.BytesIO(state), map_location="cpu", weights_only=True)
            self.model.load_state_dict(model)
            self.optimizer.load_state_dict(optimizer)
        self.steps = max(steps)

    def _save(self) -> bytearray:
        file = io.BytesIO()
        torch.save((self.model.state_dict(), self.optimizer.state_dict()), file)
        return bytearray(file.getbuffer())

    def _broadcast(self, data: bytearray, root: int) -> bytearray:
        length = array("q", [len(data)])
        self.comm.broadcast(length, root=root)
        data = data or bytearray(length[0])
        self.comm.broadcast(data, root=root)
        return data
