"""torch.distributed with backend="nccl". The argument is a rank that has no cable to rank 0."""
import ctypes
import sys
import unittest
import warnings

import torch
import torch.distributed as dist
from torch.distributed import ReduceOp
from torch.overrides import TorchFunctionMode

from ranks import (GPU, LAST, NEXT, PREVIOUS, RANK, SIZE, UNEVEN, blank, captured, draw, gpu,
                   is_rondos, meet, replayed, run, same, threads)

APART = [0, int(sys.argv[1])]
TYPES = [torch.uint8, torch.int8, torch.int32, torch.int64, torch.float16, torch.bfloat16,
         torch.float32, torch.float64]
warnings.filterwarnings("ignore", category=FutureWarning)  # of the names that most programs use


class KernelsOnCpu(TorchFunctionMode):
    """For the little arithmetic with which PyTorch packs objects and unpacks them."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function is torch.cat:
            return gpu(torch.cat([part.cpu() for part in args[0]]))
        if function in (torch.sum, torch.Tensor.gt, torch.Tensor.unbind):
            args = [arg.cpu() if torch.is_tensor(arg) else arg for arg in args]
        return function(*args, **(kwargs or {}))


def check_sum(members, group):
    inputs = draw(1000)
    if RANK in members:
        tensor = gpu(inputs[RANK])
        dist.all_reduce(tensor, group=group)
        same(tensor, inputs[members].sum(0))


class FirstCommunicator(unittest.TestCase):
    def test_it_is_of_two_ranks_with_no_cable_and_shares_gloos_node(self):
        dist.init_process_group("nccl")
        pair, on_cpu = dist.new_group(APART), dist.new_group(backend="gloo")
        check_sum(APART, pair)
        dist.barrier(on_cpu)  # until which the others have not called NCCL
        check_sum(list(range(SIZE)), None)
        self.assertEqual(threads().count("rondo-relay"), 1)
        self.assertNotIn("gloo", " ".join(threads()))

    def test_the_library_is_rondos(self):
        self.assertIsInstance(dist.group.WORLD._get_backend(GPU), dist.ProcessGroupNCCL)
        self.assertTrue(is_rondos(ctypes.CDLL(None).ncclAllReduce))


class Collectives(unittest.TestCase):
    def call(self, collective, *args, **options):
        collective(*args, **options)

    def test_all_reduce(self):
        for dtype in TYPES:
            for op, reference in ((ReduceOp.SUM, torch.sum), (ReduceOp.PRODUCT, torch.prod),
                                  (ReduceOp.MIN, torch.amin), (ReduceOp.MAX, torch.amax)):
                inputs = draw(1001, dtype=dtype)
                tensor = gpu(inputs[RANK])
                self.call(dist.all_reduce, tensor, op)
                same(tensor, reference(inputs.double(), 0).to(dtype))

    def test_truth_values(self):
        inputs = draw(1000) > 1
        tensor = gpu(inputs[RANK])
        self.call(dist.all_reduce, tensor)
        same(tensor, inputs.any(0))

    def test_eight_bit_floats(self):
        inputs = draw(1000)
        tensor = gpu(inputs[RANK].to(torch.float8_e4m3fn))
        self.call(dist.all_reduce, tensor)
        same(tensor.cpu().float(), inputs.sum(0))

    def test_average(self):
        for dtype in torch.bfloat16, torch.float32, torch.int32:
            inputs = draw(1000, dtype=dtype)
            tensor = gpu(inputs[RANK] * SIZE)
            self.call(dist.all_reduce, tensor, ReduceOp.AVG)
            same(tensor, inputs.sum(0, dtype=dtype))

    def test_sum_with_a_factor_for_each_rank(self):
        factors = torch.arange(1, SIZE + 1).unsqueeze(1) / 4
        for factor in factors[RANK].item(), gpu(factors[RANK]):
            inputs = draw(1000)
            tensor = gpu(inputs[RANK])
            self.call(dist.all_reduce, tensor, dist._make_nccl_premul_sum(factor))
            same(tensor, (inputs * factors).sum(0))

    def test_reduce(self):
        inputs = draw(1000)
        tensor = gpu(inputs[RANK])
        self.call(dist.reduce, tensor, LAST)
        same(tensor, inputs.sum(0) if RANK == LAST else inputs[RANK])

    def test_broadcast(self):
        for root, inputs in enumerate(draw(SIZE, 1000)):
            tensor = gpu(inputs[RANK])
            self.call(dist.broadcast, tensor, root)
            same(tensor, inputs[root])

    def test_all_gather(self):
        inputs, whole = draw(1000), blank(SIZE, 1000)
        self.call(dist.all_gather_into_tensor, whole, gpu(inputs[RANK]))
        same(whole, inputs)

    def test_all_gather_into_lists(self):
        for lengths in [1000] * SIZE, UNEVEN:
            expected = draw(sum(lengths))[0]
            parts = [blank(length) for length in lengths]
            self.call(dist.all_gather, parts, gpu(expected.split(lengths)[RANK]))
            same(torch.cat([part.cpu() for part in parts]), expected)

    def test_reduce_scatter(self):
        inputs, share = draw(SIZE, 1000), blank(1000)
        self.call(dist.reduce_scatter_tensor, share, gpu(inputs[RANK]))
        same(share, inputs.sum(0)[RANK])

    def test_reduce_scatter_from_lists(self):
        for lengths in [1000] * SIZE, UNEVEN:
            inputs, share = draw(sum(lengths)), blank(lengths[RANK])
            self.call(dist.reduce_scatter, share, list(map(gpu, inputs[RANK].split(lengths))))
            same(share, inputs.sum(0).split(lengths)[RANK])

    def test_gather(self):
        inputs, whole = draw(1000), blank(SIZE, 1000)
        self.call(dist.gather, gpu(inputs[RANK]), list(whole) if RANK == 1 else None, 1)
        if RANK == 1:
            same(whole, inputs)

    def test_scatter(self):
        inputs, share = draw(1000), blank(1000)
        self.call(dist.scatter, share, list(gpu(inputs)) if RANK == 1 else None, 1)
        same(share, inputs[RANK])

    def test_all_to_all(self):
        inputs, whole, parts = draw(SIZE, 1000), blank(SIZE, 1000), blank(SIZE, 1000)
        self.call(dist.all_to_all_single, whole, gpu(inputs[RANK]))
        self.call(dist.all_to_all, list(parts), list(gpu(inputs[RANK])))
        same(whole, inputs[:, RANK])
        same(parts, inputs[:, RANK])

    def test_uneven_all_to_all(self):
        lengths = [UNEVEN[rank:] + UNEVEN[:rank] for rank in range(SIZE)]
        inputs = draw(sum(UNEVEN))
        expected = [row.split(sent)[RANK] for row, sent in zip(inputs, lengths)]
        whole = blank(sum(UNEVEN))
        self.call(dist.all_to_all_single, whole, gpu(inputs[RANK]), list(map(len, expected)),
                  lengths[RANK])
        same(whole, torch.cat(expected))


class AsyncCollectives(Collectives):
    """These run on a stream of the group's own."""

    def call(self, collective, *args, **options):
        collective(*args, **options, async_op=True).wait()


