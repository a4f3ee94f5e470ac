"""Hands a call's work to PyTorch, whose C++ may keep it for longer than any Python object does.

C++ that waits for a Python subclass of Work hangs once the Python object has gone. PyTorch has a
holder that keeps that object alive, but makes one only for what a Python subclass of ProcessGroup
returns. The holder passes on `wait` and `get_future`, and the other methods are passed on here.
"""
import threading
from datetime import timedelta
from typing import Any, Callable
from weakref import WeakKeyDictionary

import torch.distributed as dist
from torch import Tensor
from torch.futures import Future

import _rondo_torch_internals as internals

from ._work import Work

_works: WeakKeyDictionary[dist.Work, Work] = WeakKeyDictionary()  # by handle

# A thread's last handle, until its caller is known to have it. Between the kernel and that caller
# only C++ refers to it, and a handle that Python made anew would not be in the table.
_newest = threading.local()


class _Held(dist.Work):
    def __init__(self, work: Work) -> None:
        super().__init__()
        self._work = work

    @internals.untraced
    def wait(self, timeout: timedelta | None = None) -> bool:
        _newest.handle = None
        return self._work.wait(timeout)

    @internals.untraced
    def get_future(self) -> Future[list[Tensor]]:
        _newest.handle = None
        return self._work.get_future()


class _HolderFactory(dist.ProcessGroup):
    def send(self, *args: object) -> dist.Work:
        return _Held(_newest.__dict__.pop("work"))


class _Finished(dist.Work):
    def is_completed(self) -> bool:
        return True

    def wait(self, timeout: timedelta | None = None) -> bool:
        return True


_FACTORY = _HolderFactory(0, 1)  # type: ignore[call-arg]
FINISHED = _Finished()  # stands for any blocking call that has left nothing to do


def handle_of(work: Work) -> dist.Work:
    _newest.work = work
    handle = _newest.handle = dist.ProcessGroup.send(_FACTORY, [], 0, 0)
    _works[handle] = work
    return handle


def _passing_on(method: Callable[[Work], Any]) -> Callable[..., Any]:
    def wrapper(usual: Callable[[dist.Work], Any]) -> Callable[[dist.Work], Any]:
        @internals.untraced
        def call(handle: dist.Work) -> Any:
            work = _works.get(handle)
            return method(work) if work else usual(handle)
        return call
    return wrapper


def install() -> None:
    internals.SOURCE_RANK.wrap(_passing_on(Work.source_rank))
    for method in (Work.is_completed, Work.is_success, Work.exception, Work.result,
                   Work.source_rank, Work.synchronize):
        internals.wrap(dist.Work, method.__name__, _passing_on(method))
