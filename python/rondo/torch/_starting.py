"""Which rondo job a group's back end belongs to, and when that job begins and ends.

The first group of some ranks starts a job, and every later group among those ranks is a group of
that job. Such jobs end with the default group, whatever its back end. The store over the cables has
a job of its own, so that it outlives the groups and their failures, as PyTorch's stores do.
"""
import atexit
import multiprocessing
import os
import sys
import threading
from array import array
from contextlib import suppress
from datetime import timedelta
from typing import Callable, Sequence

import _rondo_autoload
import rondo

from .. import _core
from .._communicator import as_failure, open_jobs
from .._job import Option, close_jobs, uncaught_exception
from . import _exit_status
from ._backend import Backend
from ._meeting import default_progress, meet
from ._store import CableStore, PrefixStore, Store, underlying
from ._work import seconds_in

_A_YEAR = 365 * 86400.0
_SECONDS_FOR_THE_OTHERS = 1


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
        self.cause: BaseException | None = None  # of its end, if that is a failure
        _jobs.append(self)
        _exit_status.watch()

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
        """The job's own communicator stays, since further groups may be made from it."""
        if backend in self.backends and backend.communicator is not self.comm:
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
        self._retire(cause)()

    def _retire(self, cause: BaseException | None) -> Callable[[], None]:
        """Returns what is left to do, which waits for the other ranks."""
        _jobs.remove(self)
        self.leave(cause)
        open_jobs.discard(self.comm)
        backends, self.backends = self.backends, {}

        def end() -> None:
            self.comm._end(self.cause)
            for backend in backends:
                backend.close_waiters()
        return end

    def destroy(self, cause: BaseException | None) -> None:
        """The rank has to relay until the others have left too, and they may be waiting for what
        its program does next. The pause is for a program that then skips its exit handlers."""
        # A child of multiprocessing waits for such a thread, but runs no exit handlers.
        ending = threading.Thread(target=self._retire(cause), name="rondo-ending",
                                  daemon=multiprocessing.parent_process() is None)
        try:
            ending.start()
        except RuntimeError:  # in an exit handler, since Python 3.12
            ending.run()
            return
        ending.join(None if self.cause else _SECONDS_FOR_THE_OTHERS)
        _endings[:] = [thread for thread in (*_endings, ending) if thread.is_alive()]


class _StoreJob(_Job):
    def __init__(self, options: dict[str, Option], timeout: timedelta | None) -> None:
        super().__init__(_join({**options, "stats": "0", "verbose": 0}, timeout))
        self.options = options
        self.store = CableStore(self.comm)
        self.meetings = 0

    def close(self, cause: BaseException | None) -> None:
        self.leave(cause)
        self.store.close(self.cause)
        super().close(cause)


class _NcclJob(_Job):
    def destroy(self, cause: BaseException | None) -> None:
        """Communicators that the program has made by hand outlive PyTorch's groups. So the job
        then stays until the program ends, but takes no more groups."""
        is_attached, self.members = bool(self.members), []
        if is_attached and not (_core.nccl_detach(self.comm._handle) and cause is None):
            super().destroy(cause)


_jobs: list[_Job] = []
_endings: list[threading.Thread] = []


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
    store = PrefixStore(f"meeting {job.meetings}", job.store) if job.meetings else job.store
    job.meetings += 1
    if timeout is not None:
        store.set_timeout(timeout)
    return store, job.comm.rank if rank is None else rank, job.comm.size


def _number_members(job: _Job, rank: int, members: Sequence[int]) -> list[int]:
    """Their global ranks, by rank in the job."""
    try:
        return job.gather_ranks(members[rank], members)
    except ValueError:
        job.close(None)
        raise


def _start_job(comm: rondo.Communicator, name: str, rank: int, members: Sequence[int],
               timeout: timedelta) -> Backend:
    job, numbers = _Job(comm), members or range(comm.size)
    by_rank = _number_members(job, rank, numbers)
    job.members = by_rank if members else []
    ranks = list(map(by_rank.index, numbers))
    return (job.add_backend(name, comm, ranks, timeout) if ranks == sorted(ranks) else
            job.add_group(name, ranks, timeout))


def _job_under(store: Store) -> _StoreJob | None:
    return next((job for job in _jobs
                 if isinstance(job, _StoreJob) and job.store is underlying(store)), None)


def start_job_for_nccl(store: Store, rank: int, size: int, timeout: timedelta) -> None:
    """All ranks call it ahead of the default group. NCCL's communicators may then be any of them,
    since the rest are there to relay; and they share the job with all later back ends."""
    home = _job_under(store)
    job = _NcclJob(_join(home.options, timeout) if home else meet(store, rank, size))
    job.comm.timeout = seconds_in(timeout)
    job.members = _number_members(job, rank, range(size))
    _core.nccl_attach(job.comm._handle)


def start_backend(name: str, store: Store, rank: int, size: int, members: Sequence[int],
                  timeout: timedelta) -> Backend:
    """A group's members call it, with their global ranks. A second world has none."""
    for job in _jobs:
        if members and set(members) <= set(job.members):
            return job.add_group(name, list(map(job.members.index, members)), timeout)
    home = _job_under(store)
    if not home:
        return _start_job(meet(store, rank, size), name, rank, members, timeout)
    if size == home.comm.size:
        return _start_job(_join(home.options, timeout), name, rank, members, timeout)
    # Ranks with no cable between them can have no job of their own.
    store.set(f"rondo/{rank}", str(home.comm.rank))
    return home.add_group(name, [int(store.get(f"rondo/{each}")) for each in range(size)], timeout)


def split_backend(parent: Backend, ranks: Sequence[int], timeout: timedelta) -> Backend:
    """For some of a group's ranks, which alone call it."""
    for job in _jobs:
        if parent in job.backends:
            in_job = [job.backends[parent][rank] for rank in ranks]
            return job.add_group(parent.name, in_job, timeout)
    raise ValueError("the group has been destroyed")


def end_default_group() -> None:
    for job in reversed(list(_jobs)):
        if not isinstance(job, _StoreJob):
            job.destroy(as_failure(sys.exc_info()[1]))  # as in `finally: destroy_process_group()`


def _close_jobs() -> None:
    """Ours go first, since the package's handler would find our threads still in their calls."""
    cause = uncaught_exception() or _exit_status.failing_exit()
    if _core.nccl_is_loaded():
        _core.nccl_end_program(cause is None)
    for job in _jobs:
        job.leave(cause)
    for job in reversed(list(_jobs)):
        job.close(cause)
    close_jobs()
    for ending in _endings if cause is None else ():
        ending.join()


atexit.unregister(close_jobs)
_rondo_autoload.exit_handlers.append(_close_jobs)