class OtherCalls(unittest.TestCase):
    def test_a_tensor_of_several_pieces(self):
        ramp = torch.arange(5_000_001, dtype=torch.int32)
        tensor = gpu(ramp + RANK)
        dist.all_reduce(tensor)
        same(tensor, ramp * SIZE + sum(range(SIZE)))

    def test_many_at_once(self):
        inputs = draw(20, 1000)
        tensors = gpu(inputs[RANK])
        for work in [dist.all_reduce(tensor, async_op=True) for tensor in tensors]:
            work.get_future().wait()
        same(tensors, inputs.sum(0))

    def test_coalesced(self):
        inputs = draw(3, SIZE, 100)
        own, sums = gpu(inputs[RANK]), gpu(inputs[RANK])
        shares, wholes = blank(3, 100), blank(3, SIZE, SIZE, 100)
        dist.all_reduce_coalesced(list(sums))
        for collective, outputs in ((dist.reduce_scatter_tensor, shares),
                                    (dist.all_gather_into_tensor, wholes)):
            with dist._coalescing_manager():
                for output, tensor in zip(outputs, own):
                    collective(output, tensor)
        same(sums, inputs.sum(0))
        same(shares, inputs.sum(0)[:, RANK])
        same(wholes, inputs.transpose(0, 1))

    def test_objects(self):
        objects = [{"rank": rank, "text": "x" * 100 * rank} for rank in range(SIZE)]
        everyones, gathered, scattered = [None] * SIZE, [None] * SIZE, [None]
        broadcast = objects if RANK == 1 else [None] * SIZE
        with KernelsOnCpu():
            dist.all_gather_object(everyones, objects[RANK])
            dist.broadcast_object_list(broadcast, 1)
            dist.gather_object(objects[RANK], gathered if RANK == 1 else None, 1)
            dist.scatter_object_list(scattered, objects, 1)
        self.assertEqual((everyones, broadcast, scattered), (objects, objects, [objects[RANK]]))
        self.assertEqual(gathered, objects if RANK == 1 else [None] * SIZE)

    def test_barrier(self):
        store = dist.distributed_c10d._get_default_store()
        store.add("arrived", 1)
        dist.barrier(device_ids=[GPU.index])
        self.assertEqual(store.add("arrived", 0), SIZE)

    def test_send_and_recv(self):
        inputs, tensor = draw(1000), blank(1000)
        if RANK == APART[0]:
            dist.send(gpu(inputs[0]), APART[1])
            dist.irecv(tensor, APART[1]).wait()
            same(tensor, inputs[1])
        elif RANK == APART[1]:
            dist.recv(tensor, APART[0])
            dist.isend(gpu(inputs[1]), APART[0]).wait()
            same(tensor, inputs[0])

    def test_batch_isend_irecv(self):
        inputs, received = draw(2, 600_000), blank(2, 600_000)
        own = gpu(inputs[RANK])
        for work in dist.batch_isend_irecv([
                dist.P2POp(dist.irecv, received[0], PREVIOUS), dist.P2POp(dist.isend, own[0], NEXT),
                dist.P2POp(dist.irecv, received[1], NEXT),
                dist.P2POp(dist.isend, own[1], PREVIOUS)]):
            work.wait()
        same(received, torch.stack([inputs[PREVIOUS, 0], inputs[NEXT, 1]]))

    def test_groups_that_overlap(self):
        for members in APART, [1], list(range(1, SIZE)), list(range(0, SIZE, 2)):
            check_sum(members, dist.new_group(members))

    def test_gloo_works_while_nccl_is_busy(self):
        inputs, on_cpu = draw(2, 100_000), dist.new_group(backend="gloo")
        first, second = gpu(inputs[RANK, 0]), inputs[RANK, 1].clone()
        work = dist.all_reduce(first, async_op=True)
        dist.all_reduce(second, group=on_cpu)
        work.wait()
        same(torch.stack([first.cpu(), second]), inputs.sum(0))


