"""Calls that have been started, and what a receive has found."""
import time
from typing import Iterable, Iterator, NamedTuple

from . import _core
from ._errors import TimedOutError


class Arrival(NamedTuple):
    """A message's sender, its tag, and its length in bytes."""

    source: int
    tag: int
    length: int


def attempts(seconds: float, longest_pause: float = 0.5e-3) -> Iterator[None]:
    """Yields at once, and then after ever longer pauses until the time is up."""
    deadline = time.monotonic() + seconds
    pause = 20e-6
    yield
    while (left := deadline - time.monotonic()) > 0:
        time.sleep(min(pause, left))
        pause = min(2 * pause, longest_pause)
        yield


class Request:
    """A call that has been started. It keeps its buffers alive, even if the program drops it.

    Leave the buffers alone until it has ended. One thread at a time may test it or wait for it.
    """

    __slots__ = ("_handle",)

    def __init__(self, handle: object) -> None:
        self._handle = handle

    def test(self) -> bool:
        """Makes progress without waiting, and says whether the call has ended.

        Raises the call's error if the call has failed.
        """
        return _core.test(self._handle)

    def poll(self) -> bool:
        """Works like `test`, for a send or a receive that may never be matched.

        If no rank is left that could match the call, `test` fails the job, whereas `poll` leaves
        the call unfinished.
        """
        return _core.poll(self._handle)

    def wait(self, timeout: float | None = None) -> Arrival | None:
        """Waits for the end, and returns the arrival of a receive. It may be called again.

        After `timeout` seconds it raises TimedOutError. Unlike the communicator's timeout, that
        leaves the request and the job going.
        """
        if timeout is not None and not any(self.test() for _ in attempts(timeout)):
            raise TimedOutError(f"the request has not ended after {timeout:g} s")
        arrival = _core.wait(self._handle)
        return None if arrival is None else Arrival(*arrival)


def wait_any(requests: Iterable[Request]) -> int:
    """Waits until one of a job's requests has ended, and returns its index. Raises if it failed."""
    return _core.wait_any(tuple(request._handle for request in requests))


def wait_all(requests: Iterable[Request]) -> None:
    """Waits for all of the requests."""
    for request in requests:
        request.wait()
