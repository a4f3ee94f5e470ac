"""Which rondo job a group's back end belongs to, and when that job begins and ends.

The first group of some ranks starts a job, and its shutdown ends it. Every group among those ranks
is then a group of that job. The store over the cables has a job of its own, so that it outlives the
groups and their failures, as PyTorch's stores do.
"""
import atexit
import os
import sys
from array import array
from contextlib import suppress
from datetime import timedelta
from typing import Sequence

import torch.distributed as dist

import rondo

from .. import _core
from .._communicator import as_failure
from .._job import Option, uncaught_exception
from ._backend import Backend
from ._meeting import default_progress, meet
from ._store import CableStore, PrefixStore, Store, underlying
from ._work import seconds_in

_A_YEAR = 365 * 86400.0


def _close_group(backend: Backend) -> None:
    """Closing would withdraw an unfinished send. The last of its requests frees it instead."""
    comm = backend.communicator
    _core.leave(comm._handle, None)
    backend.close_waiters()
    if not _core.has_requests(comm._handle):
        with suppress(rondo.PeerFailedError, rondo.AbortedError):
            comm.close()


class _Job:
    def __init__(self, comm: rondo.Communicator) -> None:
        self.comm = comm
        self.members: list[int] = []  # PyTorch's global ranks, by rank in the job
        self.backends: dict[Backend, list[int]] = {}  # with their members' ranks in the job
        self.starter: Backend | None = None
        self.cause: BaseException | None = None  # of its end, if that is a failure
        _jobs.append(self)

    def gather_ranks(self, own: int, expected: Sequence[int]) -> list[int]:
        """Ranks that find their own cabling number themselves, and perhaps not as PyTorch did."""
        ranks = array("i", expected)
        self.comm.allgather(array("i", [own]), ranks)
        if sorted(ranks) != sorted(expected):
            raise ValueError(f"the processes gave PyTorch the ranks {list(ranks)}, in which some "
                             "rank is missing")
        return list(ranks)

    def add_backend(self, name: str, comm: rondo.Communicator, ranks: Sequence[int],
                    timeout: timedelta) -> Backend:
        backend = Backend(name, comm, timeout, self.remove_backend)
        self.backends[backend] = list(ranks)
        return backend

    def add_group(self, name: str, ranks: Sequence[int], timeout: timedelta) -> Backend:
        """A late member is waited for as long as either the job or the new group allows."""
        usual, own = self.comm.timeout, seconds_in(timeout)
        self.comm.timeout = usual and own and max(usual, own)
        try:
            return self.add_backend(name, self.comm.group(ranks), ranks, timeout)
        finally:
            self.comm.timeout = usual

    def remove_backend(self, backend: Backend) -> None:
        if backend not in self.backends:
            return
        if backend is self.starter:
            self.close(as_failure(sys.exc_info()[1]))  # as in `finally: destroy_process_group()`
        else:
            del self.backends[backend]
            _close_group(backend)

    def failure(self) -> rondo.Error | None:
        try:
            with suppress(rondo.InvalidError):
                self.comm.iprobe()
        except rondo.Error as failure:
            return failure
        return None

    def leave(self, cause: BaseException | None) -> None:
        """A job's failure counts as a cause too, or this rank would wait for one that hangs."""
        self.cause = self.cause or cause or self.failure()
        self.comm._leave(self.cause)

    def close(self, cause: BaseException | None) -> None:
        _jobs.remove(self)
        self.leave(cause)
        backends, self.backends = self.backends, {}
        self.comm._end(self.cause)
        for backend in backends:
            backend.close_waiters()


class _StoreJob(_Job):
    """It also serves groups of some ranks, where the default group is not rondo's."""

    def __init__(self, options: dict[str, Option], timeout: timedelta | None) -> None:
        super().__init__(_join({**options, "stats": "0", "verbose": 0}, timeout))
        self.options = options
        self.store = CableStore(self.comm)
        self.meetings = 0

    def close(self, cause: BaseException | None) -> None:
        self.leave(cause)
        self.store.close(self.cause)
        super().close(cause)


_jobs: list[_Job] = []


def _join(options: dict[str, Option], timeout: timedelta | None) -> rondo.Communicator:
    defaults: dict[str, Option] = {"progress": default_progress()}
    if timeout is not None and not os.environ.get("RONDO_CONNECT_TIMEOUT"):
        defaults["connect_timeout"] = seconds_in(timeout) or _A_YEAR
    return rondo.init(**{**defaults, **options})


def open_store(rank: int | None, timeout: timedelta | None,
               options: dict[str, Option]) -> tuple[Store, int, int]:
    """An empty store over the cables, the rank and the size. All the ranks call it."""
    job = next((job for job in _jobs if isinstance(job, _StoreJob)), None)
    if job and (job.options != options or job.failure()):
        job.close(None)
        job = None
    job = job or _StoreJob(options, timeout)
    rank = job.comm.rank if rank is None else rank
    members = job.gather_ranks(rank, range(job.comm.size))
    if not dist.is_initialized():
        job.members = members
    store = PrefixStore(f"meeting {job.meetings}", job.store) if job.meetings else job.store
    job.meetings += 1
    if timeout is not None:
        store.set_timeout(timeout)
    return store, rank, job.comm.size


def _start_job(store: Store, rank: int, size: int, timeout: timedelta) -> _Job:
    for job in _jobs:
        if isinstance(job, _StoreJob) and job.store is underlying(store) and job.comm.size == size:
            return _Job(_join(job.options, timeout))
    return _Job(meet(store, rank, size))


def start_backend(name: str, store: Store, rank: int, size: int, members: Sequence[int],
                  timeout: timedelta) -> Backend:
    """A group's members call it. PyTorch lists none for a group that numbers its own ranks."""
    for job in reversed(_jobs):
        if members and set(members) <= set(job.members):
            return job.add_group(name, list(map(job.members.index, members)), timeout)
    job, numbers = _start_job(store, rank, size, timeout), members or range(size)
    by_rank = job.gather_ranks(numbers[rank], numbers)
    if members or not dist.is_initialized():  # else its numbers are not the global ones
        job.members = by_rank
    ranks = list(map(by_rank.index, numbers))
    job.starter = (job.add_backend(name, job.comm, ranks, timeout) if ranks == sorted(ranks) else
                   job.add_group(name, ranks, timeout))
    return job.starter


def start_part(whole: Backend, ranks: Sequence[int], timeout: timedelta) -> Backend:
    """For some of a group's ranks, which alone call it."""
    for job in _jobs:
        if whole in job.backends:
            return job.add_group(whole.name, [job.backends[whole][rank] for rank in ranks], timeout)
    raise ValueError("the group has been destroyed")


@atexit.register
def _close_jobs() -> None:
    """Runs before the package's own handler, which would find our threads still in their calls."""
    cause = uncaught_exception()
    for job in _jobs:
        job.leave(cause)
    for job in reversed(list(_jobs)):
        job.close(cause)
