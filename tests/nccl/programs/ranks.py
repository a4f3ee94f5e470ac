"""What the ranks' programs share. No kernel runs here, so tensors are made on the CPU and copied.

Every rank draws the inputs of all ranks, and so can work out each result alone.
"""
import ctypes
import os
import time
import unittest
from pathlib import Path

import torch

import rondo

RANK, SIZE = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
NEXT, PREVIOUS, LAST = (RANK + 1) % SIZE, (RANK - 1) % SIZE, SIZE - 1
GPU = torch.device("cuda:0")
FRONT = Path(rondo.__file__).parent / "lib/rondo/libnccl.so.2"
UNEVEN = [rank * 300 for rank in range(SIZE)]  # lengths, of which one is 0
DRAWS = torch.Generator().manual_seed(0)
torch.set_num_threads(1)


def draw(*shape, dtype=torch.float32):
    """A fresh input for each rank: small numbers, which every type adds up exactly."""
    return torch.randint(1, 3, (SIZE, *shape), generator=DRAWS).to(dtype)


def gpu(tensor):
    return tensor.contiguous().to(GPU)


def blank(*shape, dtype=torch.float32):
    """An output that holds no possible result."""
    return gpu(torch.full(shape, 99, dtype=dtype))


def same(result, expected):
    result = result.cpu()
    if (result.dtype, result.shape) != (expected.dtype, expected.shape):
        raise AssertionError(f"{result!r} is not of the kind of {expected!r}")
    if not torch.equal(result, expected):
        raise AssertionError(f"{(result != expected).sum()} differ: {result} is not {expected}")


def captured(calls):
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        calls()
    return graph


def replayed(graph, source, result, inputs):
    """The result for each input. The CPU runs ahead, so only the stream keeps them in order."""
    inputs = inputs.pin_memory()
    results = torch.zeros(len(inputs), *result.shape, dtype=result.dtype).pin_memory()
    for given, taken in zip(inputs, results):
        source.copy_(given, non_blocking=True)
        graph.replay()
        taken.copy_(result, non_blocking=True)
    torch.cuda.synchronize()
    return results


def is_rondos(function):
    """Whether a function of ctypes lies in the front that is installed with this Python."""
    own = getattr(ctypes.CDLL(FRONT), function.__name__)
    return ctypes.cast(function, ctypes.c_void_p).value == ctypes.cast(own, ctypes.c_void_p).value


def threads():
    return [path.read_text().strip() for path in Path("/proc/self/task").glob("*/comm")]


def await_that(condition):
    while not condition():
        time.sleep(0.01)


def post(name, content=b""):
    """Tells the other ranks something through their common folder, past rondo."""
    Path(f"{name}.part").write_bytes(content)
    Path(f"{name}.part").rename(name)


def fetch(name):
    await_that(Path(name).exists)
    return Path(name).read_bytes()


def meet(name, ranks=range(SIZE)):
    post(f"{name}-{RANK}")
    for rank in ranks:
        fetch(f"{name}-{rank}")


def say(text):
    os.write(1, f"rank {RANK} {text}\n".encode())  # at once, since the ranks share the output


def run(*cases):
    """Runs classes of tests in this order, in one job, since importing PyTorch takes seconds."""
    suite = unittest.TestSuite(map(unittest.defaultTestLoader.loadTestsFromTestCase, cases))
    result = unittest.TextTestRunner(failfast=True).run(suite)
    if not result.wasSuccessful():
        os._exit(1)  # which ends the job, where tidying up might wait for the others
    say("passed")
