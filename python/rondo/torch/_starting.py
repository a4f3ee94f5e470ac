"""Which rondo job a process group belongs to, and when that job begins and ends.

The first group of some ranks starts a job, and its shutdown ends it. Every group among those ranks
is then a group of that job.
"""
import atexit
import sys
from array import array
from contextlib import suppress
from datetime import timedelta
from typing import Any, Sequence

import torch.distributed as dist

import rondo

from .. import _core
from .._communicator import as_failure
from .._job import Option, uncaught_exception
from ._meeting import default_progress, meet
from ._process_group import ProcessGroup
from ._store import CableStore


def _close_group(group: ProcessGroup) -> None:
    """Closing would withdraw an unfinished send. The last of its requests frees it instead."""
    comm = group.communicator
    _core.leave(comm._handle, None)
    group.close_waiters()
    if not _core.has_requests(comm._handle):
        with suppress(rondo.PeerFailedError, rondo.AbortedError):
            comm.close()


class _Job:
    def __init__(self, comm: rondo.Communicator, members: Sequence[int],
                 store: CableStore | None = None) -> None:
        self.comm = comm
        self.members = list(members)  # PyTorch's global ranks, by rank in the job
        self.store = store
        self.groups: list[ProcessGroup] = []  # the first is the one that started it
        self.cause: BaseException | None = None  # of its end, if that is a failure

    def add_group(self, ranks: Sequence[int], timeout: timedelta) -> ProcessGroup:
        if not self.groups and list(ranks) == self.members:
            comm = self.comm
        else:
            comm = self.comm.group(map(self.members.index, ranks))
        self.groups.append(ProcessGroup(comm, timeout, self.remove_group))
        return self.groups[-1]

    def remove_group(self, group: ProcessGroup) -> None:
        if self.groups and group is self.groups[0]:
            self.close(as_failure(sys.exc_info()[1]))  # as in `finally: destroy_process_group()`
        elif group in self.groups:
            self.groups.remove(group)
            _close_group(group)

    def _failure(self) -> rondo.Error | None:
        try:
            with suppress(rondo.InvalidError):
                self.comm.iprobe()
        except rondo.Error as failure:
            return failure
        return None

    def leave(self, cause: BaseException | None) -> None:
        """A job's failure counts as a cause too, or this rank would wait for one that hangs."""
        self.cause = self.cause or cause or self._failure()
        self.comm._leave(self.cause)

    def close(self, cause: BaseException | None) -> None:
        _jobs.remove(self)
        self.leave(cause)
        groups, self.groups = self.groups, []
        if self.store:
            self.store.close(self.cause)
        self.comm._end(self.cause)
        for group in groups:
            group.close_waiters()


_jobs: list[_Job] = []


def create_process_group(options: Any) -> ProcessGroup:
    """PyTorch calls it on the group's members. For the default group, it lists no ranks."""
    ranks = options.global_ranks_in_group or range(options.group_size)
    for job in _jobs:
        if set(ranks) <= set(job.members):
            return job.add_group(ranks, options.timeout)
    comm = meet(options.store, options.group_rank, options.group_size)
    # Ranks that find their own cabling number themselves, and perhaps not as PyTorch did.
    members = array("i", ranks)
    comm.allgather(array("i", [ranks[options.group_rank]]), members)
    _jobs.append(_Job(comm, members))
    return _jobs[-1].add_group(ranks, options.timeout)


def join_job(**options: Option) -> tuple[CableStore, int, int]:
    """The store, the rank and the size, from rondo's own settings."""
    comm = rondo.init(**{"progress": default_progress(), **options})
    store = CableStore(comm)
    _jobs.append(_Job(comm, range(comm.size), store))
    return store, comm.rank, comm.size


def init_process_group(*, timeout: timedelta | None = None, **options: Option) -> CableStore:
    """Starts torch.distributed from rondo's own settings, with no TCPStore and so with no routes.

    The options are those of `rondo.init`. Returns the store, which works over the cables.
    """
    if dist.is_initialized():
        raise ValueError("torch.distributed has been initialized already")
    store, rank, size = join_job(**options)
    if timeout is not None:
        store.set_timeout(timeout)
    dist.init_process_group("rondo", timeout=timeout, store=store, rank=rank, world_size=size)
    return store


@atexit.register
def _close_jobs() -> None:
    """Runs before the package's own handler, which would find our threads still in their calls."""
    cause = uncaught_exception()
    for job in _jobs:
        job.leave(cause)
    for job in list(_jobs):
        job.close(cause)
