"""The communicator: collectives, messages, groups and recovery."""
import math
import os
from array import array
from contextlib import contextmanager
from typing import Iterable, Iterator, Literal, NamedTuple, Sequence
from weakref import WeakSet

from . import _core
from ._errors import AbortedError, ExcludedError, InvalidError, PeerFailedError, TimedOutError
from ._memory import Registry
from ._planning import Path, Topology
from ._request import Arrival, Request, attempts

# A NumPy array, a tensor on the CPU, or anything else with the buffer protocol. No one type covers
# them in every Python that rondo supports.
Buffer = object
Counts = Sequence[int] | None
Op = Literal["sum", "average", "product", "min", "max", "land", "lor", "lxor", "band", "bor",
             "bxor"]

ANY_RANK = -1
ANY_TAG = -1

# As rondo/collective.h and extension/message.c number them.
(_ALLREDUCE, _ALLGATHER, _REDUCE_SCATTER, _BROADCAST, _REDUCE, _ALLTOALL, _GATHER, _SCATTER,
 _BARRIER) = range(9)
_RELIABLE_SEND, _STRIPED_SEND, _RELIABLE_RECEIVE, _RELIABLE_BROADCAST = range(4)

_PARTING_SECONDS = 1

open_jobs: "set[Communicator]" = set()


def as_failure(ending: BaseException | None) -> BaseException | None:
    """The exception, unless it is a successful sys.exit."""
    return None if isinstance(ending, SystemExit) and not ending.code else ending


class Recovery(NamedTuple):
    """What a recovery or a growth found. Collectives count from 0, since the job's start."""

    epoch: int  # 1 after the first recovery
    resume: int  # the first collective that some survivor had not finished
    repeat: int  # the collectives from there on that this rank had finished
    lost: list[int]  # the old ranks that are gone
    new_ranks: list[int]  # by old rank; -1 if it is gone
    old_rank: int  # -1 for a rank that has just rejoined
    joined: list[int]  # the new ranks that have just rejoined


class Explanation(NamedTuple):
    """How a call would run. `limit` counts only the cables' rates, and is 0 if none are stated."""

    algorithm: str
    steps: int
    segments: int
    predicted: float
    limit: float


class CableFigures(NamedTuple):
    """A cable's latency in seconds, and its bytes a second."""

    latency: float
    bandwidth: float


