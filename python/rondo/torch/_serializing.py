"""Sends Python values between replicas, in a form that cannot make the receiver run code."""
import io
import json
import sys
from array import array
from collections import Counter, OrderedDict
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

import rondo

_SCALARS = (type(None), bool, int, float, complex, str)


def _is_numpy_number(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return (numpy is not None and isinstance(value, (numpy.generic, numpy.ndarray))
            and value.dtype.kind in "biufc")


def is_data(value: Any) -> bool:
    """Whether it holds only numbers, text, tensors and arrays, and no other objects."""
    if type(value) in (dict, OrderedDict, Counter):
        return all(map(is_data, value.items()))
    if type(value) in (list, tuple):
        return all(map(is_data, value))
    return type(value) in _SCALARS or isinstance(value, Tensor) or _is_numpy_number(value)


def _numpy_globals() -> list[Any]:
    """What rebuilds NumPy's numbers. A float would not do for them, since it rounds otherwise."""
    if (numpy := sys.modules.get("numpy")) is None:
        return []
    codes = "?" + numpy.typecodes["AllInteger"] + numpy.typecodes["AllFloat"]
    return [numpy.float64().__reduce__()[0], numpy.empty(0).__reduce__()[0], numpy.ndarray,
            numpy.dtype, *{type(numpy.dtype(code)) for code in codes}]


def _load(data: bytearray) -> Any:
    # Leaving the block would also take back what the program itself has allowed.
    allowed = torch.serialization.get_safe_globals()
    with torch.serialization.safe_globals([new for new in _numpy_globals() if new not in allowed]):
        return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)


def broadcast(comm: rondo.Communicator, value: object, root: int, *, wanted: bool = True) -> Any:
    """Returns the root's value, but None on the root and where it is not wanted."""
    file = io.BytesIO()
    if comm.rank == root:
        torch.save(value, file)
    length = array("q", [file.tell()])
    comm.broadcast(length, root=root)
    if comm.rank == root:
        comm.broadcast(file.getbuffer(), root=root)
        return None
    comm.broadcast(data := bytearray(length[0]), root=root)
    return _load(data) if wanted else None


def allgather_json(comm: rondo.Communicator, value: object) -> list[Any]:
    own = json.dumps(value).encode()
    lengths = array("q", [0] * comm.size)
    comm.allgather(array("q", [len(own)]), lengths)
    comm.allgather(own, texts := bytearray(sum(lengths)), counts=lengths.tolist())
    return [json.loads(texts[start:end]) for start, end in pairwise(accumulate(lengths, initial=0))]