class Graphs(unittest.TestCase):
    def test_a_thousand_replays(self):
        inputs, tensor = draw(1000, 256), blank(256)
        graph = captured(lambda: dist.all_reduce(tensor))
        same(replayed(graph, tensor, tensor, inputs[RANK]), inputs.sum(0))

    def test_a_chain_of_calls_on_two_streams_between_eager_ones(self):
        source, share, passed, whole = blank(SIZE, 50), blank(50), blank(50), blank(SIZE, 50)

        def chain():
            dist.reduce_scatter_tensor(share, source, async_op=True).wait()
            for work in dist.batch_isend_irecv([dist.P2POp(dist.isend, share, NEXT),
                                                dist.P2POp(dist.irecv, passed, PREVIOUS)]):
                work.wait()
            dist.all_gather_into_tensor(whole, passed)
        graph = captured(chain)
        for _ in range(3):
            inputs = draw(5, SIZE, 50)
            same(replayed(graph, source, whole, inputs[RANK]), inputs.sum(0).roll(1, 1))
            check_sum(list(range(SIZE)), None)


class SecondWorld(unittest.TestCase):
    """With device_id, PyTorch makes its communicator at once, and splits it for groups."""

    @classmethod
    def setUpClass(cls):
        dist.destroy_process_group()
        meet("destroyed")  # or a rank might reach the old store, as PyTorch warns
        dist.init_process_group("nccl", device_id=GPU)
        cls.addClassCleanup(dist.destroy_process_group)

    def test_all_ranks(self):
        check_sum(list(range(SIZE)), None)

    def test_new_group(self):
        check_sum(APART, dist.new_group(APART))

    def test_split_group(self):
        halves = [list(range(first, SIZE, 2)) for first in (0, 1)]
        check_sum(halves[RANK % 2], dist.split_group(split_ranks=halves))
        check_sum(APART, dist.split_group(split_ranks=[APART]))


torch.cuda.set_device(GPU)
run(FirstCommunicator, Collectives, AsyncCollectives, OtherCalls, Graphs, SecondWorld)
