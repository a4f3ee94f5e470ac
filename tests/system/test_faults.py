"""Mismatched calls and lost ranks give every rank an error that names the cause."""
import signal
import unittest

from jobs import MISMATCH, OK, PEER_FAILED, JobCase

NETWORKS = [(2, {}), (5, {}), (6, {"RONDO_TOPOLOGY": "ring:6"})]


class Faults(JobCase):
    settings = {"RONDO_TRANSPORT": "shm"}

    def assertMismatch(self, scenario, *phrases):
        for ranks, settings in NETWORKS:
            with self.subTest(scenario=scenario, ranks=ranks):
                self.assertReports(self.start_all(ranks, *scenario, **settings), MISMATCH, *phrases)

    def test_other_count(self):
        self.assertMismatch(["other_count", 409598], "the count", "409600", "409598")
        self.assertMismatch(["other_count", 0], "the count", "of 0 f32")
        self.assertMismatch(["other_counts"], "the counts")

    def test_other_type_or_operation(self):
        self.assertMismatch(["other_type"], "the type", "i32", "f32")
        self.assertMismatch(["other_op"], "the operation", "max", "sum")

    def test_other_root(self):
        self.assertMismatch(["other_root", "self"], "the root")
        self.assertMismatch(["other_root", "next"], "the root")

    def test_other_collective(self):
        self.assertMismatch(["other_collective"], "barrier", "allreduce")

    def test_a_rank_finalizes_early(self):
        for ranks, settings in NETWORKS:
            with self.subTest(ranks=ranks):
                self.assertReports(self.start_all(ranks, "early_finalize", **settings), PEER_FAILED,
                                   f"rank {ranks - 1} has ended or called rondo_finalize")

    def test_a_rank_exits_or_is_killed_in_a_call(self):
        for ranks, settings in NETWORKS:
            for how in ("exit", int(signal.SIGKILL)):
                with self.subTest(ranks=ranks, how=how):
                    job = self.start_all(ranks, "vanish", how, RONDO_FAILURE_TIMEOUT="10min",
                                         **settings)
                    self.assertReports(job[:-1], PEER_FAILED, f"rank {ranks - 1} ")

    def test_a_death_just_after_init_does_not_fail_the_others_init(self):
        for _ in range(5):
            job = self.start_all(8, "die_at_once", RONDO_TOPOLOGY="line:8")
            self.assertEqual([self.report(process)[:2] for process in job[:-1]],
                             [(rank, PEER_FAILED) for rank in range(7)])

    def test_a_rank_freezes_and_cannot_rejoin(self):
        job = self.start_all(5, "vanish", int(signal.SIGSTOP), RONDO_TOPOLOGY="ring:5",
                             RONDO_FAILURE_TIMEOUT="3s")
        self.assertReports(job[:-1], PEER_FAILED, "rank 4 ", "silent")
        job[-1].send_signal(signal.SIGCONT)
        self.assertNotEqual(self.report(job[-1]).status, OK)

    def test_a_rank_that_computes_is_alive(self):
        self.assertReports(self.start_all(3, "compute", 4500, RONDO_FAILURE_TIMEOUT="3s"), OK)


class FaultsOverTcp(Faults):
    settings = {"RONDO_TRANSPORT": "tcp"}


if __name__ == "__main__":
    unittest.main()
