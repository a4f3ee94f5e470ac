"""torch.distributed's calls, on a rondo communicator."""
# PyTorch's stubs list the short forms of these methods as overloads.
# mypy: disable-error-code="override, assignment"
import math
from datetime import timedelta
from typing import Any, Callable, ParamSpec, Sequence

import torch
import torch.distributed as dist
from torch import Tensor

import rondo

from .._request import attempts
from . import _short_forms as short
from ._backlog import Backlog
from ._staging import is_usable_in_place
from ._work import Finished, Waiters, Work, seconds_in

_Arguments = ParamSpec("_Arguments")
Tensors = Sequence[Tensor]

_OPS: dict[object, rondo.Op] = {
    dist.ReduceOp.SUM: "sum", dist.ReduceOp.AVG: "average", dist.ReduceOp.PRODUCT: "product",
    dist.ReduceOp.MIN: "min", dist.ReduceOp.MAX: "max", dist.ReduceOp.BAND: "band",
    dist.ReduceOp.BOR: "bor", dist.ReduceOp.BXOR: "bxor"}
_ROLL_CALL_TAG = 2**31 - 1
_FINISHED = Finished()


def _one(tensors: Tensors) -> Tensors:
    if isinstance(tensors, Tensor):
        raise TypeError("this call takes a list of one tensor, not a tensor")
    if len(tensors) != 1:
        raise ValueError(f"rondo takes one tensor a rank, not {len(tensors)}")
    return tensors


def _root(opts: Any) -> int:
    return getattr(opts, "rootRank", 0)


def _issue(work: Work, run: Callable[_Arguments, None], start: Callable[_Arguments, rondo.Request],
           *args: _Arguments.args, **kwargs: _Arguments.kwargs) -> None:
    """A blocking call is the faster, since it involves no other thread."""
    if work.blocks:
        run(*args, **kwargs)
    else:
        work.requests.append(start(*args, **kwargs))