class Communicator:
    """A job from `rondo.init()`, or a group of its ranks.

    All its ranks make the same collective calls in the same order. Buffers must be contiguous, and
    are never copied. Where one has a block for each rank, those lie in rank order; `counts` gives
    their elements if they differ. A buffer that a rank does not use may be None.

    Each call whose name starts with `i` starts the call of that name, and returns a Request.
    """

    def __init__(self, handle: object, rank: int, size: int,
                 parent: "Communicator | None" = None) -> None:
        self._handle = handle
        self._rank = rank
        self._size = size
        self._timeout: float | None = parent._timeout if parent else None
        self._groups: WeakSet[Communicator] = parent._groups if parent else WeakSet()  # the job's
        self._registry: Registry = parent._registry if parent else Registry(handle)
        if parent:
            self._groups.add(self)

    @property
    def rank(self) -> int:
        """This process's rank, from 0. A recovery may change it."""
        return self._rank

    @property
    def size(self) -> int:
        """The number of ranks."""
        return self._size

    def __repr__(self) -> str:
        return f"<rondo.Communicator, rank {self._rank} of {self._size}>"

    # ---- Collectives ----

    def allreduce(self, send: Buffer, recv: Buffer = None, *, op: Op = "sum") -> None:
        """Gives every rank the reduction of all ranks' `send`. Without `recv`, it is in place."""
        _core.collective(self._handle, False, _ALLREDUCE, send, send if recv is None else recv, op)

    def reduce(self, send: Buffer, recv: Buffer = None, *, op: Op = "sum", root: int = 0) -> None:
        """Gives the root the reduction of all ranks' `send`. Without `recv`, it is in place."""
        _core.collective(self._handle, False, _REDUCE, send, send if recv is None else recv, op,
                         root)

    def reduce_scatter(self, send: Buffer, recv: Buffer, *, op: Op = "sum",
                       counts: Counts = None) -> None:
        """Gives rank r block r of the reduction of all ranks' `send`."""
        _core.collective(self._handle, False, _REDUCE_SCATTER, send, recv, op, 0, counts)

    def allgather(self, send: Buffer, recv: Buffer, *, counts: Counts = None) -> None:
        """Gives every rank every rank's block."""
        _core.collective(self._handle, False, _ALLGATHER, send, recv, None, 0, counts)

    def alltoall(self, send: Buffer, recv: Buffer, *, send_counts: Counts = None,
                 recv_counts: Counts = None) -> None:
        """Makes block j of rank i's `send` block i of rank j's `recv`.

        Each rank gives its own counts. Either all ranks give counts, or none.
        """
        _core.collective(self._handle, False, _ALLTOALL, send, recv, None, 0, send_counts,
                         recv_counts)

    def broadcast(self, buffer: Buffer, *, root: int = 0) -> None:
        """Gives every rank the root's buffer."""
        _core.collective(self._handle, False, _BROADCAST, buffer, buffer, None, root)

    def gather(self, send: Buffer, recv: Buffer, *, root: int = 0, counts: Counts = None) -> None:
        """Gives the root every rank's block."""
        _core.collective(self._handle, False, _GATHER, send, recv, None, root, counts)

    def scatter(self, send: Buffer, recv: Buffer, *, root: int = 0, counts: Counts = None) -> None:
        """Gives rank r block r of the root's `send`."""
        _core.collective(self._handle, False, _SCATTER, send, recv, None, root, counts)

    def barrier(self) -> None:
        """Returns once every rank has called it."""
        _core.collective(self._handle, False, _BARRIER)

    def _start(self, collective: int, send: Buffer, recv: Buffer, op: Op | None = None,
               root: int = 0, counts: Counts = None, recv_counts: Counts = None) -> Request:
        return Request(_core.collective(self._handle, True, collective, send, recv, op, root,
                                        counts, recv_counts))

    def iallreduce(self, send: Buffer, recv: Buffer = None, *, op: Op = "sum") -> Request:
        """Starts an `allreduce`."""
        return self._start(_ALLREDUCE, send, send if recv is None else recv, op)

    def ireduce(self, send: Buffer, recv: Buffer = None, *, op: Op = "sum",
                root: int = 0) -> Request:
        """Starts a `reduce`."""
        return self._start(_REDUCE, send, send if recv is None else recv, op, root)

    def ireduce_scatter(self, send: Buffer, recv: Buffer, *, op: Op = "sum",
                        counts: Counts = None) -> Request:
        """Starts a `reduce_scatter`."""
        return self._start(_REDUCE_SCATTER, send, recv, op, counts=counts)

    def iallgather(self, send: Buffer, recv: Buffer, *, counts: Counts = None) -> Request:
        """Starts an `allgather`."""
        return self._start(_ALLGATHER, send, recv, counts=counts)

    def ialltoall(self, send: Buffer, recv: Buffer, *, send_counts: Counts = None,
                  recv_counts: Counts = None) -> Request:
        """Starts an `alltoall`."""
        return self._start(_ALLTOALL, send, recv, counts=send_counts, recv_counts=recv_counts)

    def ibroadcast(self, buffer: Buffer, *, root: int = 0) -> Request:
        """Starts a `broadcast`."""
        return self._start(_BROADCAST, buffer, buffer, root=root)

    def igather(self, send: Buffer, recv: Buffer, *, root: int = 0,
                counts: Counts = None) -> Request:
        """Starts a `gather`."""
        return self._start(_GATHER, send, recv, root=root, counts=counts)

    def iscatter(self, send: Buffer, recv: Buffer, *, root: int = 0,
                 counts: Counts = None) -> Request:
        """Starts a `scatter`."""
        return self._start(_SCATTER, send, recv, root=root, counts=counts)

    def ibarrier(self) -> Request:
        """Starts a `barrier`."""
        return self._start(_BARRIER, None, None)

    # ---- Messages ----

    def send(self, buffer: Buffer, to: int, tag: int = 0) -> None:
        """Sends the buffer's bytes to any rank. It may wait until the receive has begun."""
        _core.send(self._handle, False, buffer, to, tag)

    def receive(self, buffer: Buffer, source: int = ANY_RANK, tag: int = ANY_TAG) -> Arrival:
        """Takes the first message that matches. One that does not fit raises TooLargeError."""
        return Arrival(*_core.receive(self._handle, False, buffer, source, tag))

    def send_receive(self, send: Buffer, to: int, recv: Buffer, source: int = ANY_RANK, *,
                     send_tag: int = 0, recv_tag: int = ANY_TAG) -> Arrival:
        """Sends and receives at once, so that ranks which send to each other cannot deadlock."""
        return Arrival(*_core.send_receive(self._handle, send, to, send_tag, recv, source,
                                           recv_tag))

    def isend(self, buffer: Buffer, to: int, tag: int = 0) -> Request:
        """Starts a `send`."""
        return Request(_core.send(self._handle, True, buffer, to, tag))

    def ireceive(self, buffer: Buffer, source: int = ANY_RANK, tag: int = ANY_TAG) -> Request:
        """Starts a `receive`. The request's `wait` returns the arrival."""
        return Request(_core.receive(self._handle, True, buffer, source, tag))

    def probe(self, source: int = ANY_RANK, tag: int = ANY_TAG) -> Arrival:
        """Waits for a message that a receive would match, and describes it without taking it."""
        return Arrival(*_core.probe(self._handle, True, source, tag))

    def iprobe(self, source: int = ANY_RANK, tag: int = ANY_TAG) -> Arrival | None:
        """As `probe`, but returns None in place of waiting."""
        found = _core.probe(self._handle, False, source, tag)
        return None if found is None else Arrival(*found)

    def completion_descriptor(self) -> int:
        """A descriptor for an event loop, which becomes readable when a request may have ended.

        Read 8 bytes from it, and then test the requests. Collectives need progress="thread".
        """
        return _core.completion_descriptor(self._handle)

    # ---- Groups ----

    def split(self, color: int | None, key: int = 0) -> "Communicator | None":
        """Divides the ranks into groups, one for each colour. All ranks call it.

        Members are ordered by their keys. A rank whose colour is None or negative gets None.
        """
        made = _core.split(self._handle, -1 if color is None else color, key)
        return None if made is None else Communicator(*made, self)

    def group(self, ranks: Iterable[int], tag: int = 0) -> "Communicator":
        """Makes a group of these ranks, in this order. Only they call it.

        The tag tells apart groups that several threads make at once.
        """
        made = _core.group(self._handle, array("i", list(ranks)).tobytes(), tag)
        return Communicator(*made, self)

    # ---- Memory ----

    def register(self, buffer: Buffer) -> None:
        """Lets RDMA send from the buffer without a copy, in the job and all its groups.

        A tensor's whole storage is registered for as long as it lives, and can no longer be
        resized. Any other buffer is kept alive until `deregister`, or the job's end.
        """
        self._registry.add(buffer)

    def deregister(self, buffer: Buffer) -> None:
        """Ends a registration, once no request uses the buffer."""
        self._registry.remove(buffer)

    # ---- Failures ----

    @property
    def timeout(self) -> float | None:
        """The seconds that a call may wait, or None. A longer wait fails the job."""
        return self._timeout

    @timeout.setter
    def timeout(self, seconds: float | None) -> None:
        _core.set_timeout(self._handle, seconds or 0)
        self._timeout = seconds or None

    def abort(self, reason: str) -> None:
        """Fails the job, and tells the other ranks why.

        Any thread or Python signal handler may call it.
        """
        _core.abort(self._handle, reason)

    def recover(self) -> Recovery:
        """Makes the job usable after a failure.

        Every survivor calls it. Groups must be made again afterwards.
        """
        self._rank, self._size, report = _core.recover(self._handle)
        return Recovery(*report)

    def grow(self) -> Recovery:
        """Adds any lost ranks and cables that are waiting to come back. All ranks call it.

        A rank asks to come back with `rondo.init(rejoin=True)`, and its return may change the other
        ranks' numbers. Messages, requests and groups are not interrupted.
        """
        self._rank, self._size, report = _core.grow(self._handle)
        return Recovery(*report)

    @property
    def last_recovery(self) -> Recovery:
        """The report of the latest `recover` or `grow`.

        A rank that has just rejoined gets the report of the `grow` that admitted it.
        """
        return Recovery(*_core.last_recovery(self._handle)[2])

    def reliable_send(self, buffer: Buffer, to: int) -> None:
        """Sends a copy along each disjoint path. The reliable calls work after a failure too."""
        _core.reliable(self._handle, _RELIABLE_SEND, buffer, to)

    def striped_send(self, buffer: Buffer, to: int, spare_paths: int = 0) -> None:
        """Sends a share of the buffer along each disjoint path.

        Up to `spare_paths` of the paths may fail without causing a delay.
        """
        _core.reliable(self._handle, _STRIPED_SEND, buffer, to, spare_paths)

    def reliable_receive(self, buffer: Buffer, source: int) -> int:
        """Receives a rank's next reliable or striped message, and returns its length in bytes."""
        return _core.reliable(self._handle, _RELIABLE_RECEIVE, buffer, source)

    def reliable_broadcast(self, buffer: Buffer, *, root: int = 0) -> None:
        """Gives the root's buffer to every rank that is still connected to it."""
        _core.reliable(self._handle, _RELIABLE_BROADCAST, buffer, root)

    @property
    def leader(self) -> int:
        """The winner of the last election, the same on all ranks."""
        return _core.leader(self._handle)

    def elect_leader(self, priority: int = 0) -> int:
        """Elects the rank with the highest priority, or among equals the lowest. All call it."""
        return _core.elect_leader(self._handle, priority)

    # ---- Looking inside ----

    @property
    def topology(self) -> Topology:
        """The cabling that plans use."""
        return Topology.__new__(Topology)._adopt(_core.cabling(self._handle))

    @property
    def links(self) -> list[str]:
        """This rank's cables, with the addresses in use, for people to read."""
        return _core.links(self._handle)

    def explain(self, collective: str, count: int, dtype: str = "f32", *,
                root: int = 0) -> Explanation:
        """Says how a call with `count` elements a block would run. Other ranks take no part."""
        return Explanation(*_core.explain(self._handle, collective, count, dtype, root))

    def calibrate(self) -> list[CableFigures]:
        """Measures every cable of `topology`, in a few seconds. All ranks call it."""
        return list(map(CableFigures, *_core.calibrate(self._handle)))

    @contextmanager
    def trace(self, path: Path | None = None) -> Iterator[None]:
        """Records the calls inside a `with` block, on all ranks.

        A rank that gives a path writes a Perfetto trace there.
        """
        _core.trace_start(self._handle)
        yield
        if path is None:
            _core.trace_stop(self._handle)
        else:
            _core.trace_stop(self._handle, os.fsencode(path))

    # ---- Closing ----

    def close(self) -> None:
        """Frees the communicator.

        Closing a job waits for all its ranks, and ends its groups too. Closing a group withdraws
        the sends that have not ended, so wait for those first.
        """
        _core.finalize(self._handle)
        self._registry.forget_if_of(self._handle)
        open_jobs.discard(self)

    def _leave(self, cause: BaseException | None) -> None:
        """Tells the ranks that wait for this one, in the job or its groups, to wait no longer."""
        if isinstance(cause, KeyboardInterrupt):
            self.abort(ascii(cause))
        _core.leave(self._handle, None if cause is None else ascii(cause))
        for group in list(self._groups):
            _core.leave(group._handle, None)

    def _end(self, cause: BaseException | None) -> None:
        """Closes a job whose program has ended, perhaps while other threads are in its calls.

        It raises no failure of the job's, since this rank has had all its results or an error.
        """
        self._leave(cause)
        for _ in attempts(math.inf if cause is None else _PARTING_SECONDS):
            if self._close_if_idle():
                return
        self.abort(ascii(cause))
        for _ in attempts(_PARTING_SECONDS):
            if self._close_if_idle():
                return

    def _close_if_idle(self) -> bool:
        try:
            self.close()
        except InvalidError:
            return False
        except (PeerFailedError, AbortedError, ExcludedError, TimedOutError):
            open_jobs.discard(self)
        return True

    def __enter__(self) -> "Communicator":
        return self

    def __exit__(self, kind: object, cause: BaseException | None, traceback: object) -> None:
        if as_failure(cause) is not None and self in open_jobs:
            self._end(cause)
        else:
            self.close()
