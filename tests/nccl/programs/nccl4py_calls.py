"""NVIDIA's nccl4py, with no process group. PyTorch only holds the buffers."""
import unittest

import nccl.core as nccl
import torch
from cuda.core import Device
from nccl.bindings.nccl import NCCLError

from ranks import (FRONT, GPU, LAST, NEXT, PREVIOUS, RANK, SIZE, blank, captured, draw, fetch, gpu,
                   post, replayed, run, same)


class Calls(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        Device(GPU.index).set_current()
        if RANK == 0:
            post("id", bytes(nccl.get_unique_id()))
        cls.comm = nccl.Communicator.init(SIZE, RANK, nccl.UniqueId.from_bytes(fetch("id")))

    @classmethod
    def tearDownClass(cls):
        cls.comm.finalize()
        cls.comm.destroy()

    def test_it_has_loaded_rondo(self):
        self.assertTrue(FRONT.samefile(nccl.get_version().libnccl.path))
        self.assertEqual((self.comm.nranks, self.comm.rank, self.comm.device.device_id),
                         (SIZE, RANK, GPU.index))

    def test_reductions(self):
        inputs, result = draw(1000), blank(1000)
        for op, expected in ((nccl.SUM, inputs.sum(0)), (nccl.PROD, inputs.prod(0)),
                             (nccl.MIN, inputs.amin(0)), (nccl.MAX, inputs.amax(0)),
                             (self.comm.create_pre_mul_sum(0.5, nccl.FLOAT32), inputs.sum(0) / 2)):
            self.comm.allreduce(gpu(inputs[RANK]), result, op)
            same(result, expected)

    def test_exchanges_among_all(self):
        inputs = draw(SIZE, 100)
        own = gpu(inputs[RANK])
        share, gathered, exchanged = blank(100), blank(SIZE, SIZE, 100), blank(SIZE, 100)
        self.comm.reduce_scatter(own, share, nccl.SUM)
        self.comm.allgather(own, gathered)
        self.comm.alltoall(own, exchanged)
        same(share, inputs.sum(0)[RANK])
        same(gathered, inputs)
        same(exchanged, inputs[:, RANK])

    def test_calls_with_a_root(self):
        inputs = draw(SIZE, 100)
        own, gathered = gpu(inputs[RANK]), blank(SIZE, SIZE, 100)
        copy, summed, share = blank(SIZE, 100), blank(SIZE, 100), blank(100)
        self.comm.broadcast(own, copy, LAST)
        self.comm.scatter(own, share, LAST)
        self.comm.reduce(own, summed, nccl.SUM, LAST)
        self.comm.gather(own, gathered, LAST)
        same(copy, inputs[LAST])
        same(share, inputs[LAST, RANK])
        if RANK == LAST:
            same(summed, inputs.sum(0))
            same(gathered, inputs)

    def test_a_captured_group(self):
        inputs, source, received = draw(20, 100), blank(100), blank(100)

        def shift():
            stream = torch.cuda.current_stream().cuda_stream
            with nccl.group():
                self.comm.recv(received, PREVIOUS, stream=stream)
                self.comm.send(source, NEXT, stream=stream)
        same(replayed(captured(shift), source, received, inputs[RANK]), inputs[PREVIOUS])

    def test_a_split_in_reverse_order(self):
        half = self.comm.split(color=RANK % 2, key=-RANK)
        inputs, whole = draw(100), blank(half.nranks, 100)
        half.allgather(gpu(inputs[RANK]), whole)
        same(whole, inputs[RANK % 2::2].flip(0))
        half.destroy()

    def test_registered_memory_from_nccl(self):
        from nccl.core.interop.torch import empty
        inputs, tensor = draw(1024), empty(1024, dtype=torch.float32)
        self.comm.register_buffer(tensor)
        self.comm.allreduce(tensor.copy_(inputs[RANK]), tensor, nccl.SUM)
        same(tensor, inputs.sum(0))
        self.comm.close_all_resources()

    def test_a_refusal_is_an_exception_and_does_no_harm(self):
        with self.assertRaisesRegex(NCCLError, "InvalidUsage"):
            self.comm.revoke()
        self.assertIn("ncclCommRevoke", self.comm.get_last_error())
        self.test_reductions()


run(Calls)
