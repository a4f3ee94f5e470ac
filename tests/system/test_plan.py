"""rondo plan, simulate, verify, shells and calibrate, and the files that they write."""
import csv
import json
import re
import unittest
from collections import Counter, defaultdict
from xml.etree import ElementTree

from support import Case

HEADER = "step,from,to,offset,bytes,action\n"
# An allreduce of 4 bytes along line:3.
SOUND = HEADER + "0,0,1,0,4,reduce\n0,2,1,0,4,reduce\n1,1,0,0,4,copy\n1,1,2,0,4,copy\n"


class Plan(Case):
    def test_the_fixed_keys(self):
        words = ["allreduce", "-t", "torus:4x4", "--bytes", "4MB", "--latency", "1ms",
                 "--bandwidth", "1MB"]
        plan = self.rondo_json("plan", *words)
        self.assertEqual((plan["algorithm"], plan["steps"], plan["verified"]),
                         ("breadth-first", 8, True))
        self.assertAlmostEqual(plan["time_s"], 0.008 + 2 * 4 * 15 / 16 / 4)
        self.assertAlmostEqual(plan["lower_bound_s"], 0.004 + 2 * 4 * 15 / 16 / 4)
        simulation = self.rondo_json("simulate", *words)
        self.assertEqual((simulation["time_s"], simulation["messages"]), (plan["time_s"], 8 * 64))
        self.assertGreater(self.rondo_json("simulate", *words, "--slow-link", "1-0:2", "--jitter",
                                           "5%", "--straggler", "3:1s")["time_s"], 4)

    def test_whole_blocks(self):
        words = ["plan", "allgather", "--whole-blocks", "-t"]
        self.assertIs(self.rondo_json(*words, "torus:5x5")["balanced"], True)
        plan = self.rondo_json(*words, "torus:4x4")
        self.assertEqual((plan["balanced"], plan["unbalanced_step"]), (False, 1))
        self.assertIn("6 blocks for 4 links", plan["reason"])
        self.assertAlmostEqual(plan["split_time_s"], plan["lower_bound_s"])
        shells = self.rondo_json("shells", 4, 2)["shells"]
        self.assertEqual([shell["nodes"] for shell in shells], [4, 6, 4, 1])

    def test_comparisons(self):
        plans = self.rondo_json("plan", "broadcast", "-t", "ring:9,torus:3x3", "--bytes", "8,64MiB",
                                "--all", "--chart", "times.svg")["plans"]
        self.assertEqual([(p["topology"], p["algorithm"]) for p in plans if p["wins"]],
                         [("torus:3x3", "tree"), ("torus:3x3", "trees")])
        self.assertTrue(all(plan["verified"] for plan in plans))
        self.assertIn("trees on ring:9", "".join(
            ElementTree.parse(self.folder / "times.svg").getroot().itertext()))
        self.assertIn("<- new winner",
                      self.rondo("plan", "allreduce", "-n", 8, "--bytes", "8..1MiB").stdout)

    def test_a_name_stays_text_in_a_picture(self):
        self.rondo("topology", "ring:4", "-o", "<a&b>.json")
        self.rondo("plan", "allgather", "-t", "<a&b>.json", "--bytes", "4KiB", "--svg", "step.svg",
                   "--step", 1)
        text = "".join(ElementTree.parse(self.folder / "step.svg").getroot().itertext())
        self.assertIn("<a&b>.json, step 1", text)

    def test_transfers_by_an_independent_replay(self):
        self.rondo("plan", "allreduce", "-t", "torus:2x3", "--bytes", 60, "--latency", 0,
                   "--transfers", "t.csv")
        held = [[Counter([rank]) for _ in range(60)] for rank in range(6)]
        steps = defaultdict(list)
        with open(self.folder / "t.csv") as file:
            self.assertEqual(file.readline(), HEADER)
            for step, *rest in csv.reader(file):
                steps[int(step)].append(rest)
        for _, rows in sorted(steps.items()):
            before = [list(vector) for vector in held]
            for *numbers, action in rows:
                source, target, offset, length = map(int, numbers)
                for i in range(offset, offset + length):
                    kept = held[target][i] if action == "reduce" else Counter()
                    held[target][i] = kept + before[source][i]
        self.assertEqual(held, [[Counter(range(6))] * 60] * 6)

    def test_every_written_schedule_verifies(self):
        for collective, *more in (["allreduce", "-a", "recursive-doubling"], ["allgather"],
                                  ["reduce-scatter"], ["broadcast", "-a", "kary:3"], ["reduce"],
                                  ["alltoall"], ["gather"], ["scatter"], ["barrier"]):
            words = ["-t", "torus:2x3", "--bytes", 600001, "--root", 4]
            plan = self.rondo_json("plan", collective, *words, *more, "--transfers", "t.csv")
            verdict = self.rondo_json("verify", collective, "t.csv", *words)
            self.assertEqual((verdict["time_s"], verdict["same_bits"]), (plan["time_s"], True))

    def verify(self, text, status=0):
        path = self.write("t.csv", text)
        return self.rondo("verify", "allreduce", path, "-t", "line:3", status=status)

    def test_transfers_as_people_save_them(self):
        expected = self.verify(SOUND).stdout
        lines = SOUND.splitlines()
        for text in ("\ufeff" + SOUND.replace("\n", "\r\n"), SOUND.upper(), SOUND.replace(",", ";"),
                     SOUND.replace(",", " , ") + "\n,,,,,\n", re.sub(r"\w+", r'"\g<0>"', SOUND),
                     "\n".join(lines[:1] + lines[:0:-1]), "sep=,\n# by hand\n" + SOUND,
                     "\n".join("\t".join(["x", *line.split(",")[::-1]]) for line in lines)):
            self.assertEqual(self.verify(text).stdout, expected)

    def test_the_first_fault_is_named(self):
        for text, status, cause in (
                (SOUND.replace("0,2,1,", "0,2,0,"), 1, "line 3: no cable joins rank 2 to rank 0"),
                (SOUND.replace("0,2,1,", "0,0,1,") + "5,0,2,0,4,copy", 1,
                 "line 3: at step 0, rank 1 counts the contribution of rank 0 twice"),
                (SOUND.replace("1,1,2,0,4", "1,1,2,0,3"), 1,
                 "rank 2 lacks the contribution of rank 0 (bytes 3 to 3)"),
                (SOUND.replace("1,1,0,", "0,1,0,"), 1, "rank 0 lacks"),
                (SOUND.replace("1,1,2,", "1,1,7,"), 1, "line 5: there is no rank 7"),
                (SOUND.replace("0,2,1,", "#REF!,2,1,"), 2, "line 3: 'step'"),
                (SOUND.replace("copy", "move"), 2, "line 4: the action"),
                (SOUND.replace(",4,", ",-4,"), 2, "line 2: 'bytes'"),
                (SOUND.replace("offset", "start"), 2, "'offset' is not there"), ("", 2, "empty")):
            self.assertIn(cause, self.verify(text, status).stderr)

    def test_goal(self):
        words = ["allreduce", "-t", "ring:5", "--bytes", "1MiB"]
        goal = self.rondo("plan", *words, "--goal", "-").stdout
        self.assertTrue(goal.startswith("num_ranks 5\n"))
        ends = {"send": Counter(), "recv": Counter()}
        for rank, block in re.findall(r"rank (\d+) \{\n(.*?)\}", goal, re.S):
            labels, lanes = set(), {}
            for line in block.splitlines():
                if op := re.fullmatch(r"([a-z]\w*): (send|recv) (\d+)b (?:to|from) (\d+) tag (\d+) "
                                      r"cpu (\d+) nic \6", line):
                    labels.add(op[1])
                    self.assertEqual(lanes.setdefault(op[6], (op[2], op[4])), (op[2], op[4]))
                    pair = (rank, op[4]) if op[2] == "send" else (op[4], rank)
                    ends[op[2]][pair, op[3], op[5], op[6]] += 1
                else:
                    self.assertLessEqual(set(line.split(" requires ")), labels)
        self.assertEqual(ends["send"], ends["recv"])
        self.assertEqual(len(ends["send"]), self.rondo_json("simulate", *words)["messages"])

    def test_traces(self):
        for command in ("simulate", "bench"):
            self.rondo(command, "allreduce", "-t", "ring:3", "--bytes", 300000, "--trace", "t.json")
            events = json.loads((self.folder / "t.json").read_text())["traceEvents"]
            ends, sent = defaultdict(float), Counter()
            for event in sorted((e for e in events if e["ph"] == "X"), key=lambda e: e["ts"]):
                track = event["pid"], event["tid"]
                self.assertGreater(event["ts"] + 1e-4, ends[track] * (event["dur"] > 0))
                ends[track] = event["ts"] + event["dur"]
                sent[event["pid"]] += event["args"]["bytes"] * (event["name"] == "send")
            self.assertEqual(sent, {0: 400000, 1: 400000, 2: 400000})

    def test_profiles(self):
        self.rondo("calibrate", "-n", 2, "-o", "p.json")
        [cable] = json.loads((self.folder / "p.json").read_text())["cables"]
        words = ["broadcast", "-n", 2, "--bytes", "1MB", "--profile", "p.json"]
        expected = cable["latency_s"] + 1e6 / cable["bytes_per_s"]
        self.assertAlmostEqual(self.rondo_json("plan", *words)["time_s"], expected)
        [row] = self.rondo_json("bench", *words, "-i", 1)["results"]
        self.assertAlmostEqual(row["predicted_s"], expected)
        self.assertRefused(["plan", "reduce", "-t", "ring:3", "--profile", "p.json"], "1 cables")
        for change, cause in (({"ranks": [0, 2]}, "joins ranks 0 and 2"),
                              ({"bytes_per_s": 0}, "bytes_per_s"),
                              ({"latency_s": "5us"}, "latency_s")):
            self.write("p.json", json.dumps({"version": 1, "cables": [{**cable, **change}]}))
            self.assertRefused(["plan", *words], cause)

    def test_refusals(self):
        kept = self.write("kept.csv", "mine")
        for words, cause in (
                ("plan allgather -t ring:9999 --transfers kept.csv", "too many to list"),
                ("simulate allgather -t ring:9999", "too many to list"),
                ("plan alltoall -t torus:100x100", "limited to"),
                ("plan allgather -t mesh:100x100", "past the limits"),
                ("plan allgather -t ring:4 -a kary:2", "it has breadth-first-whole"),
                ("plan broadcast -t ring:4 -a kary:1", "from 2"),
                ("plan broadcast -t ring:4 --root 4", "root 4"),
                ("plan broadcast -t ring:4 --ports two", "one or all"),
                ("plan broadcast -t ring:4 --whole-blocks", "is for allgather"),
                ("plan broadcast -t ring:4 --bytes 6 --type f32", "whole number"),
                ("plan broadcast -t ring:4 --bytes 8 --svg kept.csv --step 2", "no step 2"),
                ("plan broadcast", "name a topology"),
                ("simulate reduce -t ring:4 --slow-link 0-2:3", "no cable"),
                ("simulate reduce -t ring:4 --jitter -1 --trace kept.csv", "jitter")):
            self.assertRefused(words.split(), cause)
        self.assertEqual(kept.read_text(), "mine")


if __name__ == "__main__":
    unittest.main()
