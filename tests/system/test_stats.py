"""A job says where its time went."""
import json
import unittest

from support import BIN, Case

DAWDLER = BIN / "rank-dawdler"


class Stats(Case):
    def report(self, topology, *arguments, status=0, **settings):
        done = self.rondo("run", "-t", topology, "--keep-going", DAWDLER, *arguments, status=status,
                          RONDO_STATS="stats.json", **settings)
        self.assertEqual(done.stdout, "")
        return json.loads((self.folder / "stats.json").read_text())

    def test_calls_cables_and_the_late_rank(self):
        report = self.report("ring:4", 2, 10, RONDO_ALGORITHM="ring")
        self.assertEqual([(c["collective"], c["in_groups"], c["calls"], c["bytes"])
                          for c in report["collectives"]],
                         [("allreduce", False, 10, 40960), ("broadcast", False, 1, 1024),
                          ("barrier", True, 1, 0)])
        self.assertEqual(report["waited_for"], 2)
        self.assertGreater(report["ranks"][0]["waited_s"], 0.2)
        self.assertLess(report["ranks"][2]["waited_s"], report["ranks"][0]["waited_s"])
        cables = report["cables"]
        # A ring's allreduce sends its buffer 2(N - 1) times in all; signatures add a little.
        sent = sum(sum(cable["bytes"]) - cable["relayed_bytes"] for cable in cables)
        self.assertAlmostEqual(sent / (6 * 40960 + 3 * 1024), 1.02, delta=0.02)
        self.assertEqual(cables[0]["ranks"], [0, 1])
        self.assertGreater(cables[0]["bytes"][0], 1 << 18)
        self.assertLess(cables[0]["bytes"][1], 1 << 18)
        for cable in cables:
            self.assertTrue(0 < cable["time_s"] < report["time_s"], cable)

    def test_a_long_job_remembers_its_start(self):
        report = self.report("ring:2", 1, 20000)
        self.assertEqual(report["collectives"][0]["calls"], 20000)
        self.assertGreater(report["ranks"][1]["kept_waiting_s"], 0.2)

    def test_survivors_keep_their_first_numbers(self):
        report = self.report("ring:4", 3, 10, 0, status=137)
        self.assertEqual([rank["rank"] for rank in report["ranks"]], [1, 2, 3])
        self.assertEqual(report["waited_for"], 3)

    def test_a_rank_alone_waits_for_nobody(self):
        self.rondo("run", "-n", 1, "rondo", "bench", "barrier", "-i", 1, PATH=BIN,
                   RONDO_STATS="alone.JSON")
        self.assertIsNone(json.loads((self.folder / "alone.JSON").read_text())["waited_for"])

    def test_tables_come_only_when_asked_for(self):
        words = "-t", "ring:3", DAWDLER, 1, 10
        tables = self.rondo("run", "--stats", *words).stderr
        self.assertRegex(tables, r"\nallreduce +10 +40 KiB")
        self.assertEqual(tables.count("The others waited for rank 1 on "), 1)
        self.assertEqual(self.rondo("run", *words, RONDO_STATS=0).stderr, "")

    def test_ranks_that_differ_and_a_file_that_cannot_be_written(self):
        script = f"RONDO_STATS=$RONDO_RANK exec {DAWDLER} -1 1"
        done = self.rondo("run", "-n", 2, "sh", "-c", script, status=1)
        self.assertIn("RONDO_STATS", done.stderr)
        done = self.rondo("run", "-n", 2, DAWDLER, -1, 1, status=1, RONDO_STATS="no/such.json")
        self.assertIn("cannot write no/such.json", done.stderr)


if __name__ == "__main__":
    unittest.main()
