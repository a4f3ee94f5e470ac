"""Results of asynchronous calls that nobody waits for, which the end of a later call implies."""
import gc
import random
import time
import unittest
import weakref

import torch
import torch.distributed as dist

import rondo.torch

from forking import run_in_process_group

SIZE = 3


def strided(*values):
    return torch.tensor([[float(value), 0] for value in values])[:, 0]


def poll(work):
    while not work.is_completed():
        time.sleep(1e-4)


def later():
    return dist.all_reduce(torch.ones(1), async_op=True)


def start_each_kind(rank, group=None):
    """The outputs, and what they are to hold."""
    reduced, received = strided(rank, 1), strided(9, 9)
    gathered, exchanged = ([torch.zeros(1) for _ in range(SIZE)] for _ in range(2))
    dist.all_reduce(reduced, group=group, async_op=True)
    dist.all_gather(gathered, torch.tensor([rank + 1.0]), group=group, async_op=True)
    dist.broadcast(sent := strided(rank, rank), 1, group=group, async_op=True)
    dist.reduce_scatter(received, [strided(1, 2)] * SIZE, group=group, async_op=True)
    dist.all_to_all(exchanged, [torch.tensor([rank + 4.0])] * SIZE, group=group, async_op=True)
    return [reduced, *gathered, sent, received, *exchanged], [3, 3, 1, 2, 3, 1, 1, 3, 6, 4, 5, 6]


def random_program(rank, seed, is_asynchronous):
    """Calls on views of one matrix, so that many take as input what an earlier one has written."""
    draw = random.Random(seed)
    matrix = torch.arange(SIZE * SIZE, dtype=torch.float64).view(SIZE, SIZE) * (rank + 1)
    views = [*matrix, *matrix.T, matrix.diagonal(), matrix.view(-1)[1:1 + SIZE]]
    calls = [lambda a, b, **how: dist.all_reduce(a, **how),
             lambda a, b, **how: dist.all_reduce(a, dist._make_nccl_premul_sum(0.5), **how),
             lambda a, b, **how: dist.broadcast(a, 1, **how),
             lambda a, b, **how: dist.all_to_all_single(a, b, **how),
             lambda a, b, **how: dist.all_gather(list(a.split(1)), b[:1], **how),
             lambda a, b, **how: dist.reduce_scatter(a[:1], list(b.split(1)), **how)]
    if rank == seed % SIZE:
        time.sleep(0.005)  # so that the others' calls are still running when the next ones start
    for _ in range(8):
        call, a, b = draw.choice(calls), draw.choice(views), draw.choice(views)
        call(a, b, async_op=draw.random() < 0.9 and is_asynchronous)
    dist.barrier()
    return matrix.tolist()