class ProcessGroup(dist.ProcessGroup):
    """A group of the "rondo" back end. `communicator` is the rondo.Communicator under it."""

    def __init__(self, communicator: rondo.Communicator, timeout: timedelta,
                 on_shutdown: Callable[["ProcessGroup"], None]) -> None:
        super().__init__(communicator.rank, communicator.size)  # type: ignore[call-arg]
        self.communicator = communicator
        self._waiters = Waiters()
        self._receive_waiters = Waiters()  # apart, since a receive may never end
        self._backlog = Backlog()
        self._on_shutdown = on_shutdown
        self._name = self._description = ""
        self._batch: Work | None = None
        self.set_timeout(timeout)

    def _work(self, results: Tensors, *, receives: bool = False) -> Work:
        work = Work(results, self._receive_waiters if receives else self._waiters, self._backlog)
        if self._batch:
            self._batch.parts.append(work)
        return work

    def _collective(self, results: Tensors, opts: Any) -> Work:
        work = self._work(results)
        work.timeout = seconds_in(getattr(opts, "timeout", None))
        work.blocks = not (work.timeout or getattr(opts, "asyncOp", True))
        self._backlog.end_collectives(waits=work.blocks)
        return work

    def _reduction(self, opts: Any, send: Tensor) -> tuple[rondo.Op, Tensor]:
        """The operation, and what it is to combine."""
        if opts is None:
            return "sum", send
        reduction = opts.reduceOp
        kind = reduction.op
        if op := _OPS.get(kind):
            return op, send
        if kind != dist.ReduceOp.PREMUL_SUM:
            raise ValueError(f"rondo has no reduction {kind}")
        self._backlog.await_writers([send], staged_only=False)
        factor = float(reduction.__getstate__()[1])
        if send.is_floating_point() or send.is_complex():
            return "sum", send.detach() * factor
        if not factor.is_integer():
            raise ValueError(f"PREMUL_SUM cannot multiply a tensor of {send.dtype} by {factor}")
        return "sum", (send.detach() * int(factor)).to(send.dtype)  # a float would round them

    def _apart(self, send: Tensor, recv: Tensor, in_place_offset: int | None = None) -> Tensor:
        """`send`, or a copy if it overlaps `recv` other than at that offset, as rondo forbids."""
        offset = send.data_ptr() - recv.data_ptr()
        if offset == in_place_offset or not -send.nbytes < offset < recv.nbytes:
            return send
        self._backlog.await_writers([send], staged_only=False)
        return send.detach().clone()

    def _counts(self, blocks: Tensors) -> list[int]:
        if len(blocks) != self.communicator.size:
            raise ValueError(f"the list has {len(blocks)} tensors, but the group has "
                             f"{self.communicator.size} ranks")
        return [block.numel() for block in blocks]

    # ---- Reductions ----

    def _allreduce(self, work: Work, tensors: Tensors, opts: Any) -> None:
        data = work.stage(tensors, reads=True, writes=True)
        op, send = self._reduction(opts, data)
        _issue(work, self.communicator.allreduce, self.communicator.iallreduce, send, data, op=op)

    def _allreduce_sparse(self, tensor: Tensor, opts: Any) -> None:
        """Every rank adds up all ranks' entries. Their numbers must come first, so it blocks."""
        self._backlog.end_collectives(waits=True)
        op, send = self._reduction(opts, tensor)
        if op != "sum":
            raise ValueError("sparse tensors can only be summed")
        own = send.detach().coalesce().cpu()
        lengths = torch.empty(self.communicator.size, dtype=torch.int64, device="cpu")
        self.communicator.allgather(lengths.new_tensor([len(own.values())]), lengths)

        def everyones(rows: Tensor) -> Tensor:
            gathered = rows.new_empty(int(lengths.sum()), *rows.shape[1:])
            counts = (lengths * math.prod(rows.shape[1:])).tolist()
            self.communicator.allgather(rows.contiguous(), gathered, counts=counts)
            return gathered

        total = torch.sparse_coo_tensor(everyones(own.indices().T).T, everyones(own.values()),
                                        own.shape, check_invariants=True)
        with torch.no_grad():
            tensor.copy_(total.coalesce())

    @short.accepts(short.allreduce)
    def _allreduce_any(self, tensors: Tensors, opts: Any = None) -> Work:
        work = self._collective(_one(tensors), opts)
        if tensors[0].is_sparse:
            self._allreduce_sparse(tensors[0], opts)
        else:
            self._allreduce(work, tensors, opts)
        return work.submit()

    def allreduce(self, *args: Any, **kwargs: Any) -> dist.Work:
        """Inference makes this call a hundred times a token, so its usual form has a fast path."""
        if len(args) == 2 and not (self._backlog.collectives or getattr(args[1], "asyncOp", True)):
            tensors, opts = args
            if type(tensors) is list and len(tensors) == 1 and is_usable_in_place(tensors[0]):
                op, send = self._reduction(opts, tensors[0])
                self.communicator.allreduce(send, tensors[0], op=op)
                return _FINISHED
        return self._allreduce_any(*args, **kwargs)

    def allreduce_coalesced(self, tensors: Tensors, opts: Any = None) -> Work:
        work = self._collective(tensors, opts)
        for dtype in dict.fromkeys(tensor.dtype for tensor in tensors):
            self._allreduce(work, [tensor for tensor in tensors if tensor.dtype == dtype], opts)
        return work.submit()

    @short.accepts(short.reduce)
    def reduce(self, tensors: Tensors, opts: Any = None) -> Work:
        comm, root = self.communicator, _root(opts)
        work = self._collective(_one(tensors), opts)
        data = work.stage(_one(tensors), reads=True, writes=comm.rank == root)
        op, send = self._reduction(opts, data)
        _issue(work, comm.reduce, comm.ireduce, send, data, op=op, root=root)
        return work.submit()

    def _reduce_scatter(self, work: Work, output: Tensor, inputs: Tensors, opts: Any,
                        counts: list[int] | None = None) -> None:
        op, send = self._reduction(opts, work.stage(inputs, reads=True))
        recv = work.stage([output], writes=True)
        _issue(work, self.communicator.reduce_scatter, self.communicator.ireduce_scatter,
               self._apart(send, recv), recv, op=op, counts=counts)

    @short.accepts(short.reduce_scatter)
    def reduce_scatter(self, output_tensors: Tensors, input_tensors: Sequence[Tensors],
                       opts: Any = None) -> Work:
        work = self._collective(output_tensors, opts)
        for output, blocks in zip(output_tensors, input_tensors, strict=True):
            self._reduce_scatter(work, output, blocks, opts, self._uneven_counts(blocks))
        return work.submit()

    def reduce_scatter_single_coalesced(self, outputs: Tensors, inputs: Tensors,
                                        opts: Any = None) -> Work:
        work = self._collective(outputs, opts)
        for output, whole in zip(outputs, inputs, strict=True):
            self._reduce_scatter(work, output, [whole], opts)
        return work.submit()

    def reduce_scatter_single(self, outputTensor: Tensor, inputTensor: Tensor,
                              opts: Any = None) -> Work:
        return self.reduce_scatter_single_coalesced([outputTensor], [inputTensor], opts)

    # ---- Moving data ----

    @short.accepts(short.broadcast)
    def broadcast(self, tensors: Tensors, opts: Any = None) -> Work:
        comm, root = self.communicator, _root(opts)
        work = self._collective(_one(tensors), opts)
        data = work.stage(_one(tensors), reads=comm.rank == root, writes=comm.rank != root)
        _issue(work, comm.broadcast, comm.ibroadcast, data, root=root)
        return work.submit()

    def _uneven_counts(self, blocks: Tensors) -> list[int] | None:
        counts = self._counts(blocks)
        return counts if len(set(counts)) > 1 else None

    def _allgather(self, work: Work, outputs: Tensors, inputs: Tensors,
                   counts: list[int] | None = None) -> None:
        comm = self.communicator
        send = work.stage(inputs, reads=True)
        recv = work.stage(outputs, writes=True)
        _issue(work, comm.allgather, comm.iallgather,
               self._apart(send, recv, comm.rank * send.nbytes), recv, counts=counts)

    @short.accepts(short.allgather)
    def allgather(self, output_tensors: Sequence[Tensors], input_tensors: Tensors,
                  opts: Any = None) -> Work:
        work = self._collective([block for blocks in output_tensors for block in blocks], opts)
        for blocks, own in zip(output_tensors, input_tensors, strict=True):
            self._allgather(work, blocks, [own], self._uneven_counts(blocks))
        return work.submit()

    def allgather_coalesced(self, output_lists: Sequence[Tensors], input_list: Tensors,
                            opts: Any = None) -> Work:
        """There is a list of outputs for each rank."""
        outputs = [output for of_rank in output_lists for output in of_rank]
        if [t.numel() for t in outputs] != [t.numel() for t in input_list] * self.size():
            raise ValueError("each rank's list of outputs must have the inputs' sizes")
        work = self._collective(outputs, opts)
        self._allgather(work, outputs, input_list)
        return work.submit()

    def all_gather_single_coalesced(self, outputs: Tensors, inputs: Tensors,
                                    opts: Any = None) -> Work:
        work = self._collective(outputs, opts)
        for whole, own in zip(outputs, inputs, strict=True):
            self._allgather(work, [whole], [own])
        return work.submit()

    def all_gather_single(self, output: Tensor, input: Tensor, opts: Any = None) -> Work:
        return self.all_gather_single_coalesced([output], [input], opts)

    def _check_even(self, blocks: Tensors) -> Tensors:
        if self._uneven_counts(blocks):
            raise ValueError("the tensors of a gather or a scatter must have one size")
        return blocks

    @short.accepts(short.gather)
    def gather(self, output_tensors: Sequence[Tensors], input_tensors: Tensors,
               opts: Any = None) -> Work:
        comm, root = self.communicator, _root(opts)
        blocks = self._check_even(output_tensors[0]) if comm.rank == root else []
        work = self._collective(blocks, opts)
        send = work.stage(_one(input_tensors), reads=True)
        recv = work.stage(blocks, writes=True) if blocks else None
        _issue(work, comm.gather, comm.igather, send, recv, root=root)
        return work.submit()

    @short.accepts(short.scatter)
    def scatter(self, output_tensors: Tensors, input_tensors: Sequence[Tensors],
                opts: Any = None) -> Work:
        comm, root = self.communicator, _root(opts)
        blocks = self._check_even(input_tensors[0]) if comm.rank == root else []
        work = self._collective(output_tensors, opts)
        send = work.stage(blocks, reads=True) if blocks else None
        recv = work.stage(_one(output_tensors), writes=True)
        _issue(work, comm.scatter, comm.iscatter, send, recv, root=root)
        return work.submit()

    def _alltoall(self, outputs: Tensors, inputs: Tensors, opts: Any,
                  recv_counts: list[int] | None, send_counts: list[int] | None) -> Work:
        work = self._collective(outputs, opts)
        send = work.stage(inputs, reads=True)
        recv = work.stage(outputs, writes=True)
        _issue(work, self.communicator.alltoall, self.communicator.ialltoall,
               self._apart(send, recv), recv, send_counts=send_counts, recv_counts=recv_counts)
        return work.submit()

    def alltoall(self, output_tensors: Tensors, input_tensors: Tensors, opts: Any = None) -> Work:
        return self._alltoall(output_tensors, input_tensors, opts, self._counts(output_tensors),
                              self._counts(input_tensors))

    def _split_counts(self, tensor: Tensor, rows: Sequence[int]) -> list[int]:
        ranks = self.communicator.size
        if not rows and len(tensor) % ranks != 0:
            raise ValueError(f"{ranks} ranks cannot share {len(tensor)} rows evenly")
        return [count * math.prod(tensor.shape[1:])
                for count in rows or [len(tensor) // ranks] * ranks]

    @short.accepts(short.all_to_all_single, marks=(timedelta,))
    def all_to_all_single(self, output: Tensor, input: Tensor, output_split_sizes: Sequence[int],
                          input_split_sizes: Sequence[int], opts: Any = None) -> Work:
        recv_counts = self._split_counts(output, output_split_sizes)
        send_counts = self._split_counts(input, input_split_sizes)
        if output_split_sizes or input_split_sizes:
            return self._alltoall([output], [input], opts, recv_counts, send_counts)
        return self._alltoall([output], [input], opts, None, None)

    # The names that PyTorch 2.12 and earlier use.
    _allgather_base = all_gather_single
    _reduce_scatter_base = reduce_scatter_single
    allgather_into_tensor_coalesced = all_gather_single_coalesced
    reduce_scatter_tensor_coalesced = reduce_scatter_single_coalesced
    alltoall_base = all_to_all_single

    # ---- Messages ----

    def send(self, tensors: Tensors, dstRank: int, tag: int = 0) -> Work:
        work = self._work(_one(tensors))
        self._backlog.hold_back_current_streams()
        data = work.staging.stage(_one(tensors), reads=True)
        work.requests.append(self.communicator.isend(data, dstRank, tag))
        return work

    def recv(self, tensors: Tensors, srcRank: int, tag: int = 0) -> Work:
        if tag < 0:
            raise ValueError(f"the tag {tag} is negative")
        self._backlog.poll_oldest_receives()
        work = self._work(_one(tensors), receives=True)
        data = work.staging.stage(_one(tensors), writes=True)
        work.envelope, work.expected_bytes = (srcRank, tag), data.nbytes
        work.requests.append(self.communicator.ireceive(data, srcRank, tag))
        return work.submit()

    def recv_anysource(self, tensors: Tensors, tag: int = 0) -> Work:
        return self.recv(tensors, rondo.ANY_RANK, tag)

    def _start_coalescing(self, device: torch.device) -> None:
        self._batch = self._work([], receives=True)

    def _end_coalescing(self, device: torch.device) -> Work | None:
        batch, self._batch = self._batch, None
        return batch

    # ---- Barriers ----

    @short.accepts(short.barrier, marks=(timedelta,))
    def barrier(self, opts: Any = None) -> Work:
        work = self._collective([], opts)
        _issue(work, self.communicator.barrier, self.communicator.ibarrier)
        self._backlog.poll_receives()
        return work.submit()

    def monitored_barrier(self, timeout: timedelta | None = None,
                          wait_all_ranks: bool = False) -> None:
        """A barrier whose failure names every rank that has not come in time."""
        self._await_all_ranks(timeout)
        self._deliver_all()

    def _await_all_ranks(self, timeout: timedelta | None) -> None:
        comm = self.communicator
        if comm.rank != 0:
            comm.send_receive(b"", 0, bytearray(), 0, send_tag=_ROLL_CALL_TAG,
                              recv_tag=_ROLL_CALL_TAG)
            return
        seconds = seconds_in(timeout) or comm.timeout or math.inf
        awaited = {rank: comm.ireceive(bytearray(), rank, _ROLL_CALL_TAG)
                   for rank in range(1, comm.size)}
        for _ in attempts(seconds):
            awaited = {rank: request for rank, request in awaited.items() if not request.test()}
            if not awaited:
                rondo.wait_all([comm.isend(b"", rank, _ROLL_CALL_TAG)
                                for rank in range(1, comm.size)])
                return
        cause = f"ranks {list(awaited)} did not reach a monitored barrier in {seconds:g} s"
        comm.abort(cause)
        raise rondo.TimedOutError(cause)

    # ---- The group itself ----

    def set_timeout(self, timeout: timedelta) -> None:
        seconds = seconds_in(timeout)
        self.communicator.timeout = seconds and max(seconds, 1e-3)

    def _deliver_all(self) -> None:
        """But for receives that are still waiting, whose messages may never be sent."""
        self._backlog.end_collectives(waits=True)
        self._backlog.poll_receives()
        self._backlog.hold_back_current_streams()

    def close_waiters(self) -> None:
        """Follows the rank's leaving of the group, which ends the receives."""
        self._waiters.close()
        self._receive_waiters.close()

    def shutdown(self) -> None:
        self._waiters.close()  # first, since a future's callback may start further calls
        self._deliver_all()
        self._on_shutdown(self)

    def abort(self) -> None:
        self.communicator.abort("its process group was aborted")
        self._on_shutdown(self)

    # PyTorch keeps the rest in a group's C++ back ends, of which this has none. C++ asks by the
    # names in camel case.

    @property
    def _device_types(self) -> list[torch.device]:
        return [torch.device("cpu"), torch.device("cuda")]

    def getBackendName(self) -> str:
        return "rondo"

    def getGroupName(self) -> str:
        return self._name

    def setGroupName(self, name: str) -> None:
        self._name = name

    def getGroupDesc(self) -> str:
        return self._description

    def setGroupDesc(self, description: str) -> None:
        self._description = description
