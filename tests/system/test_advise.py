"""rondo advise, the graphs that it names, and plans with failed ranks."""
import itertools
import json
import unittest
from xml.etree import ElementTree

from support import Case


def is_connected(nodes, cables):
    reached = {min(nodes)}
    for _ in nodes:
        reached |= {end for pair in cables if reached & set(pair) and set(pair) <= nodes
                    for end in pair}
    return reached == nodes


class Advice(Case):
    def answer(self, *words):
        return json.loads(self.rondo(*words, "--json").stdout)

    def advise(self, machines, ports, *words):
        return self.answer("advise", "-n", machines, "--ports", ports, *words)["candidates"]

    def test_it_is_never_worse_than_a_named_shape_that_fits(self):
        for machines, ports, size, shapes in (
                (2, 1, "1MiB", "ring:2"), (4, 2, "8KiB", "ring:4,torus:2x2,line:4"),
                (6, 3, "4MiB", "torus:2x3,torus:3x2,mesh:2x3"), (8, 5, "8", "hyperring:8"),
                (16, 4, "16KiB", "hypercube:4,torus:4x4,torus:2x8,mesh:4x4")):
            candidates = self.advise(machines, ports, "--bytes", size)
            times = [candidate["time_s"] for candidate in candidates]
            self.assertEqual(times, sorted(times))
            self.assertLessEqual(max(candidate["ports"] for candidate in candidates), ports)
            for shape in shapes.split(","):
                named = self.answer("plan", "allreduce", "-t", shape, "--bytes", size)
                self.assertLessEqual(times[0], named["time_s"], shape)

    def test_graphs_that_beat_the_grids(self):
        best = self.advise(12, 4, "--bytes", "16KiB")[0]
        torus = self.answer("plan", "allreduce", "-t", "torus:3x4", "--bytes", "16KiB")
        self.assertLess(best["time_s"], 0.8 * torus["time_s"])
        self.assertEqual(self.advise(4, 4)[0]["cable_count"], 8)
        petersen = self.advise(10, 3, "--bytes", "8")[0]
        self.assertEqual((petersen["topology"], petersen["diameter"]), ("searched", 2))

    def test_the_best_are_timed_exactly_and_the_rest_are_marked(self):
        for candidate in self.advise(64, 12, "alltoall")[:3]:
            self.assertFalse(candidate["lockstep"])
        self.assertTrue(self.advise(64, 4, "--bytes", "1GiB")[0]["lockstep"])

    def test_the_files_hold_the_best(self):
        best = self.advise(10, 3, "--write", "best.json", "--svg", "best.svg")[0]
        self.assertEqual(self.answer("plan", "allreduce", "-t", "best.json")["time_s"],
                         best["time_s"])
        ElementTree.parse(self.folder / "best.svg")
        self.assertIn("ring:10", self.rondo("plan", "allreduce", "-t", "best.json,ring:10").stdout)

    def test_the_failures_survived_are_exact(self):
        for candidate in self.advise(7, 3) + self.advise(4, 4):
            cables = [cable["ranks"] for cable in candidate["cables"]]
            nodes = {end for pair in cables for end in pair}
            for extra in (0, 1):
                lost = candidate["cables_survived"] + extra
                self.assertEqual(not extra, all(
                    is_connected(nodes, kept)
                    for kept in itertools.combinations(cables, len(cables) - lost)))
                left = len(nodes) - candidate["machines_survived"] - extra
                self.assertEqual(not extra, left > 1 and all(
                    is_connected(set(kept), cables)
                    for kept in itertools.combinations(nodes, left)))

    def test_a_job_runs_on_each_family(self):
        for name in ("Circulant:7+2+3", "bipartite:2x3", "parallel:2:ring:3"):
            self.rondo("bench", "allreduce", "-t", name, "--bytes", "8,64KiB", "--iterations", 1)
        self.assertEqual(self.answer("topology", "circulant:5+2")["shape"], "ring:5")

    def test_refusals(self):
        self.assertRefused(["advise", "-n", 8], "how many machines and ports")
        self.assertRefused(["advise", "-n", 3, "--ports", 1], "two ports each")
        self.assertRefused(["advise", "-n", 4, "--ports", 2, "-o", "a", "--svg", "a"], "both name")
        self.assertRefused(["advise", "-n", 257, "--ports", 4], "at most 256 machines")
        for name, cause in (("circulant:8", "as in circulant"),
                            ("circulant:8+5", "half that number"),
                            ("circulant:8+2", "no chain of cables"), ("bipartite:4", "two sides"),
                            ("bipartite:9999x9999", "past the limit"), ("parallel:2", "as in"),
                            ("parallel:2:parallel:2:ring:3", "as in")):
            self.assertRefused(["topology", name], cause)

    def test_failed_ranks(self):
        for command in ("plan", "simulate"):
            words = [command, "broadcast", "--bytes", "1KiB"]
            broken = self.answer(*words, "-t", "ring:6", "--failed", 0, "--root", 1)
            self.assertEqual(broken["time_s"], self.answer(*words, "-t", "line:5")["time_s"])
        self.assertRefused(["plan", "allreduce", "-t", "ring:6", "--failed", "0,3"], "no chain")
        self.assertRefused(["plan", "reduce", "-t", "ring:6", "--failed", 0], "the root")
        self.assertRefused(["plan", "reduce", "-t", "ring:6", "--failed", 6], "from 0 to 5")


if __name__ == "__main__":
    unittest.main()
