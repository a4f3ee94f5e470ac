"""An average is the mean of its inputs, however great or small they are, by any plan."""
import unittest

from jobs import JobCase, free_ports
from support import BIN

# Cables this slow make the planner split and pipeline even small buffers.
FINE_GRAINED = {"RONDO_LATENCY": "1us", "RONDO_BANDWIDTH": "10MB"}


class Averages(JobCase):
    def check(self, *options, largest=3000, twist="", **settings):
        with self.subTest(options=options, twist=twist, **settings):
            seed = sum(map(ord, repr((options, settings))))
            done = self.rondo("run", *options, "--", BIN / "rank-averages", seed, largest, twist,
                              **settings)
            self.assertIn("ranks have the mean", done.stdout)

    def test_behind_a_switch(self):
        for ranks in (1, 2, 3, 7):
            self.check("-n", ranks)
        self.check("-n", 6, **FINE_GRAINED)

    def test_shapes_on_both_transports(self):
        for shape, transport in (("ring:4", "tcp"), ("torus:3x3", "shm"), ("mesh:2x3", "tcp"),
                                 ("line:7", "shm")):
            self.check("-t", shape, RONDO_TRANSPORT=transport, **FINE_GRAINED)

    def test_buffers_of_many_slices(self):
        self.check("-t", "ring:3", largest=150001)

    def test_named_algorithms(self):
        for algorithm in ("recursive-doubling", "tree", "knomial:3", "ring", "breadth-first",
                          "bruck", "trees", "dimensions", "gather-sum", "hubs:2", "owner-sum"):
            self.check("-t", "torus:2x3", largest=1000, RONDO_ALGORITHM=algorithm)

    def test_groups(self):
        self.check("-t", "ring:7", twist="groups", **FINE_GRAINED)

    def test_several_ranks_a_host(self):
        hosts = self.write("hosts", "127.0.0.1 slots=2\n127.0.0.2 slots=1\n127.0.0.3 slots=3\n")
        for algorithm in ("hierarchical", "hierarchical-short"):
            self.check("-n", 6, RONDO_HOSTFILE=hosts, RONDO_PORT=free_ports(6),
                       RONDO_TOPOLOGY="ring:3", RONDO_ALGORITHM=algorithm)

    def test_in_reproducible_mode(self):
        self.check("-t", "ring:5", RONDO_REPRODUCIBLE=1, **FINE_GRAINED)


if __name__ == "__main__":
    unittest.main()
