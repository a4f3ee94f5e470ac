"""An exception for each status of the C library."""


class Error(RuntimeError):
    """The base of rondo's exceptions. `status` is the number that the C library gives it."""

    status = -1


class InvalidError(Error, ValueError):
    """A bad argument, setting or file. Nothing was done."""

    status = 1


class TooLargeError(Error, ValueError):
    """Something is past a documented limit, or a message does not fit. Nothing was done."""

    status = 2


class NoMemoryError(Error, MemoryError):
    """An allocation failed."""

    status = 3


class OperatingSystemError(Error):
    """The operating system refused something."""

    status = 4


class TimedOutError(Error, TimeoutError):
    """A deadline passed."""

    status = 5


class PeerFailedError(Error):
    """Another rank, or a cable, was lost. The survivors can recover."""

    status = 6


class MismatchError(Error):
    """Ranks differ in their call, their cluster or their secret."""

    status = 7


class FaultyError(Error):
    """A verifier found a fault in what it was given."""

    status = 8


class ExcludedError(Error):
    """This rank is cut off from the majority, and cannot go on."""

    status = 9


class AbortedError(Error):
    """The program on this rank gave up."""

    status = 10


_BY_STATUS = {exception.status: exception for exception in Error.__subclasses__()}


def exception_for(status: int) -> type[Error]:
    return _BY_STATUS.get(status, Error)
