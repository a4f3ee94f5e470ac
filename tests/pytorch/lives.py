"""Three ranks start and fail one job after another, as scripts that never import rondo do."""
import os
import time
import unittest
from datetime import timedelta

import torch
import torch.distributed as dist

STORE, RANK, SIZE = next(dist.rendezvous("env://"))


class Lives(unittest.TestCase):
    def start(self, backend="rondo"):
        dist.init_process_group(backend, store=STORE, rank=RANK, world_size=SIZE)
        self.addCleanup(dist.destroy_process_group)
        self.assertSums()
        self.meet("started")

    def meet(self, point):
        """Outside the job, so that a failure from here on reaches no rank's earlier call."""
        STORE.set(f"{self.id()} {point} {RANK}", "")
        STORE.wait([f"{self.id()} {point} {rank}" for rank in range(SIZE)])

    def assertSums(self, group=None):
        dist.all_reduce(ones := torch.ones(5), group=group)
        self.assertEqual(ones.tolist(), [dist.get_world_size(group)] * 5)

    def fail_on_rank_0(self, call, cause):
        """The others stay away until then, and learn why afterwards."""
        self.meet("ready")
        if RANK == 0:
            self.assertRaisesRegex(RuntimeError, cause, call)
        self.meet("failed")
        if RANK != 0:
            self.assertRaisesRegex(RuntimeError, cause, dist.recv, torch.ones(1), 0)

    def test_a_timeout(self):
        self.start()
        group = dist.new_group(timeout=timedelta(milliseconds=50))
        self.fail_on_rank_0(lambda: self.assertSums(group), "deadline of 0.05 s")

    def test_a_timeout_of_a_future(self):
        self.start()
        group = dist.new_group(timeout=timedelta(milliseconds=50))
        self.fail_on_rank_0(lambda: dist.barrier(group, async_op=True).get_future().wait(),
                            "deadline of 0.05 s")

    def test_a_monitored_barrier(self):
        self.start()
        if RANK != 0:
            self.meet("failed")
        self.assertRaisesRegex(RuntimeError, r"ranks \[1, 2\] did not reach",
                               dist.monitored_barrier, timeout=timedelta(milliseconds=50))
        if RANK == 0:
            self.meet("failed")
        dist.monitored_barrier()
        self.assertSums()

    def test_a_mismatch(self):
        self.start()
        self.assertRaisesRegex(RuntimeError, "differ in the count", dist.all_reduce,
                               torch.ones(1 + RANK))

    def test_rank_0_may_take_longer_than_the_timeout_to_leave(self):
        self.start()
        dist.group.WORLD.set_timeout(timedelta(milliseconds=10))
        if RANK == 0:
            time.sleep(0.2)
            self.assertIsNone(dist.group.WORLD.communicator.iprobe())  # raises in a failed job

    def test_a_gloo_group_in_a_rondo_job(self):
        self.start()
        self.assertSums(dist.new_group(backend="gloo"))

    def test_a_rondo_group_in_a_gloo_job(self):
        self.start("cpu:gloo")
        dist.barrier()
        pair = dist.new_group([0, 2], backend="rondo")
        if RANK != 1:
            self.assertEqual((dist.get_backend(pair), pair.name()), ("rondo", "rondo"))
            self.assertSums(pair)

    def test_z_a_rank_dies_under_ddp(self):
        """It sorts last, since the rank stays dead."""
        self.start()
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(3, 3))
        loss = model(torch.ones(3)).sum()
        self.meet("ready")
        if RANK == 1:
            os._exit(0)
        self.assertRaisesRegex(RuntimeError, "rank 1", loss.backward)
        if RANK == 2:
            STORE.set("told", "")
        else:
            STORE.wait(["told"])  # rank 0's end would take the store from a slower rank 2


torch.set_num_threads(1)
unittest.main(failfast=True)
