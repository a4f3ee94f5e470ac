"""Data-parallel training that outlasts the death of a rank, and takes it back, with no checkpoint.

A step first makes the replicas agree on its gradients, and only then does the optimiser move. So
whatever fails, each rank holds the state of some whole step.

The program's own code runs between the calls, and may step a scheduler or make collectives. So the
ranks must agree on where they are in the program too. Each counts its *position*, which is even
while a call's work is still to do, and odd from then until the next call. They compare positions at
the start and the end of each call, and after each recovery:

- A rank that has just rejoined, or that lacks a step which another has taken, is sent the state of
  one that is furthest on.
- A rank that is still in an earlier call returns from it, and the others wait for it.

Invariant: no rank returns from a call before all have done its work. So a rank that is in an
earlier call than another lacks nothing, and catches up by running the program's own code.

The Replicas of one communicator share the position, since that earlier call may be another's. They
are numbered in the order of their making, and state passes only between those of one number. A rank
that rejoins starts the program anew and makes the first, so none is let in once there is a second.
"""
import warnings
from array import array
from contextlib import suppress
from dataclasses import dataclass
from typing import Callable, NamedTuple, Sequence
from weakref import WeakKeyDictionary

import torch
from torch import nn

import rondo

from .. import _core
from ._admission import LoopHistory
from ._averaging import Averaging
from ._serializing import broadcast
from ._training_state import Stateful, TrainingState

_NO_STATE = -1  # a position


@dataclass
class _Progress:
    """How far this rank is in its calls to all the Replicas of one communicator."""

    position: int
    tried_at_return: int  # the count of collectives at the end of the last call
    replicas_made: int = 0
    is_in_call: bool = False


_progress_of: WeakKeyDictionary[rondo.Communicator, _Progress] = WeakKeyDictionary()


class _Status(NamedTuple):
    position: int
    number: int  # of the Replicas that it is calling
    is_stale: int  # it has a state, but is to be sent the others' once all are at one position
    joined_in: int  # the epoch
    own_collectives: int  # that the program made ahead of this call
    is_arriving: int  # it has just rejoined, and is making its Replicas


def _lacks_state(status: _Status, positions: set[int]) -> bool:
    if len(positions) == 1:
        return bool(status.is_stale)
    return status.position == _NO_STATE or (status.position % 2 == 0
                                            and status.position < max(positions))


def _check_one_number(statuses: list[_Status], latest: int) -> None:
    start_of_call = latest - latest % 2
    if len({status.number for status in statuses
            if status.position >= start_of_call or status.position == _NO_STATE}) > 1:
        raise rondo.MismatchError("the ranks are calling different Replicas; all must make them, "
                                  "and call them, in one order")


