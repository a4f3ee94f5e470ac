"""Runs ranks as forks of the test's process, which spares each the seconds of importing PyTorch."""
import gc
import multiprocessing
import os
import pickle
import signal
import sys
import tempfile
import time
import traceback
from multiprocessing.connection import wait
from pathlib import Path

import torch
import torch._dynamo  # or each rank's first optimiser would import it
import torch.distributed as dist

sys.path.append(str(Path(__file__).resolve().parents[1] / "system"))
from support import environment  # noqa: E402

SECONDS = 120

torch.set_num_threads(1)


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def _live(body, rank, settings, path):
    gc.freeze()  # or a collection would copy the whole of the parent's heap
    variables = environment(**settings)
    os.environ.clear()
    os.environ.update(variables)
    try:
        outcome = body(rank), None
    except BaseException:
        outcome = None, traceback.format_exc()
    path.write_bytes(pickle.dumps(outcome))


def run_ranks(body, size, **settings):
    """What body(rank) returns on each rank. One that dies is started again, to rejoin."""
    with tempfile.TemporaryDirectory(prefix="rondo-test-") as folder:
        settings = {"RONDO_TOPOLOGY": f"ring:{size}", "RONDO_SIZE": size, "TEST_FOLDER": folder,
                    "RONDO_JOB": Path(folder).name, "GLOO_SOCKET_IFNAME": "lo", **settings}
        paths = [Path(folder, str(rank)) for rank in range(size)]
        running = {}

        def start(rank, **more):
            process = multiprocessing.get_context("fork").Process(
                target=_live, args=(body, rank, {**settings, "RONDO_RANK": rank, **more},
                                    paths[rank]))
            process.start()
            running[process.sentinel] = rank, process

        for rank in range(size):
            start(rank)
        deadline = time.monotonic() + SECONDS
        try:
            while running and (ended := wait(list(running), deadline - time.monotonic())):
                rank, process = running.pop(ended[0])
                process.join()
                if process.exitcode == -signal.SIGKILL:
                    start(rank, RONDO_REJOIN=1)
        finally:
            for _, process in running.values():
                process.kill()
                process.join()
        outcomes = [pickle.loads(path.read_bytes()) if path.exists() else (None, "it did not end\n")
                    for path in paths]
    failures = [f"rank {rank}: {text}" for rank, (_, text) in enumerate(outcomes) if text]
    assert not failures, "".join(failures)
    return [result for result, _ in outcomes]


def run_in_process_group(body, size):
    def with_group(rank):
        dist.init_process_group("rondo", init_method=f"file://{os.environ['TEST_FOLDER']}/store",
                                rank=rank, world_size=size)
        result = body(rank)
        if dist.is_initialized():
            dist.destroy_process_group()
        return result
    return run_ranks(with_group, size)


def run_as_launched(body, size, **settings):
    """With a launcher's variables, and a port at which PyTorch's own store could not start."""
    def launched(rank):
        os.environ.update(RANK=str(rank), WORLD_SIZE=str(size), LOCAL_WORLD_SIZE="1",
                          MASTER_ADDR="localhost", MASTER_PORT="none",
                          TORCHELASTIC_RUN_ID=os.environ["RONDO_JOB"])
        result = body(rank)
        if dist.is_initialized():
            dist.destroy_process_group()
        sys.modules["rondo.torch._starting"]._close_jobs()  # a fork runs no handlers at its exit
        return result
    return run_ranks(launched, size, **{"RONDO_REPLACE": "gloo", **settings})
