"""Brings tensors into the form that rondo moves, one run of ordinary memory, and back.

A contiguous tensor on the CPU is used where it lies. Anything else goes through a buffer: a list of
tensors, a strided one, or one on a GPU. For a GPU that buffer is pinned, and both copies run on the
stream that was current at the call. So the first follows the kernels that made the input, and
whoever waits for the call makes their own stream wait for the second.
"""
from typing import Sequence

import torch
from torch import Tensor

from .._tensors import is_plain

_ORDINARY = (Tensor, torch.nn.Parameter)  # another subclass may have no memory of its own


def is_usable_in_place(tensor: Tensor) -> bool:
    return type(tensor) in _ORDINARY and is_plain(tensor)


def are_usable_in_place(tensors: Sequence[Tensor]) -> bool:
    return len(tensors) == 1 and is_usable_in_place(tensors[0])


def _pieces(buffer: Tensor, tensors: Sequence[Tensor]) -> list[tuple[Tensor, Tensor]]:
    runs = torch.split(buffer, [tensor.numel() for tensor in tensors])
    return [(tensor, run.view(tensor.shape)) for tensor, run in zip(tensors, runs)]


def _allocate(tensors: Sequence[Tensor]) -> Tensor:
    types = {tensor.dtype for tensor in tensors}
    if len(types) != 1:
        raise TypeError(f"a list of tensors must have one type, not {sorted(map(str, types))}")
    if any(tensor.layout is not torch.strided for tensor in tensors):
        raise TypeError("only all_reduce takes sparse tensors")
    return torch.empty(sum(tensor.numel() for tensor in tensors), dtype=types.pop(), device="cpu",
                       pin_memory=not all(tensor.is_cpu for tensor in tensors))


class Staging:
    """The copies of one call."""

    def __init__(self) -> None:
        self.streams: dict[torch.device, torch.Stream] = {}
        self.events: dict[tuple[torch.device, torch.Stream], torch.Event] = {}  # of the delivery
        self.outputs_in_place: list[Tensor] = []
        self.staged_outputs: list[Tensor] = []
        self._deliveries: list[tuple[Tensor, Tensor]] = []

    def stage(self, tensors: Sequence[Tensor], *, reads: bool = False,
              writes: bool = False) -> Tensor:
        """The tensors end to end, with their values if the call `reads` them."""
        if are_usable_in_place(tensors):
            if writes:
                self.outputs_in_place += tensors
            return tensors[0]
        buffer = _allocate(tensors)
        pieces = _pieces(buffer, tensors)
        for device in {tensor.device for tensor in tensors if not tensor.is_cpu}:
            self.streams[device] = torch.accelerator.current_stream(device)
        if reads:
            for tensor, piece in pieces:
                piece.copy_(tensor.detach(), non_blocking=True)
            for stream in self.streams.values():
                stream.synchronize()
        if writes:
            self._deliveries += pieces
            self.staged_outputs += tensors
        return buffer

    def deliver(self) -> None:
        """Copies the results to their tensors, from any thread."""
        if not self._deliveries:
            return
        # Like other back ends, this writes unseen by autograd, even to an inference tensor.
        with torch.inference_mode():
            for tensor, piece in self._deliveries:
                if tensor.is_cpu:
                    tensor.data.copy_(piece)
                    continue
                with self.streams[tensor.device]:
                    tensor.data.copy_(piece, non_blocking=True)
        self._deliveries = []
        self.events = {(device, stream): stream.record_event()
                       for device, stream in self.streams.items()}
