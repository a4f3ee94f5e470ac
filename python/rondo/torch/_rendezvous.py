"""When PyTorch's ranks meet over the cables, and not at a TCPStore, which needs routes."""
import os
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, urlparse

import torch.distributed as dist

from .._job import Option
from ._starting import open_store


def _is_launched_job(size: str | None) -> bool:
    """Not a job that one of rondo's ranks has started, by torchrun or with a size of its own."""
    job = os.environ.get("RONDO_JOB")
    return bool(job and job == os.environ.get("TORCHELASTIC_RUN_ID")
                and size == os.environ.get("RONDO_SIZE"))


def meet_over_cables(url: str, timeout: timedelta | None) -> tuple[Any, int, int] | None:
    """For env:// and tcp://. The store, the rank and the size; or None, to leave it to PyTorch."""
    parts = urlparse(url)
    query = dict(parse_qsl(parts.query))
    if _is_launched_job(query.get("world_size", os.environ.get("WORLD_SIZE"))):
        rank = query.get("rank", os.environ.get("RANK"))
        return open_store(None if rank is None else int(rank), timeout, {})
    if parts.scheme == "env" and os.environ.get("RONDO_CLUSTER") \
            and not os.environ.get("MASTER_ADDR"):
        return open_store(None, timeout, {})
    return None


def init_process_group(*, timeout: timedelta | None = None, **options: Option) -> dist.Store:
    """Starts torch.distributed from rondo's own settings, with no TCPStore and so with no routes.

    The options are those of `rondo.init`. Returns the store, which works over the cables.
    """
    if dist.is_initialized():
        raise ValueError("torch.distributed has been initialized already")
    store: dist.Store
    store, rank, size = open_store(None, timeout or dist.default_pg_timeout, options)
    dist.init_process_group("rondo", timeout=timeout, store=store, rank=rank, world_size=size)
    return store
