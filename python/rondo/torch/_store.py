"""A store for torch.distributed that needs no route to rank 0, since it works over the cables.

Rank 0 keeps the keys in a HashStore, and a thread there answers the others' messages. Every answer
comes at once: a rank that waits for a key asks again and again, as with PyTorch's FileStore.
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
from torch._C._distributed_c10d import HashStore, Store

import rondo

from .._request import attempts
from ._work import seconds_in

_KNOCK, _QUESTION, _ANSWER = range(3)  # tags
_LONGEST_PAUSE = 0.02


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
        self._thread = threading.Thread(target=self._serve, name="rondo-store", daemon=True)
        self._thread.start()

    def answer(self, method: str, arguments: Sequence[Any]) -> tuple[Any, str | None]:
        """The result, or the cause of a failure. A key that is not there yet gives None."""
        with self._lock:
            if method == "get" and not self._keys.check([arguments[0]]):
                return None, None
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
            while (asker := self._await_knock()) != 0:
                _send(self._comm, self.answer(*_receive(self._comm, asker, _QUESTION)), asker,
                      _ANSWER)

    def stop(self) -> None:
        with suppress(rondo.Error):
            self._comm.send(b"", 0, _KNOCK)
        self._thread.join()


class CableStore(Store):
    """All ranks of a job make it together."""

    timeout: timedelta  # Store has it, but not its stubs

    def __init__(self, job: rondo.Communicator) -> None:
        super().__init__()
        self._comm = job.group(range(job.size))
        self._lock = threading.Lock()
        self._keeper = _Keeper(self._comm) if job.rank == 0 else None

    def close(self) -> None:
        """The other ranks must have no more questions."""
        if self._keeper:
            self._keeper.stop()
        self._comm.close()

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
            if result is not None and result is not False:
                return result
            self._comm.iprobe()  # raises once the job has failed, also on rank 0
        raise dist.DistStoreError(f"wait timeout after {seconds:g} s, keys: {keys}")

    def set(self, key: str, value: str | bytes) -> None:
        self._ask("set", key, value)

    def get(self, key: str) -> bytes:
        return bytes(self._insist("get", key, None))

    def wait(self, keys: list[str], timeout: timedelta | None = None) -> None:
        self._insist("check", list(keys), timeout)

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

    def has_extended_api(self) -> bool:
        return True

    def clone(self) -> "CableStore":
        return self

    # C++ asks for these two by its own names.
    deleteKey = delete_key
    getNumKeys = num_keys
