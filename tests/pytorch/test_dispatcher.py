"""What PyTorch's own tools, and its callers in C++, expect of a back end."""
import gc
import time
import unittest
import weakref
from datetime import timedelta
from unittest import mock

import torch
import torch.distributed as dist
from torch._subclasses import FakeTensorMode
from torch.distributed._functional_collectives import allow_inflight_collective_as_graph_input_ctx
from torch.distributed.tensor.debug import CommDebugMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.nn.parallel import DistributedDataParallel

from forking import run_as_launched, run_in_process_group

SIZE = 3
FUNCTIONAL = torch.ops._c10d_functional


def summed(tensor, group=None):
    dist.all_reduce(total := tensor.clone(), group=group)
    return total


def trained(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for batch in batches:
        optimizer.zero_grad()
        model(batch).square().sum().backward()
        optimizer.step()
    return [parameter.tolist() for parameter in model.parameters()]


class Observers(unittest.TestCase):
    def test_each_sees_even_a_short_blocking_allreduce(self):
        def body(rank):
            graph = make_fx(lambda tensor: summed(tensor))(torch.zeros(1))
            self.assertEqual(graph(torch.tensor([rank + 1.0])).item(), 6)
            with CommDebugMode() as mode:
                summed(torch.ones(1))
            self.assertEqual(mode.get_total_counts(), 1)
            with torch.profiler.profile(record_shapes=True) as profile:
                summed(torch.ones(5))
            events = {event.name: event for event in profile.events()}
            self.assertIn("c10d::allreduce_", events)
            self.assertEqual(events["rondo:all_reduce"].input_shapes, [[5]])
            if rank == 0:  # alone, since these move nothing
                self.assertEqual(summed(torch.ones(2, device="meta")).shape, (2,))
                with FakeTensorMode():
                    self.assertEqual(summed(torch.ones(2)).shape, (2,))
            self.assertEqual(summed(torch.ones(1)).item(), SIZE)
        run_in_process_group(body, SIZE)

    def test_compiled_code(self):
        def started(tensor):
            work = dist.all_reduce(tensor, async_op=True)
            work.wait()
            return tensor * work.is_completed()

        def body(rank):
            dist.init_process_group("gloo")
            ends = []
            for wrap in (lambda model: model, torch.compile(backend="aot_eager")):
                torch.manual_seed(rank)
                model = wrap(DistributedDataParallel(torch.nn.Linear(2, 2)))
                ends.append(trained(model, torch.randn(3, 2)))
            self.assertEqual(*ends)
            self.assertEqual(model._get_ddp_logging_data()["backend_name"], "gloo")
            for _ in range(2):
                self.assertEqual(torch.compile(started, backend="eager")(torch.ones(1)).item(), 2)
            return ends[0]
        self.assertEqual(*run_as_launched(body, 2))


class Works(unittest.TestCase):
    def test_ddp_joins_uneven_inputs_as_on_gloo(self):
        def body(rank):
            ends = []
            for group in (dist.group.WORLD, dist.new_group(backend="gloo")):
                torch.manual_seed(0)
                model = DistributedDataParallel(torch.nn.Linear(1, 1), process_group=group)
                with model.join(divide_by_initial_world_size=False):
                    trained(model, torch.ones(1 + 2 * rank, 1))
                ends.append(trained(model, []))
            self.assertEqual(*ends)
        run_in_process_group(body, 2)

    def test_cpp_may_wait_long_after_the_end(self):
        def body(rank):
            name, own = dist.group.WORLD.group_name, torch.tensor([rank + 1.0])
            results = [FUNCTIONAL.all_reduce(own, "max", name),
                       FUNCTIONAL.all_gather_into_tensor_out(own, SIZE, name, out=torch.ones(SIZE))]
            dist.barrier()
            gc.collect()
            return [FUNCTIONAL.wait_tensor(result).tolist() for result in results]
        self.assertEqual(run_in_process_group(body, SIZE), [[[3], [1, 2, 3]]] * SIZE)

    def test_a_graph_may_wait_for_a_call_that_started_outside_it(self):
        def body(rank):
            time.sleep(0.1 * rank)
            with allow_inflight_collective_as_graph_input_ctx():
                dist.all_reduce(ones := torch.ones(1), async_op=True)
                return FUNCTIONAL.wait_tensor(ones).item()
        self.assertEqual(run_in_process_group(body, 2), [2, 2])

    def test_a_work_answers_for_itself_among_later_ones(self):
        def body(rank):
            if rank == 1:
                dist.barrier()
                return dist.send(torch.ones(1), 0)
            receive = dist.irecv(data := torch.zeros(1))
            self.assertFalse(receive.is_completed())
            dist.barrier()
            while not receive.is_completed():
                time.sleep(0.001)
            self.assertEqual((receive._source_rank(), receive.result()), (1, [data]))
            watch = weakref.ref(data)
            del receive, data
            self.assertIsNone(watch())
        run_in_process_group(body, 2)

    def test_a_failed_work_does_not_keep_its_callers_frame(self):
        def fail(rank):
            work = dist.all_reduce(data := torch.ones(1 + rank), async_op=True)
            self.assertRaises(RuntimeError, lambda: work.wait())
            return weakref.ref(data)

        def body(rank):
            store = dist.distributed_c10d._get_default_store()
            store.set(f"started {rank}", "")  # or the failure could reach the other's start
            store.wait([f"started {1 - rank}"])
            watch = fail(rank)
            gc.collect()
            self.assertIsNone(watch())
        run_in_process_group(body, 2)

    def test_a_timeout_of_one_call_ends_only_the_wait(self):
        def body(rank):
            store, long = dist.distributed_c10d._get_default_store(), timedelta(minutes=5)
            if rank != 0:
                store.wait(["timed out"])
            work = dist.group.WORLD.allreduce(torch.ones(1),
                                              timeout=long if rank else timedelta(milliseconds=5))
            if rank == 0:
                self.assertRaises(TimeoutError, work.wait)
                store.set("timed out", "")
            work.wait(long)
        run_in_process_group(body, SIZE)


class Arguments(unittest.TestCase):
    def test_a_lazy_view_gets_its_result(self):
        def body(rank):
            data = torch.tensor([1j * rank])
            dist.all_reduce(data.conj().imag, dist.ReduceOp.MAX)
            dist.group.WORLD.broadcast((sent := torch.tensor([1j * rank])).conj(), 2).wait()
            graph = make_fx(lambda tensor: dist.broadcast(tensor.conj().imag, 0))(data.clone())
            self.assertIn("broadcast_", graph.code)
            return data.item(), sent.item()
        self.assertEqual(run_in_process_group(body, SIZE), [(0j, 2j)] * SIZE)

    def test_a_premultiplied_sum_has_its_factor_or_is_refused(self):
        def body(rank):
            world, half = dist.group.WORLD, dist._make_nccl_premul_sum(0.5)
            world.allreduce(first := torch.ones(1), op=half).wait()
            world.reduce(second := torch.ones(1), 0, half).wait()
            dist.reduce_scatter(third := torch.zeros(1), list(torch.ones(2, 1)), half)
            graph = make_fx(lambda tensor: dist.all_reduce(tensor, half))(torch.ones(1))
            self.assertRaisesRegex(ValueError, "factor", graph, torch.ones(1))
            return first.item(), second.item(), third.item()
        self.assertEqual(run_in_process_group(body, 2), [(1, 1, 1)] * 2)

    def test_a_destroyed_group_refuses_calls(self):
        def body(rank):
            group = dist.new_group()
            watch = weakref.ref(group.communicator)
            dist.destroy_process_group(group)
            gc.collect()
            self.assertIsNone(watch())
            for call in (lambda: group.recv([torch.ones(1)], 1 - rank, 0), group.barrier):
                self.assertRaisesRegex(ValueError, "destroyed", call)
        run_in_process_group(body, 2)


class Helpers(unittest.TestCase):
    def test_a_group_that_is_bound_to_a_gpu_can_be_split(self):
        """PyTorch asks only whether there is one."""
        def body(rank):
            gpu = torch.device("cuda", 0)
            with mock.patch.multiple(torch.accelerator, current_accelerator=lambda *_, **__: gpu,
                                     device_count=lambda: 1, is_available=lambda: True):
                dist.init_process_group("gloo", device_id=gpu)
                dist.new_group([0])
                half = dist.split_group(split_ranks=[[0, 2, 3], [1]])
                pair = half.split_group([1, 2]) if rank != 1 else None
            self.assertEqual((dist.get_backend(half), half.bound_device_id), ("gloo", gpu))
            own = torch.tensor(rank)
            return summed(own, half).item(), pair and summed(own * 10, pair).item()
        self.assertEqual(run_as_launched(body, 4), [(5, None), (1, None), (5, 50), (5, 50)])

    def test_a_breakpoint_holds_the_others_past_their_timeout(self):
        def body(rank):
            dist.barrier()
            dist.group.WORLD.set_timeout(timedelta(milliseconds=50))
            with mock.patch("pdb.Pdb.set_trace", lambda *_: time.sleep(0.3)):
                dist.breakpoint()
            return summed(torch.ones(1)).item()
        self.assertEqual(run_in_process_group(body, 2), [2, 2])

    def test_a_monitored_barrier_names_the_missing_ranks_under_either_name(self):
        def body(rank):
            for backend in ("gloo", "rondo"):
                dist.init_process_group(backend)
                store = dist.distributed_c10d._get_default_store()
                dist.monitored_barrier()
                if rank == 0:
                    self.assertRaisesRegex(RuntimeError, r"ranks \[1, 2\]", dist.monitored_barrier,
                                           timeout=timedelta(0))
                    store.set("failed", "")
                store.wait(["failed"])
                dist.destroy_process_group()
        run_as_launched(body, SIZE)


if __name__ == "__main__":
    unittest.main()
