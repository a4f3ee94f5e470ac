"""Joining a job, and leaving it when the program ends."""
import atexit
import os
import queue
import sys
import threading
from typing import Any

from . import _core
from ._communicator import Communicator, open_jobs

Option = str | float | os.PathLike[str] | None


def _join(settings: dict[str, object], outcomes: "queue.SimpleQueue[Any]") -> None:
    try:
        outcomes.put(_core.init(settings))
    except Exception as error:
        outcomes.put(error)


def init(**options: Option) -> Communicator:
    """Joins a job, and returns once all its ranks have.

    The rank and the size come from the launcher, and the rest from the RONDO_ variables. An option
    overrules its variable, and is named like it: `topology="ring:4"`, `bandwidth="25Gbit"`. The
    exception is `ranks`, for RONDO_SIZE.

    The job is closed when the program ends, if not before.
    """
    settings: dict[str, object] = {
        name: os.fspath(value) if isinstance(value, os.PathLike) else value
        for name, value in options.items() if value is not None}
    # The library cannot be interrupted until it has a job, so Ctrl-C ends a wait for a thread.
    outcomes: "queue.SimpleQueue[Any]" = queue.SimpleQueue()
    joining = threading.Thread(target=_join, args=(settings, outcomes), daemon=True)
    joining.start()
    while joining.is_alive():
        joining.join(0.1)  # a signal that lands on that thread wakes no wait
    outcome = outcomes.get()
    if isinstance(outcome, Exception):
        raise outcome
    job = Communicator(*outcome)
    open_jobs.add(job)
    return job


def uncaught_exception() -> BaseException | None:
    """What is ending the program. A prompt also leaves its last exception there."""
    return None if hasattr(sys, "ps1") else getattr(sys, "last_value", None)


def _leave_if_failed() -> None:
    """Python is about to wait for its threads, which may be waiting for other ranks."""
    if (cause := uncaught_exception()) is not None:
        for job in list(open_jobs):
            job._leave(cause)


# atexit's handlers run only after that wait. This is the hook that concurrent.futures uses.
threading._register_atexit(_leave_if_failed)  # type: ignore[attr-defined]


@atexit.register
def close_jobs() -> None:
    """A rank that just left would look dead to those that still need it to pass their data on."""
    cause = uncaught_exception()
    jobs = list(open_jobs)
    for job in jobs:
        job._leave(cause)
    for job in jobs:
        job._end(cause)