class Replicas:
    """Keeps a model, its optimiser and its schedulers the same on all ranks, down to the last bit.

    All ranks make it together, and so does one that has just rejoined. It stands in for
    DistributedDataParallel, and needs no process group. `extra_state` lists any other objects with
    `state_dict` and `load_state_dict` whose state a rank that rejoins must get.

    Several may use one communicator, but no rank rejoins once the second has been made.
    """

    def __init__(self, comm: rondo.Communicator, model: nn.Module, optimizer: torch.optim.Optimizer,
                 *, extra_state: Sequence[Stateful] = ()) -> None:
        self.comm = comm
        self.model = model
        self.optimizer = optimizer
        self.steps = 0
        arrival = comm.last_recovery
        self._is_arriving = arrival.old_rank < 0 and comm not in _progress_of
        self._progress = _progress_of.setdefault(comm, _Progress(0, self._collectives_tried()))
        self._enter()
        self._progress.position = _NO_STATE if self._is_arriving else self._progress.position + 1
        self._progress.replicas_made += 1
        self._number = self._progress.replicas_made
        self._joined_in = arrival.epoch if self._is_arriving else 0
        self._is_stale = True  # models may differ at first
        self._has_been_called = False
        self._history = LoopHistory()
        self._state = TrainingState(model, optimizer, extra_state)
        self._averaging = Averaging(comm, self._state, self._joined_in)
        self._run(lambda count: None)
        self._is_arriving = False

    def step(self, backward: Callable[[], object]) -> None:
        """Takes one step, and lets in any rank that is waiting.

        `backward` computes this rank's gradients, for its share of batch number `steps` by
        `comm.rank` and `comm.size`. It may make collectives, and is called again if a rank dies.
        """
        self._enter()
        self._prepare_first_call()
        self._averaging.watch_parameters()
        self._run(lambda count: self._step(backward, count))

    def grow(self) -> None:
        """Admits any rank that is waiting to rejoin, without taking a step.

        The new rank continues from where it made its Replicas, and the others continue from this
        call.
        """
        self._enter()
        self._prepare_first_call()
        self._run(lambda count: self._grow())

    # ---- Keeping in step ----

    def _collectives_tried(self) -> int:
        return _core.collectives_tried(self.comm._handle)

    def _enter(self) -> None:
        if self._progress.is_in_call:
            raise rondo.InvalidError("the function that Replicas.step calls may not use a Replicas")
        self._own_collectives = self._collectives_tried() - self._progress.tried_at_return
        # It is even already if `backward` has raised.
        self._progress.position += self._progress.position % 2

    def _prepare_first_call(self) -> None:
        if not self._has_been_called:
            # Since a rejoin, the program may have made a scheduler, or stepped one yet again.
            self._state.find_schedulers()
            self._is_stale = self._joined_in > 0
            self._has_been_called = True

    def _run(self, work: Callable[[int], None]) -> None:
        """Repeats `work` until it, or another rank's, has made the position odd."""
        self._progress.is_in_call = True
        try:
            while True:
                try:
                    own_collectives = self._meet()
                    if self._progress.position % 2:
                        return
                    work(own_collectives)
                except rondo.PeerFailedError:
                    self.comm.recover()
        finally:
            self._progress.is_in_call = False
            self._progress.tried_at_return = self._collectives_tried()

    def _gather_statuses(self) -> list[_Status]:
        own = array("q", _Status(self._progress.position, self._number, self._is_stale,
                                 self._joined_in, self._own_collectives, self._is_arriving))
        self.comm.allgather(own, everyones := own * self.comm.size)
        return [_Status(*everyones[start:start + len(own)])
                for start in range(0, len(everyones), len(own))]

    def _meet(self) -> int:
        """Returns once all ranks have one position and one state, or if this one is in an earlier
        call. The result is the number of the program's own collectives ahead of the latest call."""
        while True:
            statuses = self._gather_statuses()
            positions = {status.position for status in statuses}
            latest = max(positions)
            if latest == _NO_STATE:
                raise rondo.ExcludedError("no rank that is left has the model")
            _check_one_number(statuses, latest)
            if any(_lacks_state(status, positions) for status in statuses):
                self._share_state(statuses, _lacks_state(statuses[self.comm.rank], positions))
                continue
            count = max(status.own_collectives for status in statuses if status.position == latest)
            behind = [status for status in statuses if status.position < latest]
            # A rank that has just rejoined will make only those that come before `step`.
            if count and any(not status.is_arriving or self._history.first for status in behind):
                self._fail_own_collectives(is_behind=self._progress.position < latest)
            if self._progress.position < latest or not behind:
                return count

    def _fail_own_collectives(self, *, is_behind: bool) -> None:
        """Some ranks left the last call just before a death, and the program's collectives then
        failed there. The rest have yet to make those, which must fail for them too."""
        if is_behind:
            with suppress(rondo.PeerFailedError):
                self.comm.barrier()
            return
        self.comm.barrier()  # or the abort could overtake the statuses
        self.comm.abort("this collective has failed on other ranks, which have gone on")
        self.comm.recover()

    def _share_state(self, statuses: list[_Status], is_wanted: bool) -> None:
        root = max(range(len(statuses)), key=lambda rank: (
            statuses[rank].position, not statuses[rank].is_stale, -statuses[rank].joined_in))
        latest = statuses[root].position
        own = None
        if self.comm.rank == root:
            own = self.steps, tuple(self._history), self._state.save(with_gradients=latest % 2 == 1)
        if received := broadcast(self.comm, own, root, wanted=is_wanted):
            self.steps, self._history = received[0], LoopHistory(*received[1])
            self._state.load(received[2])
            self._averaging.watch_parameters()
        if is_wanted:
            self._averaging.note_agreement()
            self._is_stale = False
            # One that has just rejoined has yet to enter the call that the others are in.
            is_new = self._progress.position == _NO_STATE
            self._progress.position = latest - 1 if is_new and latest % 2 == 0 else latest

    # ---- The calls' work ----

    def _grow(self) -> None:
        self._history = self._history.after_grow()
        self._progress.position += 1
        if self._progress.replicas_made == 1:
            self.comm.grow()

    def _step(self, backward: Callable[[], object], own_collectives: int) -> None:
        if self._progress.replicas_made > 1:
            self._warn("it would start the program anew, and the communicator has had several "
                       "Replicas; train the models with one, over an nn.ModuleList")
        elif self._history.admits(own_collectives):
            if self.comm.grow().joined:
                return
        elif self._history.needs_grow():
            self._warn("the loop has made collectives ahead of every Replicas.step so far; end "
                       "the loop's body with Replicas.grow()")
        self._compute_gradients(backward)
        self.optimizer.step()
        self._averaging.note_agreement()
        self.steps += 1
        self._history = self._history.after_step(own_collectives)
        self._progress.position += 1

    def _warn(self, reason: str) -> None:
        if self.comm.last_recovery.epoch > 0:
            warnings.warn(f"no rank can rejoin, since {reason}")

    def _compute_gradients(self, backward: Callable[[], object]) -> None:
        buffers = self._averaging.copy_buffers()
        self.model.zero_grad()
        self.optimizer.zero_grad()
        try:
            backward()
            self._averaging.agree()
        except rondo.PeerFailedError:
            self._state.set_buffers(buffers, are_own=True)
            raise