class Delivery(unittest.TestCase):
    def test_whatever_implies_the_end_delivers(self):
        def body(rank):
            endings = {"a barrier": dist.barrier,
                       "a monitored barrier": rondo.torch.monitored_barrier,
                       "a short allreduce": lambda: dist.all_reduce(torch.ones(1)),
                       "a broadcast": lambda: dist.broadcast(torch.ones(1), 0),
                       "a wait": lambda: later().wait(),
                       "a future": lambda: later().get_future().wait(),
                       "a poll": lambda: poll(later()),
                       "the group's end": dist.destroy_process_group}
            for name, ending in endings.items():
                outputs, expected = start_each_kind(rank)
                ending()
                self.assertEqual(torch.cat(outputs).tolist(), expected, name)
        run_in_process_group(body, SIZE)

    def test_the_end_of_a_smaller_group_delivers(self):
        def body(rank):
            outputs, expected = start_each_kind(rank, group := dist.new_group())
            dist.destroy_process_group(group)
            self.assertEqual(torch.cat(outputs).tolist(), expected)
        run_in_process_group(body, SIZE)

    def test_a_call_sees_the_results_of_those_before_it(self):
        def body(rank):
            for seed in range(100):
                self.assertEqual(random_program(rank, seed, True),
                                 random_program(rank, seed, False), seed)
        run_in_process_group(body, SIZE)

    def test_calls_that_share_no_memory_do_not_wait_for_each_other(self):
        def body(rank):
            store = dist.distributed_c10d._get_default_store()
            blocks, whole = torch.ones(4, 2, 2), torch.ones(2)
            if rank != 0:
                store.wait(["started"])
            for block in blocks:
                dist.all_reduce(block.T, async_op=True)
                dist.all_reduce(whole, async_op=True)  # in place, so rondo keeps these in order
            store.set("started", "")
            dist.barrier()
            self.assertEqual((blocks.unique().tolist(), whole.tolist()), ([SIZE], [SIZE**4] * 2))
        run_in_process_group(body, SIZE)

    def test_a_later_receive_delivers_an_earlier_one(self):
        def body(rank):
            first, second = strided(0, 0), torch.zeros(2)
            dist.irecv(never := strided(7, 7), (rank - 1) % SIZE, tag=5)
            dist.irecv(first, (rank - 1) % SIZE)
            for value in (1.0, 2.0):
                dist.isend(torch.full([2], value), (rank + 1) % SIZE)
            dist.recv(second, (rank - 1) % SIZE)
            self.assertEqual(torch.cat([first, second, never]).tolist(), [1, 1, 2, 2, 7, 7])
        run_in_process_group(body, SIZE)

    def test_a_receive_from_a_rank_that_has_ended_fails_only_if_it_is_wanted(self):
        def body(rank):
            ends = dist.new_group([0, 2])
            if rank == 1:
                return dist.send(torch.ones(1), 0)
            work = dist.irecv(torch.zeros(1), 1, tag=5)
            time.sleep(0.3)
            if rank == 0:
                dist.recv(total := torch.zeros(1), 1)
                dist.send(total, 2)
            else:
                dist.recv(total := torch.zeros(1), 0)
            dist.all_reduce(total, group=ends)
            self.assertEqual(total.item(), 2)
            store = dist.distributed_c10d._get_default_store()
            store.set(f"summed {rank}", "")
            store.wait([f"summed {2 - rank}"])  # so that the failure reaches no earlier call
            poll(work)
            self.assertRaisesRegex(RuntimeError, "rank 1, which has ended", work.wait)
        run_in_process_group(body, SIZE)

    def test_the_end_of_a_group_loses_no_send_and_waits_for_no_receive(self):
        def body(rank):
            store = dist.distributed_c10d._get_default_store()
            group = dist.new_group()
            if rank == 1:
                dist.isend(torch.ones(1 << 18), 0)
                dist.isend(torch.ones(1 << 18), 0, group)
                dist.irecv(torch.ones(1), 2, group).get_future()
                dist.destroy_process_group(group)
                return store.set("destroyed", "")
            store.wait(["destroyed"])
            time.sleep(0.3)
            for each in [None, group] if rank == 0 else []:
                dist.recv(data := torch.zeros(1 << 18), 1, each)
                self.assertEqual(data.sum(), 1 << 18)
        run_in_process_group(body, SIZE)

    def test_the_end_of_a_group_finishes_its_futures_and_their_calls(self):
        def body(rank):
            for group in (dist.new_group(), None):
                def add_again(_):
                    time.sleep(0.1)
                    dist.all_reduce(data, group=group)
                work = dist.all_reduce(data := torch.ones(1), group=group, async_op=True)
                work.get_future().then(add_again)
                dist.destroy_process_group(group)
                self.assertEqual(data.item(), SIZE**2)
        run_in_process_group(body, SIZE)

    def test_dropped_work_lets_go_of_its_tensors(self):
        def body(rank):
            tensors = [strided(1, 2), torch.ones(2), strided(0, 0)]
            watches = list(map(weakref.ref, tensors))
            dist.all_reduce(tensors[0], async_op=True)
            dist.all_reduce(tensors[1], async_op=True)
            dist.irecv(tensors[2], (rank - 1) % SIZE)
            dist.send(torch.ones(2), (rank + 1) % SIZE)
            del tensors
            gc.disable()  # a cycle would keep a gradient's memory for who knows how long
            for _ in range(1000):
                held = torch.tensor(sum(watch() is not None for watch in watches))
                dist.barrier()
                dist.all_reduce(held)
                if not held:
                    return
            self.fail("a tensor is still held")
        run_in_process_group(body, SIZE)

    def test_a_sparse_sum_is_premultiplied_too(self):
        def body(rank):
            dist.all_reduce(data := torch.ones(2).to_sparse(), dist._make_nccl_premul_sum(0.5))
            return data.to_dense().tolist()
        self.assertEqual(run_in_process_group(body, SIZE), [[SIZE / 2] * 2] * SIZE)


if __name__ == "__main__":
    unittest.main()
