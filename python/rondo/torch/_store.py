"""A store for torch.distributed that needs no route to rank 0, since it works over the cables.

Rank 0 keeps the keys in a HashStore, and a thread there answers the others' messages. Every answer
comes at once: a rank that waits for a key asks again and again, as with PyTorch's FileStore. The
thread ends when all the other ranks have said that they leave.
"""
import marshal
import math
import os
import select
import threading
from contextlib import suppress
from datetime import timedelta
from typing import Any, Sequence

import torch.distributed as dist
from torch.distributed import HashStore, PrefixStore, Store  # type: ignore[attr-defined]

import rondo

from .. import _core
from .._request import attempts
from ._work import seconds_in

__all__ = ["CableStore", "PrefixStore", "Store", "underlying"]  # PyTorch's stubs hide its two

_KNOCK, _QUESTION, _ANSWER = range(3)  # tags
_LONGEST_PAUSE = 0.02


def underlying(store: Store) -> Store:
    while isinstance(store, PrefixStore):
        store = store.underlying_store
    return store


def _send(comm: rondo.Communicator, value: Any, to: int, tag: int) -> None:
    comm.send(marshal.dumps(value, 4), to, tag)


def _receive(comm: rondo.Communicator, source: int, tag: int) -> Any:
    message = bytearray(comm.probe(source, tag).length)
    comm.receive(message, source, tag)
    return marshal.loads(message)


class _Keeper:
    """Rank 0's side."""

    def __init__(self, comm: rondo.Communicator) -> None:
        self._comm = comm
        self._keys = HashStore()
        self._lock = threading.Lock()
        self._leavers: dict[int, str | None] = {}  # by rank: the exception that ended it
        self._thread = threading.Thread(target=self._serve, name="rondo-store", daemon=True)
        self._thread.start()

    def _why_not_to_wait(self, keys: list[str]) -> str | None:
        for rank, cause in self._leavers.items():
            if cause:
                return f"rank {rank} ended with {cause}, while another waits for the keys {keys}"
        if 0 < len(self._leavers) == self._comm.size - 1:
            return f"all the other ranks have ended, and none has set the keys {keys}"
        return None

    def answer(self, method: str, arguments: Sequence[Any]) -> tuple[Any, str | None]:
        """The result, or the cause of a failure. A key that is not there yet gives None."""
        with self._lock:
            if method == "leave":
                self._leavers[arguments[0]] = arguments[1]
                return None, None
            if method in ("get", "wait"):
                keys = arguments[0] if method == "wait" else [arguments[0]]
                if not self._keys.check(keys):
                    return None, self._why_not_to_wait(keys)
                if method == "wait":
                    return True, None
            try:
                return getattr(self._keys, method)(*arguments), None
            except Exception as error:
                return None, f"{method}: {error}"

    def _await_knock(self) -> int:
        """Sleeps outside rondo. A thread that waited inside would take over moving the program's
        calls, and each of those would then cost a switch of threads."""
        knock = self._comm.ireceive(bytearray(), tag=_KNOCK)
        descriptor = self._comm.completion_descriptor()
        poller = select.poll()
        poller.register(descriptor, select.POLLIN)
        while not knock.test():
            poller.poll()
            os.read(descriptor, 8)
        arrival = knock.wait()
        assert arrival
        return arrival.source

    def _serve(self) -> None:
        with suppress(rondo.Error):  # the job has failed, which every rank finds out for itself
            while len(self._leavers.keys() - {0}) < self._comm.size - 1:
                asker = self._await_knock()
                method, arguments = _receive(self._comm, asker, _QUESTION)
                _send(self._comm, self.answer(method, arguments), asker, _ANSWER)

    def join(self) -> None:
        self._thread.join()


class CableStore(Store):
    """All ranks of a job make it together."""

    timeout: timedelta  # Store has it, but not its stubs

    def __init__(self, job: rondo.Communicator) -> None:
        super().__init__()
        self._comm = job.group(range(job.size))
        job._groups.discard(self._comm)  # the others may use it after this rank has left the job
        self._lock = threading.Lock()
        self._keeper = _Keeper(self._comm) if job.rank == 0 else None

    def close(self, cause: BaseException | None = None) -> None:
        """On rank 0 it waits until the other ranks have called it too, unless there is a cause."""
        with suppress(rondo.Error):
            self._ask("leave", self._comm.rank, None if cause is None else ascii(cause))
        if self._keeper and cause is not None:
            _core.leave(self._comm._handle, None)
        if self._keeper:
            self._keeper.join()

    def _ask(self, method: str, *arguments: object) -> Any:
        if self._keeper:
            result, failure = self._keeper.answer(method, arguments)
        else:
            with self._lock:
                self._comm.send(b"", 0, _KNOCK)
                _send(self._comm, (method, arguments), 0, _QUESTION)
                result, failure = _receive(self._comm, 0, _ANSWER)
        if failure:
            raise dist.DistStoreError(failure)
        return result

    def _insist(self, method: str, keys: str | list[str], timeout: timedelta | None) -> Any:
        seconds = seconds_in(timeout or self.timeout) or math.inf
        for _ in attempts(seconds, _LONGEST_PAUSE):
            result = self._ask(method, keys)
            if result is not None:
                return result
            self._comm.iprobe()  # raises once the job has failed, also on rank 0
        raise dist.DistStoreError(f"wait timeout after {seconds:g} s, keys: {keys}")

    def set(self, key: str, value: str | bytes) -> None:
        self._ask("set", key, value)

    def get(self, key: str) -> bytes:
        return bytes(self._insist("get", key, None))

    def wait(self, keys: list[str], timeout: timedelta | None = None) -> None:
        self._insist("wait", list(keys), timeout)

    def check(self, keys: list[str]) -> bool:
        return bool(self._ask("check", list(keys)))

    def add(self, key: str, value: int) -> int:
        return int(self._ask("add", key, value))

    def append(self, key: str, value: str | bytes) -> None:
        self._ask("append", key, value)

    def compare_set(self, key: str, expected_value: str | bytes,
                    desired_value: str | bytes) -> bytes:
        return bytes(self._ask("compare_set", key, expected_value, desired_value))

    def delete_key(self, key: str) -> bool:
        return bool(self._ask("delete_key", key))

    def num_keys(self) -> int:
        return int(self._ask("num_keys"))

    def list_keys(self) -> list[str]:
        return list(self._ask("list_keys"))

    def has_extended_api(self) -> bool:
        return True

    def clone(self) -> "CableStore":
        return self

    # C++ asks for these two by its own names.
    deleteKey = delete_key
    getNumKeys = num_keys
