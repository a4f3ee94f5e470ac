"""A barrier whose failure names the ranks that have not come, and leaves the job going.

Each rank reports to rank 0, which answers every rank once, with a flag for each that is missing. A
late rank finds that answer waiting, and its report meets the receive that was left for it.
"""
import rondo

from .._request import attempts

_TAG = 2**31 - 1


def _find_missing(comm: rondo.Communicator, seconds: float) -> bytearray:
    others = range(1, comm.size)
    awaited = {rank: comm.ireceive(bytearray(), rank, _TAG) for rank in others}
    for _ in attempts(seconds):
        awaited = {rank: request for rank, request in awaited.items() if not request.test()}
        if not awaited:
            break
    flags = bytearray(rank in awaited for rank in range(comm.size))
    answers = {rank: comm.isend(flags, rank, _TAG) for rank in others}
    rondo.wait_all(answer for rank, answer in answers.items() if rank not in awaited)
    return flags


def await_all_ranks(comm: rondo.Communicator, seconds: float) -> None:
    if comm.rank == 0:
        flags = _find_missing(comm, seconds)
    else:
        flags = bytearray(comm.size)
        comm.send_receive(b"", 0, flags, 0, send_tag=_TAG, recv_tag=_TAG)
    if missing := [rank for rank, flag in enumerate(flags) if flag]:
        raise rondo.TimedOutError(f"ranks {missing} did not reach a monitored barrier in time")
