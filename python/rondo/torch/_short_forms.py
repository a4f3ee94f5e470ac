"""The short forms of a process group's methods, such as `group.broadcast(tensor, root=1)`.

PyTorch's bindings turn them into the long forms, which take lists and an options object. A group
that is written in Python replaces those bindings, and so has to do the same. Each function here has
the parameters of one short form, under PyTorch's names, and returns the arguments of the long form.
"""
import functools
from datetime import timedelta
from typing import Any, Callable, Sequence, TypeVar

from torch import Tensor
from torch._C import _distributed_c10d as c10d
from torch.distributed import ReduceOp

_Result = TypeVar("_Result")
Arguments = tuple[object, ...]
Tensors = Sequence[Tensor]
Timeout = timedelta | None

_NEVER_IN_A_LONG_FORM = (Tensor, ReduceOp, ReduceOp.RedOpType, int, timedelta)


def accepts(short_form: Callable[..., Arguments],
            marks: tuple[type, ...] = _NEVER_IN_A_LONG_FORM
            ) -> Callable[[Callable[..., _Result]], Callable[..., _Result]]:
    """Lets a method take a short form too, which an argument of one of these types marks.

    Only types can tell the forms apart, since a tensor has a length and items, just like a list.
    """
    @functools.cache
    def is_mark(kind: type) -> bool:
        return issubclass(kind, marks)

    def decorate(method: Callable[..., _Result]) -> Callable[..., _Result]:
        @functools.wraps(method)
        def either_form(group: object, /, *args: object, **kwargs: object) -> _Result:
            values = (*args, *kwargs.values()) if kwargs else args
            if "timeout" in kwargs or any(map(is_mark, map(type, values))):
                return method(group, *short_form(*args, **kwargs))
            return method(group, *args, **kwargs)
        return either_form
    return decorate


def _options(kind: type, **fields: object) -> object:
    options = kind()
    for name, value in fields.items():
        if value is not None:
            setattr(options, name, value)
    return options


def allreduce(tensor: Tensor | Tensors | None = None, op: Any = None, timeout: Timeout = None, *,
              tensors: Tensors | None = None) -> Arguments:
    given = tensors if tensor is None else tensor
    return ([given] if isinstance(given, Tensor) else given,
            _options(c10d.AllreduceOptions, reduceOp=op, timeout=timeout))


def reduce(tensor: Tensor, root: int, op: Any = None, timeout: Timeout = None) -> Arguments:
    return [tensor], _options(c10d.ReduceOptions, rootRank=root, reduceOp=op, timeout=timeout)


def reduce_scatter(output: Tensor, input: Tensors, op: Any = None,
                   timeout: Timeout = None) -> Arguments:
    return [output], [list(input)], _options(c10d.ReduceScatterOptions, reduceOp=op,
                                             timeout=timeout)


def broadcast(tensor: Tensor, root: int, timeout: Timeout = None) -> Arguments:
    return [tensor], _options(c10d.BroadcastOptions, rootRank=root, timeout=timeout)


def allgather(output_tensors: Tensors, input_tensor: Tensor, timeout: Timeout = None) -> Arguments:
    return [list(output_tensors)], [input_tensor], _options(c10d.AllgatherOptions, timeout=timeout)


def gather(output_tensors: Tensors, input_tensor: Tensor, root: int,
           timeout: Timeout = None) -> Arguments:
    return [list(output_tensors)], [input_tensor], _options(c10d.GatherOptions, rootRank=root,
                                                            timeout=timeout)


def scatter(output_tensor: Tensor, input_tensors: Tensors, root: int,
            timeout: Timeout = None) -> Arguments:
    return [output_tensor], [list(input_tensors)], _options(c10d.ScatterOptions, rootRank=root,
                                                            timeout=timeout)


def all_to_all_single(output: Tensor, input: Tensor, output_split_sizes: Sequence[int],
                      input_split_sizes: Sequence[int], timeout: Timeout = None) -> Arguments:
    return (output, input, output_split_sizes, input_split_sizes,
            _options(c10d.AllToAllOptions, timeout=timeout))


def barrier(timeout: Timeout = None) -> Arguments:
    return (_options(c10d.BarrierOptions, timeout=timeout),)
