"""Which libraries RONDO_REPLACE asks rondo to stand in for."""
import ctypes
import os
from pathlib import Path

from .. import _core


def replaced() -> set[str]:
    setting = os.environ.get("RONDO_REPLACE", "")
    names = {name.strip() for name in setting.lower().split(",")} - {""}
    if names == {"none"}:
        return set()
    if not names <= {"gloo", "nccl"}:
        raise ValueError(f"RONDO_REPLACE must be gloo, nccl, gloo,nccl or none, not {setting!r}")
    return names


def require_nccl_front() -> None:
    """PyTorch is bound to its NCCL by now, so only the launcher can put another in its place."""
    if not _core.nccl_is_loaded():
        front = Path(__file__).parents[1] / "lib/rondo/libnccl.so.2"
        raise ValueError("RONDO_REPLACE names nccl, but rondo's library for that is not loaded; "
                         f"start the program with rondo launch, or with LD_PRELOAD={front}")


def has_nccl_built_in(library: str = "libtorch_cuda.so") -> bool:
    """A library that links NCCL's finds rondo's functions among those that it depends on."""
    try:
        return not hasattr(ctypes.CDLL(library, os.RTLD_NOLOAD), "rondo_nccl_attach")
    except OSError:
        return False
