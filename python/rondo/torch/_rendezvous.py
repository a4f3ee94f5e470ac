"""When PyTorch's ranks meet over the cables, and not at a TCPStore, which needs routes."""
import os
from datetime import timedelta
from urllib.parse import parse_qsl, urlparse

import torch.distributed as dist

from .._job import Option
from ._starting import open_store
from ._store import Store


def _is_launched_job(size: str | None) -> bool:
    """Not a job that one of rondo's ranks has started, by torchrun or with a size of its own."""
    job = os.environ.get("RONDO_JOB")
    return bool(job and job == os.environ.get("TORCHELASTIC_RUN_ID")
                and size == os.environ.get("RONDO_SIZE"))


def _can_meet_on_loopback(size: str | None) -> bool:
    """PyTorch's store is then the better, since it also outlives a rank's death."""
    return (os.environ.get("MASTER_ADDR") == "127.0.0.1"
            and size == os.environ.get("LOCAL_WORLD_SIZE"))


def meet_over_cables(url: str, timeout: timedelta | None) -> tuple[Store, int, int] | None:
    """For env:// and tcp://. The store, the rank and the size; or None, to leave it to PyTorch."""
    parts, variable = urlparse(url), os.environ.get
    query = dict(parse_qsl(parts.query))
    rank = query.get("rank", variable("RANK"))
    size = query.get("world_size", variable("WORLD_SIZE"))
    is_env = parts.scheme == "env"
    if _is_launched_job(size) and not (is_env and _can_meet_on_loopback(size)):
        return open_store(None if rank is None else int(rank), timeout, {})
    if is_env and variable("RONDO_CLUSTER") and not variable("MASTER_ADDR"):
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
