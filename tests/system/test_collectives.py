"""Every collective matches a plain reference, on real processes."""
import json
import unittest

from jobs import OK, JobCase
from support import BIN, SANITIZED

# Cables this slow make the planner split and pipeline even small buffers.
FINE_GRAINED = {"RONDO_LATENCY": "1us", "RONDO_BANDWIDTH": "10MB"}


class Collectives(JobCase):
    settings = {"RONDO_TRANSPORT": "shm"}

    def conform(self, *options, largest=6000, **settings):
        with self.subTest(options=options, **settings):
            seed = sum(map(ord, repr((options, settings))))
            done = self.rondo("run", *options, BIN / "rank-conformance", seed, largest, **settings)
            self.assertIn("ranks conform", done.stdout)

    def test_1_to_17_ranks_behind_a_switch(self):
        for ranks in range(1, 18):
            self.conform("-n", ranks, **(FINE_GRAINED if ranks % 3 else {}))

    def test_shapes(self):
        for shape in ("ring:2", "ring:5", "ring:8", "torus:3x3", "torus:2x4", "hyperring:7",
                      "hypercube:2", "line:4", "mesh:2x3", "full:4"):
            self.conform("-t", shape, **FINE_GRAINED)

    def test_buffers_of_many_slices(self):
        self.conform("-n", 2, largest=400001)
        self.conform("-t", "ring:3", largest=300001)

    def test_parallel_cables_and_unequal_rates(self):
        cables = [(0, 1, 8), (0, 1, 4), (1, 2, 8), (2, 3, 1), (3, 0, 8), (3, 4, 8), (3, 4, 8)]
        cluster = self.write("cluster.json", json.dumps({"cables": [
            {"ranks": [a, b], "addresses": [f"10.1.{c}.1", f"10.1.{c}.2"], "rate": f"{rate}MB"}
            for c, (a, b, rate) in enumerate(cables)]}))
        self.conform("-t", cluster, RONDO_LATENCY="1us")

    def test_classic_algorithms_routed_hop_by_hop(self):
        for algorithm in ("ring", "kary:3", "knomial:3", "pipelined-ring", "recursive-doubling",
                          "bruck", "scatter-allgather", "trees"):
            self.conform("-t", "mesh:2x3", RONDO_ALGORITHM=algorithm, **FINE_GRAINED)

    def test_algorithms_that_fold(self):
        for shape, algorithm in (("torus:2x4", "dimensions"), ("ring:8", "hubs:2"),
                                 ("ring:4", "gather-sum"), ("mesh:2x3", "owner-sum")):
            self.conform("-t", shape, RONDO_ALGORITHM=algorithm, **FINE_GRAINED)

    def test_bad_arguments_do_no_harm(self):
        self.assertReports(self.start_all(3, "bad_arguments"), OK)

    def test_registered_memory_needs_no_rdma(self):
        self.rondo("run", "-t", "ring:3", BIN / "rank-registered", "check", 1, 300000)

    def test_signals_do_no_harm(self):
        self.assertReports(self.start_all(3, "interrupted"), OK)

    def test_several_communicators(self):
        self.assertReports(self.start_all(4, "again"), OK)

    @unittest.skipIf(SANITIZED, "the sanitizers add nothing here but time")
    def test_broadcast_of_over_2_gib(self):
        self.assertReports(self.start_all(2, "huge_broadcast"), OK)


class CollectivesOverTcp(Collectives):
    settings = {"RONDO_TRANSPORT": "tcp"}
    # These try the plans, which the transport does not change.
    test_1_to_17_ranks_behind_a_switch = test_classic_algorithms_routed_hop_by_hop = None
    test_algorithms_that_fold = None


if __name__ == "__main__":
    unittest.main()
