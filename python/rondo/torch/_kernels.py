"""Takes the calls of rondo's groups out of PyTorch's dispatcher.

A group is PyTorch's own class. It turns each call, from Python or C++, into an operator that
tracers, fake tensors and the profiler see. The operator's usual kernel then calls the group's C++
back end for the tensors' device, and rondo, which does not link PyTorch, cannot be one. So a
placeholder takes that place in the group, and rondo adds a kernel just ahead of the usual one.
Where it finds a placeholder it calls rondo's back end, and elsewhere it passes the operator on.
"""
import functools
import threading
from typing import Any, Callable

import torch
import torch.distributed as dist

import _rondo_torch_internals as internals

from ._backend import Backend, Reduction
from ._handles import handle_of
from ._profiling import begin_event
from ._work import Work

CPU, CUDA = torch.device("cpu"), torch.device("cuda")

_KEY = internals.KEY.value
_DEVICES = {_KEY.CPU: CPU, _KEY.CUDA: CUDA, _KEY.SparseCPU: CPU, _KEY.SparseCUDA: CUDA}
_DEVICE_KEYS = internals.KEYS_AFTER.value(_KEY.BackendSelect)
_KINDS = {kind.value: kind for kind in dist.ReduceOp.RedOpType.__members__.values()}

_library = torch.library.Library("c10d", "IMPL")  # type: ignore[no-untyped-call]
_backends: dict[object, Backend] = {}  # by placeholder; C++ may call a group even after its end

# The arguments of the group's method that this thread is in, if that method reduces. An operator
# gets the kind of its reduction, but cannot read the factor of a PREMUL_SUM.
reducing = threading.local()


def new_placeholder(backend: Backend) -> object:
    comm = backend.communicator
    placeholder = internals.new_fake_backend(comm.rank, comm.size)
    _backends[placeholder] = backend
    return placeholder


def backend_for(group: dist.ProcessGroup, device: torch.device) -> Backend | None:
    try:
        return _backends.get(internals.GET_BACKEND.value(group, device))
    except RuntimeError:  # the group takes no tensors from that device
        return None


def _reduction(boxed: Any) -> Reduction:
    kind = _KINDS[boxed.op()]
    if kind != dist.ReduceOp.PREMUL_SUM:
        return Reduction(kind)
    for argument in getattr(reducing, "arguments", ()):
        if isinstance(given := getattr(argument, "reduceOp", argument), dist.ReduceOp):
            return Reduction(kind, float(given.__getstate__()[1]))  # type: ignore[index]
    raise ValueError("rondo cannot read the factor of a PREMUL_SUM in a traced graph or from C++")


def _kernel(operator: Any, method: Callable[..., Work], title: str,
            pass_on: Callable[..., Any]) -> Callable[..., Any]:
    """The tensors come before the group. The method takes what comes after it by name."""
    schema = internals.GET_SCHEMA.value(operator.name(), "")
    names = [argument.name for argument in schema.arguments]
    place = names.index("process_group")
    results = len(schema.returns)

    @internals.untraced
    def kernel(keys: Any, *args: Any) -> Any:
        device = _DEVICES.get((keys & _DEVICE_KEYS).highestPriorityTypeId())
        backend = device and backend_for(internals.UNBOX_GROUP.value(args[place]), device)
        if not backend:
            return pass_on(keys, *args)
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
    return kernel


def _to_the_device(operator: Any, keys: Any, *args: Any) -> Any:
    """Unlike a call of the usual kernel, this lets go of the GIL, which the store's server needs
    while NCCL connects."""
    return operator.redispatch(keys & _DEVICE_KEYS, *args)


def install() -> None:
    for name, (method, title) in internals.OPERATORS.items():
        if not hasattr(torch.ops.c10d, name):
            continue
        operator = getattr(torch.ops.c10d, name).default
        ways_on = {_KEY.BackendSelect: functools.partial(_to_the_device, operator)}
        # For a lazy view, such as a conjugate, the usual kernels would put the result in a copy.
        for key in (_KEY.Conjugate, _KEY.Negative):
            ways_on[key] = internals.GET_KERNEL.value(operator, key).call_boxed
        for key, pass_on in ways_on.items():
            kernel = _kernel(operator, getattr(Backend, method), title, pass_on)
            _library.impl(name, kernel, key.name, with_keyset=True)  # type: ignore[no-untyped-call]
