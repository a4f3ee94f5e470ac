"""The scenarios of tests/system/test_nccl.py on every topology and transport, and larger."""
import itertools
import sys
import unittest
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "system"))
import test_nccl as short  # noqa: E402

JOBS = list(itertools.product(short.RANKS, ["shm", "tcp"]))


class Front(short.FrontCase):
    def on_every_job(self, *scenarios, check=short.FrontCase.passes):
        for seed, (topology, transport) in enumerate(JOBS, start=10):
            with self.subTest(topology=topology, transport=transport, seed=seed):
                check(self, topology, transport, *scenarios, seed=seed)

    def test_every_collective_type_operation_and_form(self):
        self.passes("ring:4", "shm", "every_call=8")
        self.on_every_job("every_call=2")

    def test_calls_of_several_pieces(self):
        self.passes("ring:4", "tcp", "large_calls=16", seed=3)
        self.passes("torus:2x3", "shm", "large_calls=8", seed=4)

    def test_a_thousand_replays(self):
        self.passes("torus:2x3", "tcp", "replays=1000")

    def test_random_programs(self):
        self.on_every_job(*short.ORDER, "random_program=120", "random_program=120")

    def test_without_the_drivers_delays(self):
        self.passes("ring:3", "shm", *short.ORDER, "random_program=300", STAND_IN_PROMPT=1)

    def test_communicators(self):
        self.on_every_job(*short.COMMUNICATORS)

    def test_nothing_leaks(self):
        self.passes("ring:4", "shm", "no_leaks=200")

    def test_a_rank_that_is_left_out_of_many(self):
        self.passes("ring:3", "shm", "left_out_for_long=1500")

    def test_messages(self):
        self.on_every_job("messages_in_order=1", "sends_outlive_their_communicator=5",
                          "exit_with_calls_under_way=5")
        self.passes("torus:2x3", "shm", "lopsided_groups=40", "many_small_sends=2000")

    def test_more_than_can_be_buffered(self):
        self.passes("ring:3", "tcp", "exchange=140", "abort_a_send")

    def test_a_rank_is_killed_inside_a_replay(self):
        self.on_every_job("killed_in_a_replay=2", check=short.FrontCase.survivors_pass)

    def test_a_rank_freezes_inside_a_replay(self):
        self.survivors_pass("ring:4", "tcp", "frozen_in_a_replay=1", RONDO_FAILURE_TIMEOUT="3s")

    def test_ranks_that_differ(self):
        for topology, transport in ("ring:4", "tcp"), ("torus:2x3", "shm"):
            self.passes(topology, transport, "collectives_differ=8", "messages_differ=5",
                        "inits_differ", **short.SHORT_GRACE)

    def test_aborts(self):
        self.passes("torus:2x3", "tcp", *short.ABORTS, "abort_an_endless_group")


if __name__ == "__main__":
    unittest.main()
