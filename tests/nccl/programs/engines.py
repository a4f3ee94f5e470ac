"""vLLM's and SGLang's own wrappers of NCCL, on a Gloo group, as the engines set them up."""
import unittest

import torch
import torch.distributed as dist
from sglang.srt.distributed.device_communicators import pynccl as sglang
from vllm.distributed.device_communicators import pynccl as vllm

from ranks import (GPU, LAST, NEXT, PREVIOUS, RANK, SIZE, UNEVEN, blank, captured, draw, gpu,
                   is_rondos, replayed, run, same, threads)


class Wrapper:
    """What the two have in common."""

    def test_it_is_enabled_and_has_loaded_rondo(self):
        self.assertEqual((self.comm.available, self.comm.disabled), (True, False))
        self.assertTrue(is_rondos(self.comm.nccl.lib.ncclAllReduce))
        self.assertEqual(threads().count("rondo-relay"), 1)

    def test_all_reduce(self):
        for dtype in torch.bfloat16, torch.float16, torch.float32, torch.int64:
            inputs, result = draw(4, 1024, dtype=dtype), blank(4, 1024, dtype=dtype)
            self.all_reduce(gpu(inputs[RANK]), result)
            same(result, inputs.sum(0))

    def test_all_gather(self):
        inputs, whole = draw(1000), blank(SIZE, 1000)
        self.comm.all_gather(whole, gpu(inputs[RANK]))
        same(whole, inputs)

    def test_reduce_scatter(self):
        inputs, share = draw(SIZE, 1000), blank(1000)
        self.comm.reduce_scatter(share, gpu(inputs[RANK]))
        same(share, inputs.sum(0)[RANK])

    def test_uneven_gather(self):
        expected, whole = draw(sum(UNEVEN), 4)[0], blank(sum(UNEVEN), 4)
        self.gather_unevenly(whole, gpu(expected.split(UNEVEN)[RANK]), sizes=UNEVEN)
        same(whole, expected)

    def test_uneven_reduce_scatter(self):
        inputs, share = draw(sum(UNEVEN), 4), blank(UNEVEN[RANK], 4)
        self.reduce_unevenly(share, gpu(inputs[RANK]), sizes=UNEVEN)
        same(share, inputs.sum(0).split(UNEVEN)[RANK])

    def test_broadcast(self):
        inputs = draw(1000)
        tensor = gpu(inputs[RANK])
        self.comm.broadcast(tensor, LAST)
        same(tensor, inputs[LAST])

    def test_a_pipeline(self):
        expected = draw(1000)[0]
        tensor = gpu(expected) if RANK == 0 else blank(1000)
        if RANK > 0:
            self.comm.recv(tensor, PREVIOUS)
        if RANK < LAST:
            self.comm.send(tensor, NEXT)
        same(tensor, expected)

    def test_captured_calls(self):
        source, summed, whole = blank(SIZE, 64), blank(SIZE, 64), blank(SIZE, 64)

        def layer():
            self.all_reduce(source, summed)
            self.all_to_all(whole.view(-1), summed.view(-1))
        inputs = draw(20, SIZE, 64)
        same(replayed(captured(layer), source, whole, inputs[RANK]),
             inputs.sum(0)[:, [RANK] * SIZE])


class Sglang(Wrapper, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.comm = sglang.PyNcclCommunicator(ON_CPU, GPU)
        cls.enterClassContext(cls.comm.change_state(enable=True))
        cls.all_reduce, cls.all_to_all = cls.comm.outplace_all_reduce, cls.comm.all_to_all_single
        cls.gather_unevenly, cls.reduce_unevenly = cls.comm.all_gather, cls.comm.reduce_scatter

    def test_a_communicator_with_settings(self):
        comm = sglang.PyNcclCommunicator(ON_CPU, GPU, is_symmetric_memory_enabled=True)
        inputs = draw(1024)
        tensor = gpu(inputs[RANK])
        window = comm.register_comm_window_raw(tensor.data_ptr(), tensor.nbytes)
        with comm.change_state(enable=True):
            comm.all_reduce(tensor)
        same(tensor, inputs.sum(0))
        comm.deregister_comm_window(window)


class Vllm(Wrapper, unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        cls.comm = vllm.PyNcclCommunicator(ON_CPU, GPU)
        cls.addClassCleanup(cls.comm.destroy)
        cls.all_reduce = cls.comm.all_reduce
        cls.gather_unevenly, cls.reduce_unevenly = cls.comm.all_gatherv, cls.comm.reduce_scatterv

    def all_to_all(self, output, tensor):
        lengths = [len(tensor) // SIZE] * SIZE
        self.comm.all_to_all_single(output, tensor, lengths, lengths)

    def test_uneven_scatter(self):
        whole, share = draw(sum(UNEVEN), 4)[0], blank(UNEVEN[RANK], 4)
        self.comm.scatter(share, gpu(whole), UNEVEN, root=1)
        same(share, whole.split(UNEVEN)[RANK])

    def test_batch_isend_irecv(self):
        inputs, received = draw(1000), blank(1000)
        self.comm.batch_isend_irecv([dist.P2POp(dist.irecv, received, PREVIOUS),
                                     dist.P2POp(dist.isend, gpu(inputs[RANK]), NEXT)])
        same(received, inputs[PREVIOUS])

    def test_it_works_after_sleeping(self):
        self.comm.suspend()
        self.comm.resume()
        self.test_all_reduce()

    def test_destroying_a_group_of_some_ranks_harms_no_other(self):
        halves = [dist.new_group(range(first, SIZE, 2), backend="gloo") for first in (0, 1)]
        comm, inputs = vllm.PyNcclCommunicator(halves[RANK % 2], GPU), draw(1000)
        if comm.world_size > 1:
            same(comm.all_reduce(gpu(inputs[RANK])), inputs[RANK % 2::2].sum(0))
        comm.destroy()
        self.test_all_reduce()


class Ending(unittest.TestCase):
    def test_a_communicator_outlives_the_process_group(self):
        comm, inputs = vllm.PyNcclCommunicator(ON_CPU, GPU), draw(1000)
        dist.destroy_process_group()
        same(comm.all_reduce(gpu(inputs[RANK])), inputs.sum(0))
        comm.destroy()


torch.cuda.set_device(GPU)
dist.init_process_group("nccl")
ON_CPU = dist.new_group(backend="gloo")
run(Sglang, Vllm, Ending)
