"""The methods of PyTorch's ProcessGroup that reach a back end without the dispatcher.

They would reach only the placeholder, so they are wrapped on the class. A subclass will not do:
PyTorch treats one as a group without back ends, and then stops batching NCCL's messages.
"""
import functools
import sys
import threading
import traceback
from contextlib import contextmanager
from datetime import timedelta
from typing import Any, Callable, Iterator

import torch
import torch.distributed as dist

import _rondo_torch_internals as internals
import rondo

from .. import _core
from ._backend import PREMUL_SUM, Backend, Reduction
from ._handles import FINISHED, handle_of
from ._kernels import CPU, CUDA, device_backend, forget, reducing
from ._staging import is_usable_in_place
from ._starting import end_default_group

Method = Callable[..., Any]

_KEY, _KEY_SET = internals.KEY.value, internals.KEY_SET.value
_UNUSUAL_KEYS = ~(_KEY_SET(_KEY.BackendSelect) | _KEY_SET(_KEY.ADInplaceOrView)).raw_repr()
_MILLISECOND = timedelta(milliseconds=1)


def group_backend(group: dist.ProcessGroup) -> Backend | None:
    """One back end serves all of rondo's devices in a group."""
    return device_backend(group, CPU) or device_backend(group, CUDA)


def _showing_arguments(usual: Method) -> Method:
    @internals.untraced
    def reduce(*args: Any, **kwargs: Any) -> Any:
        reducing.arguments = (*args, *kwargs.values())
        try:
            return usual(*args, **kwargs)
        finally:
            reducing.arguments = ()
    return reduce


def _with_fast_path(usual: Method) -> Method:
    """Inference makes a short allreduce a hundred times a token, and the dispatcher would double
    its time. So a plain one skips the dispatcher while no tracer, mode or profiler watches it."""
    included_keys, is_profiling = internals.INCLUDED_KEYS.value, internals.IS_PROFILING.value

    @internals.untraced
    def allreduce(group: dist.ProcessGroup, *args: Any, **kwargs: Any) -> Any:
        match args:
            case [[tensor], options] if (
                    type(options) is dist.AllreduceOptions and is_usable_in_place(tensor)
                    and not (included_keys().raw_repr() & _UNUSUAL_KEYS or is_profiling())
                    and (backend := device_backend(group, CPU))):
                kind = options.reduceOp.op.value  # type: ignore[attr-defined]
                if not options.asyncOp and backend.try_allreduce(tensor, kind):
                    return FINISHED
                if kind != PREMUL_SUM and not internals.ARE_WORKS_RECORDED.value():
                    return handle_of(backend.allreduce(
                        [tensor], reduce_op=Reduction(kind), sparse_indices=None,
                        async_op=options.asyncOp, timeout=options.timeout // _MILLISECOND))
        return usual(group, *args, **kwargs)
    return allreduce


@contextmanager
def _showing_a_delayed_exception() -> Iterator[None]:
    """`finally: destroy_process_group()` waits for NCCL's calls. If one of those fails, the process
    ends there, and Python never reports the exception that led to it."""
    error = sys.exc_info()[1]
    timer = threading.Timer(0.5, traceback.print_exception, sys.exc_info())
    if isinstance(error, Exception) and _core.nccl_is_loaded():
        timer.start()
    try:
        yield
    finally:
        timer.cancel()


def _ending(own: Callable[[Backend], None]) -> Callable[[Method], Method]:
    def wrapper(usual: Method) -> Method:
        def end(group: dist.ProcessGroup) -> None:
            with _showing_a_delayed_exception():
                usual(group)
            if backend := group_backend(group):
                own(backend)
                forget(group)
            if group is dist.group.WORLD:
                end_default_group()
        return end
    return wrapper


def _setting_timeout(usual: Method) -> Method:
    """The placeholder would refuse, or warn."""
    def set_timeout(group: dist.ProcessGroup, timeout: timedelta) -> None:
        if not (backend := group_backend(group)):
            usual(group, timeout)
            return
        backend.set_timeout(timeout)
        for device in internals.devices_of(group):
            if not device_backend(group, device):
                internals.GET_BACKEND.value(group, device).set_timeout(timeout)
    return set_timeout


def _for_its_devices(own: Callable[[dist.ProcessGroup, Backend], Any]
                     ) -> Callable[[Method], Method]:
    """For a method that concerns one device's back end."""
    def wrapper(usual: Method) -> Method:
        @internals.untraced
        def call(group: dist.ProcessGroup, device: torch.device) -> Any:
            backend = device_backend(group, device)
            return own(group, backend) if backend else usual(group, device)
        return call
    return wrapper


def _as_default(own: Callable[[Backend], Any]) -> Callable[[Method], Method]:
    """For a method that concerns a group's default back end, which is a GPU's if it has one."""
    def wrapper(usual: Method) -> Method:
        def call(group: dist.ProcessGroup) -> Any:
            backend = group_backend(group)
            is_default = backend and all(device_backend(group, device)
                                         for device in internals.devices_of(group))
            return own(backend) if backend and is_default else usual(group)
        return call
    return wrapper


def _communicator(group: dist.ProcessGroup) -> rondo.Communicator:
    if not (backend := group_backend(group)):
        raise AttributeError("only a group that runs on rondo has a communicator")
    return backend.communicator


@functools.cache
def install_endings() -> None:
    internals.wrap(dist.ProcessGroup, "shutdown", _ending(Backend.shutdown))
    internals.wrap(dist.ProcessGroup, "abort", _ending(Backend.abort))


def install() -> None:
    install_endings()
    wrap = functools.partial(internals.wrap, dist.ProcessGroup)
    for name in [name for name in vars(dist.ProcessGroup) if "reduce" in name]:
        wrap(name, _showing_arguments)
    wrap("allreduce", _with_fast_path)
    wrap("set_timeout", _setting_timeout)
    naming = _as_default(lambda backend: backend.name)
    wrap("name", naming)
    internals.GET_BACKEND_NAME.wrap(naming)
    internals.GET_SEQUENCE_NUMBER.wrap(_as_default(lambda backend: backend.collectives_started))
    for needless in (internals.SET_SEQUENCE_NUMBER, internals.ENABLE_TIMING):
        needless.wrap(_as_default(lambda backend: None))
    internals.START_COALESCING.wrap(_for_its_devices(lambda _, backend: backend.start_batch()))
    internals.END_COALESCING.wrap(
        _for_its_devices(lambda _, backend: handle_of(backend.end_batch())))
    viewing = _for_its_devices(
        lambda group, backend: internals.BackendView(group, backend.name, backend.timeout))
    internals.GET_BACKEND.wrap(viewing)
    if hasattr(dist.ProcessGroup, "get_backend"):  # its public name, since 2.14
        wrap("get_backend", viewing)
    setattr(dist.ProcessGroup, "communicator", property(_communicator))
