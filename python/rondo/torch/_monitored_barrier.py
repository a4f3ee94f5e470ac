"""A barrier whose failure names the ranks that have not come: each reports to rank 0."""
import rondo

from .._request import attempts

_TAG = 2**31 - 1


def await_all_ranks(comm: rondo.Communicator, seconds: float) -> None:
    if comm.rank != 0:
        comm.send_receive(b"", 0, bytearray(), 0, send_tag=_TAG, recv_tag=_TAG)
        return
    others = range(1, comm.size)
    awaited = {rank: comm.ireceive(bytearray(), rank, _TAG) for rank in others}
    for _ in attempts(seconds):
        awaited = {rank: request for rank, request in awaited.items() if not request.test()}
        if not awaited:
            rondo.wait_all([comm.isend(b"", rank, _TAG) for rank in others])
            return
    cause = f"ranks {list(awaited)} did not reach a monitored barrier in {seconds:g} s"
    comm.abort(cause)
    raise rondo.TimedOutError(cause)
