"""When PyTorch's ranks meet over the cables, and not at a TCPStore, which needs routes."""
import os
import sys
from datetime import timedelta
from urllib.parse import parse_qsl, urlparse

import torch.distributed as dist

from .._job import Option
from ._meeting import is_loopback
from ._replacing import replaced
from ._starting import open_store
from ._store import Store


def _number(name: str, default: int = 0) -> int:
    return int(os.environ.get(name) or default)


def _is_launched() -> bool:
    """By `rondo launch` or `rondo run`, and not by a torchrun inside those."""
    job = os.environ.get("RONDO_JOB")
    return bool(job) and job == os.environ.get("TORCHELASTIC_RUN_ID")


def _place_of_child(rank: int, size: int) -> dict[str, Option]:
    """Where each launched rank has started the same number of ranks, as by `mp.spawn`."""
    each = size // _number("RONDO_SIZE")
    return {"rank": _number("RONDO_RANK") * each + rank % each, "ranks": size,
            "local_rank": _number("RONDO_LOCAL_RANK") * each + rank % each,
            "local_ranks": _number("RONDO_LOCAL_SIZE", 1) * each}


def _launched_place(is_env: bool, host: str, rank: int, size: int) -> dict[str, Option] | None:
    """The options of a job for this world, if the world is made of all the launched ranks."""
    launched = _number("RONDO_SIZE", 1)
    if not is_env and dist.is_initialized():
        return None  # a second world, which usually has members from elsewhere
    if size == launched:
        # On one machine PyTorch's store works, and it outlives even a rank's death.
        is_local = is_env and host == "127.0.0.1" and size == _number("LOCAL_WORLD_SIZE")
        return None if is_local else {}
    if size > launched and size % launched == 0 and not is_loopback(host):
        return _place_of_child(rank, size)
    return None


def _is_apart_from_the_launch(size: int) -> bool:
    """A torchrun that the ranks have started may well join them all in one world."""
    if _number("RONDO_SIZE") < 2 or not replaced():
        return False
    if _is_launched():
        return size != _number("RONDO_SIZE") and not dist.is_initialized()
    return "RONDO_RANK" in os.environ and size == _number("LOCAL_WORLD_SIZE")


def meet_over_cables(url: str, timeout: timedelta | None) -> tuple[Store, int, int] | None:
    """For env:// and tcp://. The store, the rank and the size; or None, to leave it to PyTorch."""
    parts = urlparse(url)
    query = dict(parse_qsl(parts.query))
    is_env = parts.scheme == "env"
    host = (os.environ.get("MASTER_ADDR") if is_env else parts.hostname) or ""
    rank = int(query.get("rank") or _number("RANK"))
    size = int(query.get("world_size") or _number("WORLD_SIZE"))
    place = _launched_place(is_env, host, rank, size) if _is_launched() else None
    if place is not None:
        return open_store(rank, timeout, place)
    if rank == 0 and _is_apart_from_the_launch(size):
        print(f"rondo: this world of {size} is not made of the {_number('RONDO_SIZE')} launched "
              f"ranks, so it works apart from them, and needs routes to {host}. To train one "
              "model, start every rank with rondo launch and --per-host, and spawn none.",
              file=sys.stderr, flush=True)
    if is_env and not host and os.environ.get("RONDO_CLUSTER"):
        return open_store(None, timeout, {})
    return None


def init_process_group(*, timeout: timedelta | None = None, **options: Option) -> Store:
    """Starts torch.distributed from rondo's own settings, with no TCPStore and so with no routes.

    The options are those of `rondo.init`. Returns the store, which works over the cables.
    """
    if dist.is_initialized():
        raise ValueError("torch.distributed has been initialized already")
    store, rank, size = open_store(None, timeout or dist.default_pg_timeout, options)
    dist.init_process_group("rondo", timeout=timeout, store=store, rank=rank, world_size=size)
    return store
