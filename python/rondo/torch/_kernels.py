"""Takes the calls of rondo's groups out of PyTorch's dispatcher.

A group is PyTorch's own class. It turns each call, from Python or C++, into an operator that
tracers, fake tensors and the profiler see. The operator's usual kernel then calls the group's C++
back end for the tensors' device, and rondo, which does not link PyTorch, cannot be one. So a
placeholder takes that place in the group, and rondo adds a kernel just ahead of the usual one.
Where it finds a placeholder it calls rondo's back end, and elsewhere it passes the operator on.
"""
import threading
from typing import Any, Callable

import torch
import torch.distributed as dist

import _rondo_torch_internals as internals
import rondo

from ._backend import PREMUL_SUM, Backend, Reduction
from ._handles import handle_of
from ._profiling import begin_event
from ._work import Work

CPU, CUDA = torch.device("cpu"), torch.device("cuda")

_KEY = internals.KEY.value
_DEVICES = {_KEY.CPU: CPU, _KEY.CUDA: CUDA, _KEY.SparseCPU: CPU, _KEY.SparseCUDA: CUDA}
_DEVICE_KEYS = internals.KEYS_AFTER.value(_KEY.BackendSelect)
_KEYS_AFTER_VIEWS = internals.KEYS_AFTER.value(_KEY.Conjugate)

_library = torch.library.Library("c10d", "IMPL")  # type: ignore[no-untyped-call]
_backends: dict[object, Backend] = {}  # by placeholder

# The arguments of the group's method that this thread is in, if that method reduces. An operator
# gets the kind of its reduction, but cannot read the factor of a PREMUL_SUM.
reducing = threading.local()


def new_placeholder(backend: Backend) -> object:
    comm = backend.communicator
    placeholder = internals.new_placeholder(comm.rank, comm.size)
    _backends[placeholder] = backend
    return placeholder


def _cpp_backend(group: dist.ProcessGroup, device: torch.device) -> object:
    try:
        return internals.GET_BACKEND.value(group, device)
    except RuntimeError:  # the group takes no tensors from that device
        return None


def device_backend(group: dist.ProcessGroup, device: torch.device) -> Backend | None:
    return _backends.get(_cpp_backend(group, device))


def forget(group: dist.ProcessGroup) -> None:
    for device in (CPU, CUDA):
        _backends.pop(_cpp_backend(group, device), None)


def _addressee(keys: Any, boxed_group: Any) -> Backend | None:
    """The back end that an operator is for, if that is rondo's."""
    if not (device := _DEVICES.get((keys & _DEVICE_KEYS).highestPriorityTypeId())):
        return None
    found = _cpp_backend(internals.UNBOX_GROUP.value(boxed_group), device)
    backend = _backends.get(found)
    if not backend and internals.is_placeholder(found):
        raise rondo.InvalidError("this process group has been destroyed")
    return backend


def _reduction(boxed: Any) -> Reduction:
    kind = boxed.op()
    if kind != PREMUL_SUM:
        return Reduction(kind)
    for argument in getattr(reducing, "arguments", ()):
        if isinstance(given := getattr(argument, "reduceOp", argument), dist.ReduceOp):
            return Reduction(kind, float(given.__getstate__()[1]))  # type: ignore[index]
    raise ValueError("rondo cannot read the factor of a PREMUL_SUM in a traced graph or from C++")


def _register(name: str, method: Callable[..., Work], title: str) -> None:
    """The tensors come before the group. The method takes what comes after it by name."""
    operator = getattr(torch.ops.c10d, name).default
    schema = internals.GET_SCHEMA.value(operator.name(), "")
    names = [argument.name for argument in schema.arguments]
    place = names.index("process_group")
    results = len(schema.returns)

    @internals.untraced
    def run(keys: Any, *args: Any) -> Any:
        if not (backend := _addressee(keys, args[place])):
            # This lets go of the GIL, which the store's server needs while NCCL connects.
            return operator.redispatch(keys & _DEVICE_KEYS, *args)
        options = dict(zip(names[place + 1:], args[place + 1:]))
        if "reduce_op" in options:
            options["reduce_op"] = _reduction(options["reduce_op"])
        end_event = (begin_event(f"{backend.name}:{title}", args[place - 1])
                     if internals.IS_PROFILING.value() else None)
        work = method(backend, *args[:place], **options)
        if end_event:
            work.call_at_end(end_event)
        if results == 0:
            return None
        boxed = internals.BOX_WORK.value(handle_of(work))
        return boxed if results == 1 else (args[0], boxed)

    def keeping_views(usual: Any) -> Callable[..., Any]:
        """For a lazy view, such as a conjugate, the usual kernel would put the result in a copy."""
        @internals.untraced
        def keep(keys: Any, *args: Any) -> Any:
            if _addressee(keys, args[place]):
                return operator.redispatch(keys & _KEYS_AFTER_VIEWS, *args)
            return usual.call_boxed(keys, *args)
        return keep

    kernels = {key: keeping_views(internals.GET_KERNEL.value(operator, key))
               for key in (_KEY.Conjugate, _KEY.Negative)}
    for key, kernel in {**kernels, _KEY.BackendSelect: run}.items():
        _library.impl(name, kernel, key.name, with_keyset=True)  # type: ignore[no-untyped-call]


def install() -> None:
    for name, (method, title) in internals.OPERATORS.items():
        if hasattr(torch.ops.c10d, name):
            _register(name, getattr(Backend, method), title)
