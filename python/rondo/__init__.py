"""Group communication for machines cabled straight to each other.

    import numpy, rondo

    comm = rondo.init()
    total = numpy.full(4, comm.rank, numpy.float32)
    comm.allreduce(total)

Start it with `rondo run -n 4 -- python program.py`. For torch.distributed, see rondo.torch.
"""
from ._communicator import (ANY_RANK, ANY_TAG, CableFigures, Communicator, Explanation, Op,
                            Recovery)
from ._core import VERSION as __version__
from ._errors import (AbortedError, Error, ExcludedError, FaultyError, InvalidError, MismatchError,
                      NoMemoryError, OperatingSystemError, PeerFailedError, TimedOutError,
                      TooLargeError)
from ._job import init
from ._planning import Plan, Simulation, Topology, algorithms
from ._request import Arrival, Request, wait_all, wait_any

__all__ = [
    "ANY_RANK", "ANY_TAG", "AbortedError", "Arrival", "CableFigures", "Communicator", "Error",
    "ExcludedError", "Explanation", "FaultyError", "InvalidError", "MismatchError",
    "NoMemoryError", "Op", "OperatingSystemError", "PeerFailedError", "Plan", "Recovery",
    "Request", "Simulation", "TimedOutError", "TooLargeError", "Topology", "__version__",
    "algorithms", "init", "wait_all", "wait_any",
]

for _name in __all__:  # so that tracebacks and help() show the names that programs use
    if isinstance(globals()[_name], type):
        globals()[_name].__module__ = __name__
