"""Which tensors may share memory. All devices have one address space, so addresses alone tell."""
from bisect import bisect_left, bisect_right
from operator import itemgetter
from typing import Generic, Sequence, TypeVar

import torch
from torch import Tensor

_Owner = TypeVar("_Owner")
Span = tuple[int, int]  # the address of a tensor's first byte, and the one past its last

_START, _END = itemgetter(0), itemgetter(1)


def _span(tensor: Tensor) -> Span:
    start = tensor.data_ptr()
    if tensor.is_contiguous():
        return start, start + tensor.nbytes
    last = sum((length - 1) * stride for length, stride in zip(tensor.shape, tensor.stride()))
    return start, start + (last + 1) * tensor.element_size()


def spans_of(tensors: Sequence[Tensor]) -> list[Span]:
    """Leaves out tensors that have no memory of their own."""
    return [_span(tensor) for tensor in tensors
            if tensor.layout is torch.strided and tensor.numel() and tensor.data_ptr()]


class SpanMap(Generic[_Owner]):
    """Spans that do not overlap, in order. A new one takes over all of those that it overlaps."""

    def __init__(self) -> None:
        self._entries: list[tuple[int, int, _Owner]] = []

    def _overlapping(self, span: Span) -> slice:
        return slice(bisect_right(self._entries, span[0], key=_END),
                     bisect_left(self._entries, span[1], key=_START))

    def add(self, spans: Sequence[Span], owner: _Owner) -> None:
        for start, end in spans:
            place = self._overlapping((start, end))
            if old := self._entries[place]:
                start, end = min(start, old[0][0]), max(end, old[-1][1])
            self._entries[place] = [(start, end, owner)]

    def remove(self, spans: Sequence[Span], owner: _Owner) -> None:
        for place in map(self._overlapping, spans):
            self._entries[place] = [each for each in self._entries[place] if each[2] is not owner]

    def owners(self, tensors: Sequence[Tensor]) -> list[_Owner]:
        if not self._entries:
            return []
        return [owner for span in spans_of(tensors)
                for _, _, owner in self._entries[self._overlapping(span)]]
