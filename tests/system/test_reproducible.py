"""With RONDO_REPRODUCIBLE=1, a float reduction equals a plain loop over the ranks."""
import json
import signal
import unittest

from jobs import MISMATCH, JobCase, free_ports
from support import BIN

# Cables this slow make the planner split and pipeline even small buffers.
FINE_GRAINED = {"RONDO_LATENCY": "1us", "RONDO_BANDWIDTH": "10MB"}


class Jobs(JobCase):
    settings = {"RONDO_REPRODUCIBLE": 1}

    def check(self, *options, largest=20000, twist="", status=0, **settings):
        with self.subTest(options=options, twist=twist, **settings):
            seed = sum(map(ord, repr(options)))
            done = self.rondo("run", *options, "--", BIN / "rank-reproducible", seed, largest,
                              twist, status=status, **settings)
            self.assertIn("ranks equal a plain loop", done.stdout)

    def test_the_ordinary_mode_fails_these_checks(self):
        done = self.rondo("run", "-t", "ring:4", BIN / "rank-reproducible", 1, 20000, status=1,
                          RONDO_REPRODUCIBLE=0)
        self.assertIn("differs from a plain loop", done.stderr)

    def test_behind_a_switch(self):
        for ranks in (1, 2, 3, 6):
            self.check("-n", ranks)
        self.check("-n", 5, **FINE_GRAINED)

    def test_shapes_on_both_transports(self):
        for shape, transport in (("ring:4", "tcp"), ("torus:3x3", "shm"), ("mesh:2x3", "tcp")):
            self.check("-t", shape, RONDO_TRANSPORT=transport, **FINE_GRAINED)

    def test_buffers_of_many_slices(self):
        self.check("-t", "ring:3", largest=700001)

    def test_ranks_out_of_the_cables_order(self):
        cables = [(0, 2, 8), (2, 4, 8), (2, 4, 4), (4, 1, 1), (1, 3, 8), (3, 0, 8)]
        cluster = self.write("cluster.json", json.dumps({"cables": [
            {"ranks": [a, b], "addresses": [f"10.1.{c}.1", f"10.1.{c}.2"], "rate": f"{rate}MB"}
            for c, (a, b, rate) in enumerate(cables)]}))
        self.check("-t", cluster, RONDO_LATENCY="1us")

    def test_groups(self):
        self.check("-t", "ring:7", twist="groups", **FINE_GRAINED)

    def test_after_a_recovery(self):
        self.check("-t", "torus:2x3", "--keep-going", twist="recovery",
                   status=128 + signal.SIGKILL, **FINE_GRAINED)

    def test_several_ranks_a_host(self):
        hosts = self.write("hosts", "127.0.0.1 slots=2\n127.0.0.2 slots=1\n127.0.0.3 slots=3\n")
        self.check("-n", 6, RONDO_HOSTFILE=hosts, RONDO_PORT=free_ports(6), RONDO_TOPOLOGY="ring:3",
                   **FINE_GRAINED)

    def test_a_forced_algorithm_cannot_change_the_order(self):
        for algorithm in ("ring", "gather-sum", "owner-sum-whole"):
            self.check("-t", "ring:4", RONDO_ALGORITHM=algorithm)

    def test_other_calls_still_conform(self):
        done = self.rondo("run", "-t", "ring:5", BIN / "rank-conformance", 3, 6000, **FINE_GRAINED)
        self.assertIn("ranks conform", done.stdout)

    def test_ranks_must_agree(self):
        ranks = [self.start("plain", RONDO_RANK=rank, RONDO_SIZE=2, RONDO_REPRODUCIBLE=rank)
                 for rank in range(2)]
        self.assertReports(ranks, MISMATCH, "RONDO_REPRODUCIBLE")


class Proofs(JobCase):
    CALL = ("-t", "ring:3", "--bytes", 12)
    HEADER = "step,from,to,offset,bytes,action,from_lane,to_lane,terms\n"

    def verify(self, *rows, status):
        path = self.write("reduce.csv", self.HEADER + "".join(f"{row}\n" for row in rows))
        return self.rondo("verify", "reduce", path, *self.CALL, "--reproducible", status=status)

    def test_plans_are_proved_and_survive_a_file(self):
        for collective in ("allreduce", "reduce", "reduce-scatter"):
            for size in ("96", "96KiB"):
                call = ("-t", "torus:2x3", "--bytes", size, "--reproducible")
                plan = self.rondo_json("plan", collective, *call, "--transfers", "plan.csv")
                self.assertTrue(plan["verified"] and plan["reproducible"])
                proof = self.rondo_json("verify", collective, "plan.csv", *call)
                self.assertAlmostEqual(proof["time_s"], plan["time_s"])

    def test_the_variable_counts_for_floats_only(self):
        for element, expected in (("bf16", True), ("i32", False)):
            plan = self.rondo_json("plan", "allreduce", *self.CALL, "--type", element,
                                   RONDO_REPRODUCIBLE=1)
            self.assertEqual(plan["reproducible"], expected)

    def test_another_order_is_a_fault(self):
        self.verify("0,1,0,0,12,fold,0,2,3", "0,2,0,0,12,fold,0,3,3", status=0)
        swapped = ("0,1,0,0,12,fold,0,3,3", "0,2,0,0,12,fold,0,2,3")
        rounded_between = ("0,1,0,0,12,reduce", "0,2,0,0,12,reduce")
        two_folds = ("0,1,0,0,12,fold,0,2,2", "1,2,0,0,12,fold,0,2,2")
        for rows in (swapped, rounded_between, two_folds):
            self.assertIn("not one fold of the inputs in rank order",
                          self.verify(*rows, status=1).stderr)

    def test_broken_folds_are_named(self):
        for second, fault in (("0,2,0,0,12,fold,0,2,3", "overwrites the term that waits in lane 2"),
                              ("0,2,0,0,12,fold,0,1,2", "both 3 and 2 terms"),
                              ("0,2,0,0,12,fold,0,0,3", "3 terms, with one in lane 0"),
                              ("0,2,0,0,12,fold,0,3,4", "4 terms"),
                              ("0,2,0,0,8,fold,0,3,3", "only 2 of the 3 terms"),
                              ("0,1,0,0,12,fold,0,3,3", "the contribution of rank 1 twice")):
            self.assertIn(fault, self.verify("0,1,0,0,12,fold,0,2,3", second, status=1).stderr)
        self.assertIn("column 'terms'", self.verify("0,1,0,0,12,fold,0,2", status=2).stderr)

    def test_an_algorithm_out_of_order_is_refused(self):
        self.assertRefused(("plan", "allreduce", *self.CALL, "--reproducible", "-a", "ring"),
                           "does not add in rank order")


if __name__ == "__main__":
    unittest.main()
