"""rondo elect, evaluate, survey, bound and set."""
import itertools
import json
import math
import shlex
import unittest
from xml.etree import ElementTree

from support import BIN, SANITIZED, Case


class Elect(Case):
    def test_one_run(self):
        run = self.rondo_json("elect", "Chang-Roberts", "--ids", "30, 10 ,20")
        self.assertEqual([run[key] for key in ("leader", "messages", "bits", "time", "bound")],
                         [30, 5, 24, 3, 6])
        self.assertAlmostEqual(run["lower_bound"], 5.5)
        for saved in ("\ufeff30\r\n10\r\n\r\n20\r\n", " 30 10\t20", "30,\n10,\n20,\n"):
            self.assertEqual(self.rondo_json("elect", "chang-roberts", "--ids", saved), run)
        run = self.rondo_json("elect", "peterson", "--ids", "3,1,2,5,4", "--goal", "e")
        self.assertEqual([run["leader"], run["messages"], run["announcement"]], [5, 15, 5])

    def test_every_listed_algorithm_runs(self):
        listed = self.rondo_json("elect", "--list")["algorithms"]
        self.assertEqual(len(listed), 21)
        for algorithm in listed:
            self.assertIn("messages", self.rondo("elect", algorithm["name"], "-n", 9).stdout)

    def test_the_worst_case_replays(self):
        found = self.rondo_json("elect", "van-leeuwen-tan", "-n", 4, "--every-ring",
                                "--every-order", "--goal", "A", "--starters", "1,2")
        again = self.rondo_json(*shlex.split(found["replay"])[1:])
        for key in "leader", "messages", "announcement", "bits", "time":
            self.assertEqual(again[key], found[key])

    def test_blocks_open_from_the_inside_out(self):
        # 24 nodes: blocks before positions 2 and 8, then 4, 6 and 10, then 0 and 12.
        trace = self.rondo("elect", "le-lann", "-n", 24, "--schedule", "blocks", "--trace").stdout
        links = [line.split()[2] for line in trace.splitlines() if " gets " in line]
        first_use = list(dict.fromkeys(links))
        self.assertEqual([set(first_use[-7:-5]), set(first_use[-5:-2]), set(first_use[-2:])],
                         [{"2l", "8l"}, {"4l", "6l", "10l"}, {"0l", "12l"}])

    def test_pictures(self):
        run = self.rondo_json("elect", "ghs", "-n", 6, "--svg", "run.svg")
        arrows = ElementTree.parse(self.folder / "run.svg").findall(".//{*}polygon")
        self.assertEqual(len(arrows), run["messages"])
        self.assertRefused(["elect", "ghs", "-n", 500, "--svg", "run.svg"], "limit of 128 nodes")
        ElementTree.parse(self.folder / "run.svg")

        rows = self.rondo_json("survey", "-n", 32, "--runs", 5, "--svg", "all.svg")["rows"]
        self.assertEqual([row["most_messages"] for row in rows[:2]], [32 * 32, 32 * 33 // 2])
        worst = {row["algorithm"]: row.get("most_messages") for row in rows}
        self.assertEqual(worst["korach-rotem-santoro"], 32 * 33 // 2)
        self.assertEqual(worst["alternating-probes"],
                         self.rondo_json("elect", "alternating-probes", "-n", 32)["bound"])
        self.assertEqual(sum(row["algorithm"] is None for row in rows), 3)
        ElementTree.parse(self.folder / "all.svg")

    def test_the_example(self):
        self.assertIn("correct, at worst 21", self.call(BIN / "example-ring_algorithm").stdout)

    def test_bad_input(self):
        for words, cause in [
                ("elect peterson --ids= -n 5", "the list is empty"),
                ("elect peterson --ids 3,1,3", "duplicate id 3"),
                ("elect peterson --ids 3,,1", "an id must be a whole number"),
                ("elect peterson --ids 3,1 -n 3", "the list has 2"),
                ("elect peterson", "give the ring"),
                ("elect peterson -n 99999999", "from 1 to 16777216"),
                ("elect le-lann -n 100000", "limit of 32768 nodes"),
                ("elect chang-roberts -n 100000 --ring descending", "past the limit"),
                ("elect ghs -n 2", "at least 3 nodes"),
                ("elect burns -n 5", "alternating-probes serves instead"),
                ("elect peterson -n 5 --ring pieces:2x3", "has 6 nodes"),
                ("elect peterson --ring pieces:99999x99999", "past the limit"),
                ("elect peterson --ring composed:1,2/", "each factor"),
                ("elect peterson --ring composed:1,3", "each factor"),
                ("elect peterson -n 5 --schedule worst", "unknown schedule"),
                ("elect peterson -n 5 --starters 5", "positions are 0 to 4"),
                ("elect peterson -n 5 --order 1r", "that link is empty"),
                ("elect peterson -n 5 --order 1", "l or r"),
                ("elect peterson -n 20 --every-ring", "past the limit"),
                ("elect peterson -n 5 --epsilon 0.1", "takes no epsilon"),
                ("elect peterson -n 5 --time-n --goal A", "B or D"),
                ("elect franklin -n 5 --time-n", "unidirectional"),
                ("elect attrition -n 5 --goal E", "no ids"),
                ("elect attrition -n 5 --contenders 6", "cannot have 6"),
                ("elect attrition -n 5 --epsilon 1", "--epsilon must be"),
                ("elect attrition -n 5 --epsilon nan", "--epsilon must be"),
                ("elect attrition-from-or -n 5 --epsilon 0.2", "below 0.135"),
                ("evaluate and --inputs 1,2", "from 0 to 1"),
                ("evaluate peterson -n 3", "unknown function"),
                ("bound known-size 10", "from 2 to 9"),
                ("set peterson --ids 1,1", "duplicate id 1")]:
            with self.subTest(words):
                self.assertRefused(words.split(), cause)


class Anonymous(Case):
    def test_functions(self):
        for bits in [0, 0, 0], [1, 1, 1], [1, 0, 1, 0], [1]:
            for name, wanted in ("and", all(bits)), ("or", any(bits)), ("parity", sum(bits) % 2):
                run = self.rondo_json("evaluate", name, "--inputs", ",".join(map(str, bits)))
                self.assertEqual(run["answer"], wanted)
        run = self.rondo_json("evaluate", "sum", "--inputs", "4294967295,7,4294967295")
        self.assertEqual(run["answer"], 2 ** 33 + 5)

    def test_a_silent_ring_is_a_deadlock(self):
        words = ["evaluate", "or", "-n", 16, "--epsilon", 0.5]
        many = self.rondo_json(*words, "--runs", 1000)
        low, high = many["error_interval"]
        self.assertTrue(low < (1 - math.log(2) / 16) ** 16 < high < low + 0.07)
        one = self.rondo_json(*words, "--seed", many["first_failed_seed"], status=1)
        self.assertEqual([one["verdict"], one["answer"], one["messages"]], ["deadlock", None, 0])


def stretches(ring, patterns):
    """The lengths of the ring's stretches whose order pattern is in the set."""
    for first, length in itertools.product(range(len(ring)), range(1, len(ring))):
        ids = (ring + ring)[first:first + length]
        if tuple(sorted(ids).index(each) + 1 for each in ids) in patterns:
            yield length


class Bounds(Case):
    def test_known_size(self):
        for nodes, wanted in list(zip(range(2, 9), [2, 5, 8, 12, 16, 19, 25]))[:7 - SANITIZED]:
            found = self.rondo_json("bound", "known-size", nodes, "--write", "best.json")
            self.assertEqual(found["messages"], wanted)
            patterns = set(map(tuple, found["set"]))
            sent = [list(stretches((0, *rest), patterns))
                    for rest in itertools.permutations(range(1, nodes))]
            self.assertEqual(max(map(len, sent)), wanted)
            self.assertTrue(all(nodes - 1 in lengths for lengths in sent))
            run = self.rondo_json("elect", "best.json", "-n", nodes, "--every-ring")
            self.assertEqual([run["messages"], run["leader"]], [wanted, nodes])

    def test_the_quadratic_algorithms_take_time_n_as_they_are(self):
        for name, goal in (("chang-roberts", "C"), ("le-lann", "A"), ("le-lann", "E")):
            run = self.rondo_json("elect", name, "-n", 9, "--time-n", "--goal", goal)
            self.assertLessEqual(run["time"], 9)
        self.assertRefused(["elect", "chang-roberts", "-n", 9, "--time-n", "--goal", "E"],
                           "le-lann")

    def test_formulas(self):
        def bound(name, *words):
            return self.rondo_json("bound", *words)["bounds"][name]["messages"]
        self.assertEqual([bound("known-size-composed", n) for n in (4, 5, 8, 25, 1024)],
                         [7, 12, 25, 104, 8447])
        self.assertEqual(bound("known-size-mean", 1024), 1024 * 10 / 2 - 1)
        self.assertAlmostEqual(bound("known-size-asymptotic", 625), 8 / 5 * 625 * 4)
        self.assertIsNone(bound("known-size-asymptotic", 1024))
        self.assertIsNone(bound("known-size-k8", 1024))
        self.assertEqual(bound("attrition", 24), (6 + 2 * 2) / 32)
        self.assertEqual(bound("attrition-as-printed", 4096, "--epsilon", 2 ** -32), 4)
        self.assertIsNone(bound("attrition-as-printed", 4096, "--epsilon", 0.01))

    def test_a_set_with_a_gap(self):
        self.rondo("set", "peterson", "-n", 4, "--write", "set.json")
        whole = json.loads((self.folder / "set.json").read_text())
        self.assertEqual(self.rondo_json("set", "set.json", "--ids", "4,3,2,1")["messages"], 7)
        for missing, cause in ([1, 2], "not its prefix 1,2"), ([1, 4, 3, 2], "ring 1,4,3,2"):
            kept = [message for message in whole["messages"] if message != missing]
            self.write("it's.json", json.dumps({**whole, "messages": kept}))
            self.assertIn(cause, self.rondo("set", "it's.json", status=1).stdout)
            found = self.rondo_json("elect", "it's.json", "-n", 4, "--every-ring", status=1)
            again = self.rondo_json(*shlex.split(found["replay"])[1:], status=1)
            self.assertEqual([found["verdict"], again["verdict"]], ["deadlock"] * 2)

    def test_bad_sets(self):
        for content, cause in [('{"nodes": 3, "messages": [[1], [1, 3]]}', "message 2: a rank"),
                               ('{"nodes": 3, "messages": [[1, 1]]}', "twice"),
                               ('{"nodes": 2, "messages": [[1, 2, 3]]}', "1 to 2 ids"),
                               ('{"nodes": 9, "messages": []}', "from 1 to 8"),
                               ('{"nodes": 3}', '"messages" must be'),
                               ('{"version": 2}', "format version 2")]:
            self.assertRefused(["set", self.write("bad.json", content)], cause)


if __name__ == "__main__":
    unittest.main()
