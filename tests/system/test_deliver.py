"""rondo deliver, and the hyper-ring paper's broadcast under failures."""
import itertools
import unittest

from support import RONDO, Case

ALL_BUT_ONE_NEIGHBOUR = "1,2,4,8,10"  # of rank 0 in hyperring:12


def rounds_of_flooding(nodes, failed):
    """From node 0 of a hyper-ring to every survivor; None if it misses one."""
    jumps = [2**k for k in range(nodes.bit_length()) if 2**k < nodes]
    waiting, latest, rounds = set(range(1, nodes)) - set(failed), {0}, 0
    while waiting and latest:
        latest = waiting & {(node + way * jump) % nodes
                            for node in latest for jump in jumps for way in (1, -1)}
        waiting -= latest
        rounds += 1
    return None if waiting else rounds


class Deliver(Case):
    def deliver(self, *words, **options):
        return self.rondo_json("deliver", "-t", "hyperring:12", *words, **options)

    def test_one_path_is_enough(self):
        for options in [], ["--freeze"], ["--spare", 0], ["--spare", 5, "--freeze"]:
            with self.subTest(options):
                found = self.deliver(0, 5, "--failed", ALL_BUT_ONE_NEIGHBOUR, *options,
                                     "--bytes", 100003)
                self.assertEqual([(r["rank"], r["arrived"]) for r in found["receivers"]],
                                 [(5, True)])

    def test_the_victims_really_die(self):
        done = self.rondo("deliver", "-t", "hyperring:12", 0, 5, "--failed",
                          ALL_BUT_ONE_NEIGHBOUR + ",11", status=1)
        self.assertIn("rank 5 did not get it: no path is left", done.stdout)
        self.assertEqual(done.stderr.count("killed by signal 9"), 6)

    def test_a_broadcast_reaches_whoever_is_still_connected(self):
        found = self.deliver(0, "ALL", "--failed", ALL_BUT_ONE_NEIGHBOUR, "--bytes", 0)
        self.assertEqual([r["rank"] for r in found["receivers"] if r["arrived"]],
                         [3, 5, 6, 7, 9, 11])
        found = self.rondo_json("deliver", "-t", "ring:6", 1, "all", "--failed", "3,5", status=1)
        self.assertEqual({r["rank"]: r["arrived"] for r in found["receivers"]},
                         {0: True, 2: True, 4: False})

    def test_broadcast_rounds_under_every_set_of_failures(self):
        for nodes in range(4, 17):
            degree = self.rondo_json("topology", f"hyperring:{nodes}")["degree"]
            rounds, failed = max((rounds_of_flooding(nodes, failed), failed) for failed in
                                 itertools.combinations(range(1, nodes), degree - 1))
            self.assertLessEqual(rounds, (nodes - 1).bit_length() + 2)
            plan = self.rondo_json("plan", "broadcast", "-t", f"hyperring:{nodes}", "--bytes", 1,
                                   "--failed", ",".join(map(str, failed)))
            self.assertEqual(plan["steps"], rounds)
        self.assertIsNone(rounds_of_flooding(12, (1, 2, 4, 8, 10, 11)))

    def test_refusals(self):
        for words, cause in [("0 0", "two different"), ("0 4", "TO must be"),
                             ("0 2 --failed 2", "must be left"), ("0 2 --failed 4", "0 to 3"),
                             ("0 all --spare 1", "no --spare"), ("0 2 --bytes 4GiB", "4 GiB"),
                             ("0 all --failed 1,2,3", "must be left"),
                             ("0 1 --freeze", "--failed")]:
            with self.subTest(words):
                self.assertRefused(["deliver", "-t", "ring:4", *words.split()], cause)
        self.assertRefused(["deliver", "-t", "ring:4", 0, 1], "bad", RONDO_FAILURE_TIMEOUT="bad")
        self.call("sh", "-c", '"$0" deliver -t ring:3 0 1 >/dev/full', RONDO, status=1)


if __name__ == "__main__":
    unittest.main()
