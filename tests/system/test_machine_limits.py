"""A machine's own limit: stated by hand, found in /sys, measured, and reported."""
import json
import os
import signal
import sys
import unittest

from side_by_side import load_tests  # noqa: F401
from support import BIN, RONDO, SOURCE, Case

sys.path.append(str(SOURCE / "bench"))
import lab  # noqa: E402
from bare_lab import BareLab  # noqa: E402

GBIT = 1e9 / 8
RING = [{"ranks": [rank, (rank + 1) % 3], "rate": "200Gbit"} for rank in range(3)]
RELEASED = SOURCE / "tests/released/a439fec/files"


def summary(limits):
    return [(limit["ranks"], limit["cables"], limit["bytes_per_s"] / GBIT) for limit in limits]


class Files(Case):
    def cluster(self, limits):
        return self.write("in.json", json.dumps({"version": 2, "limits": limits, "cables": RING}))

    def bound(self, *words, **settings):
        """The rate at which the slowest machine can take in the others' blocks."""
        plan = self.rondo_json("plan", "allgather", "--bytes", "3MB", *words, **settings)
        return round(2e6 / plan["bandwidth_bound_s"] / GBIT, 6)

    def test_a_cluster_file_keeps_its_limits(self):
        limits = [{"ranks": [0], "rate": "220Gbit"},
                  {"ranks": [1], "rate": "50Gbit", "cables": [1]}]
        path = self.cluster(limits)
        self.rondo("topology", path, "--write", "out.json")
        written = json.loads((self.folder / "out.json").read_text())
        self.assertEqual((written["version"], written["limits"]), (2, limits))
        self.assertEqual(summary(self.rondo_json("topology", "out.json")["limits"]),
                         [([0], [0, 2], 220), ([1], [1], 50)])
        self.assertEqual(self.bound("-t", path), 220)
        self.assertEqual(self.bound("-t", path, "--failed", 0), 66.666667)

    def test_files_without_limits_stay_at_version_1(self):
        for words in (["ring:3"], [RELEASED / "cluster.json"],
                      [self.cluster([{"ranks": [0], "rate": "1Gbit"}]), "--machine-limit", "none"]):
            written = json.loads(self.rondo("topology", *words, "--write", "-").stdout)
            self.assertEqual((written["version"], "limits" in written), (1, False))

    def test_the_setting_overrules_the_profile_and_that_the_cluster_file(self):
        cluster = self.cluster([{"ranks": [0], "rate": "210Gbit"},
                                {"ranks": [1], "rate": "250Gbit"}])
        cables = [{"ranks": c["ranks"], "latency_s": 0, "bytes_per_s": 200 * GBIT} for c in RING]
        self.write("old.json", json.dumps({"version": 1, "cables": cables}))
        self.write("new.json", json.dumps({"version": 2, "cables": cables,
                                           "limits": [{"ranks": [0], "rate": "300Gbit"}]}))
        self.assertEqual(self.bound("-t", cluster, "--profile", "old.json"), 210)
        both = "-t", cluster, "--profile", "new.json"
        self.assertEqual(self.bound(*both), 250)
        self.assertEqual(self.bound(*both, RONDO_MACHINE_LIMIT="None, 350Gbit,none"), 350)
        self.assertEqual(self.bound(*both, "--machine-limit", "none"), 400)

    def test_bad_limits_are_refused(self):
        whole = {"ranks": [0], "rate": "1Gbit"}
        for limits, cause in (({"0": "1Gbit"}, '"limits" must be a list'),
                              ([{"rate": "1Gbit"}], "limit 0: it needs a list of the machine's"),
                              ([{"ranks": [0]}], 'it needs a "rate"'),
                              ([{**whole, "rate": 200}], "needs a unit and quotes"),
                              ([{**whole, "rate": "200"}], "must say bits or bytes"),
                              ([{**whole, "ranks": [3]}], "from 0 to 2"),
                              ([{**whole, "ranks": [0, 0]}], "rank 0 twice"),
                              ([{**whole, "ranks": [0, 1, 2]}], "a limit of its own"),
                              ([{**whole, "cables": [1]}], "cable 1 does not lead from"),
                              ([whole, {**whole, "cables": [2]}], "under limit 0 already")):
            self.assertRefused(["topology", self.cluster(limits)], cause)
        for text, cause in (("fast", "machine limit: "), ("1Gbit,1Gbit", "lists 2 rates"),
                            ("1Gbit,,1Gbit", "machine limit: "), ("220", "must say bits or bytes")):
            self.assertRefused(["plan", "barrier", "-t", "ring:3", "--machine-limit", text], cause)

    def test_advice_buys_no_cable_that_adds_nothing(self):
        words = "advise", "-n", 4, "--ports", 4, "--bytes", "16MiB", "--bandwidth", "1Gbit"
        self.assertEqual(self.rondo_json(*words)["candidates"][0]["ports"], 4)
        limited = self.rondo_json(*words, "--machine-limit", "1Gbit", "-o", "out.json")
        self.assertEqual(limited["candidates"][0]["ports"], 2)
        self.assertEqual(len(self.rondo_json("topology", "out.json")["limits"]), 4)


class Jobs(Case):
    def row(self, size, *words, **settings):
        return self.rondo_json("bench", "allreduce", "-t", "ring:4", "--bytes", size, "-i", 3,
                               *words, **settings)["results"][0]

    def test_bench_names_the_bound_that_a_call_reaches(self):
        """The stated rates are far under what this machine moves."""
        plain = self.row("1MB", "--bandwidth", "1MB")
        limited = self.row("1MB", "--bandwidth", "1MB", "--machine-limit", "1MB")
        self.assertEqual([(row["limit_s"], row["held_back_by"]) for row in (plain, limited)],
                         [(0.75, "cable"), (1.5, "machine")])
        self.assertGreaterEqual(plain["all_threads_s_per_gib"], plain["busiest_thread_s_per_gib"])
        self.assertGreater(plain["busiest_thread_s_per_gib"], 0)
        table = self.rondo("bench", "allreduce", "-t", "ring:4", "--bytes", "8,1MB", "-i", 1,
                           "--bandwidth", "1MB", "--machine-limit", "1MB").stdout
        self.assertRegex(table, r"\n# The call of .* is held back by the machine's limit on paper "
                                r"only: .* too low\.\n\Z")

    def test_calibration_finds_no_limit_inside_a_host(self):
        done = self.rondo("calibrate", "-t", "full:3", "-o", "p.json", RONDO_TRANSPORT="tcp")
        self.assertIn("measured for ranks 0 to 2: all ranks are on one host", done.stdout)
        self.assertNotIn("limits", json.loads((self.folder / "p.json").read_text()))

    def test_ranks_must_agree_on_the_limits_but_not_on_their_spelling(self):
        def job(first, second, status):
            script = (f"[ $RONDO_RANK = 0 ] && limit={first} || limit={second}; "
                      f"RONDO_MACHINE_LIMIT=$limit exec {RONDO} bench barrier -i 1")
            return self.rondo("run", "-t", "ring:3", "sh", "-c", script, status=status).stderr
        job("8Mbit", "1MB,1MB,1MB", 0)
        self.assertIn("RONDO_MACHINE_LIMIT", job("8Mbit", "none", 1))

    def test_statistics_count_what_passes_each_limit(self):
        words = "run", "-t", "ring:3", RONDO, "bench", "broadcast", "--bytes", "1MB", "-i", 1
        settings = {"RONDO_MACHINE_LIMIT": "1MB,none,1MB", "RONDO_ALGORITHM": "ring"}
        self.rondo(*words, RONDO_STATS="stats.json", **settings)
        limits = json.loads((self.folder / "stats.json").read_text())["limits"]
        self.assertEqual([(limit["rank"], round(limit["sent_bytes"] / 1e6),
                           round(limit["received_bytes"] / 1e6), round(limit["at_limit_s"]))
                          for limit in limits], [(0, 2, 0, 2), (2, 0, 2, 2)])
        self.assertRegex(self.rondo(*words, RONDO_STATS=1, **settings).stderr,
                         r"machine limit .*\n +0 +2 +8 Mbit/s +1.9\d* MiB")

    def test_results_are_right_and_survivors_go_on(self):
        settings = {"RONDO_MACHINE_LIMIT": "1Gbit,none,1.5Gbit,none,none",
                    "RONDO_BANDWIDTH": "1Gbit"}
        self.assertEqual(self.rondo("run", "-t", "ring:5", BIN / "rank-conformance", 1, 3000,
                                    **settings).stdout, "5 ranks conform\n")
        self.assertIn("which is right",
                      self.rondo("run", "-t", "ring:5", "--keep-going", BIN / "released-survive",
                                 status=128 + signal.SIGKILL, **settings).stdout)


@unittest.skipUnless(lab.is_possible(), "network namespaces need root")
class Pcie(Case):
    """Each host gets a /sys/class/net of its own. A veth states 10 Gbit/s."""

    def build(self, ends):
        self.lab = BareLab([lab.Cable(pair, 0) for pair in ends])
        self.addCleanup(self.lab.__enter__().__exit__)

    def plug_in(self, host, port, function, speed, width, index=None):
        device = self.folder / f"{host}/devices" / function
        folder = self.folder / f"{host}/net" / port
        for path in (device, folder):
            path.mkdir(parents=True)
        (device / "current_link_speed").write_text(f"{speed}\n")
        (device / "current_link_width").write_text(f"{width}\n")
        os.symlink(device, folder / "device")
        real_index = json.loads(self.lab.ip(host, "-json", "link", "show", port))[0]["ifindex"]
        (folder / "ifindex").write_text(f"{index or real_index}\n")

    def everywhere(self, *words, slots=1):
        script = f'mount --bind {self.folder}/"$0"/net /sys/class/net && exec "$@"'
        ranks = [self.lab.start(host, ["sh", "-c", script, host, RONDO, *words], {
            "RONDO_CLUSTER": "auto", "RONDO_SIZE": self.lab.hosts * slots, "RONDO_SECRET": "sesame",
            "RONDO_LOCAL_RANK": slot, "RONDO_LOCAL_SIZE": slots})
            for host in range(self.lab.hosts) for slot in range(slots)]
        results = [rank.communicate(timeout=60) for rank in ranks]
        self.assertEqual({rank.returncode for rank in ranks}, {0}, results)
        return [json.loads(output) for output, _ in results if output]

    def limits_by_port(self, found):
        def ports(limit):
            cables = (found["cables"][number] for number in limit["cables"])
            return sorted(port for c in cables for rank, port in zip(c["ranks"], c["ports"])
                          if rank in limit["ranks"])
        return {(self.lab.names.index(found["hosts"][limit["ranks"][0]]), *ports(limit)):
                limit["bytes_per_s"] / GBIT for limit in found["limits"]}

    def test_ports_on_one_link_share_it(self):
        self.build([(0, 1)] * 4)
        for number in range(4):
            self.plug_in(0, f"p{number}", f"{number % 2}:00:00.0/{number % 2}:01:00.{number // 2}",
                         "5.0 GT/s PCIe", 4)
        self.plug_in(1, "p0", "a/0", "8.0 GT/s PCIe", 1)
        self.plug_in(1, "p1", "b/0", "32.0 GT/s PCIe", 4)  # with room to spare
        self.plug_in(1, "p2", "c/0", "Unknown", 0)
        self.plug_in(1, "p3", "d/0", "5.0 GT/s PCIe", 1, index=999)  # another namespace's p3
        expected = {(0, "p0", "p2"): 14, (0, "p1", "p3"): 14, (1, "p0"): 6.892}
        for slots in (2, 1):
            path = self.folder / f"cluster{slots}.json"
            found = self.everywhere("discover", "--json", "--write", path, slots=slots)
            self.assertEqual([self.limits_by_port(one) for one in found], [expected] * 2 * slots)
            self.assertEqual(self.rondo_json("topology", path)["limits"], found[0]["limits"])
        [report] = self.everywhere("bench", "broadcast", "--bytes", "1MB", "-i", 1, "--json")
        self.assertLess(1e6 / report["results"][0]["limit_s"], 28.001 * GBIT)

    def test_a_virtual_machines_cards_share_nothing(self):
        self.build([(0, 1)] * 3)
        for number, function in enumerate(("03.0", "03.1", "04.0")):
            self.plug_in(0, f"p{number}", f"pci0000:00/0000:00:{function}", "8.0 GT/s PCIe", 1)
            self.plug_in(1, f"p{number}", f"{number}/0", "2.5 GT/s PCIe", 1)
        self.assertEqual(self.limits_by_port(self.everywhere("discover", "--json")[0]),
                         {(0, "p0", "p1"): 6.892, (0, "p2"): 6.892})


@unittest.skipUnless(lab.is_possible(), "network namespaces need root")
class Unshaped(Case):
    def build(self, ends):
        self.lab = lab.Lab([lab.Cable(pair, 0) for pair in ends])
        self.lab.prefix += f"{id(self):x}-"
        self.addCleanup(self.lab.__enter__().__exit__)

    def test_a_host_files_hosts_are_the_machines(self):
        self.build([(0, 1)])
        path = self.folder / "stats.json"
        for topology in ("ring:4", "bipartite:2x2"):  # the second has no link inside a host
            for limit, expected in (("1MB,2MB", [1, 0.5]), ("1MB", [1, 1])):
                lab.output_of(self.lab.start_ranks([RONDO, "bench", "allreduce", "--bytes", 1000], {
                    "RONDO_TOPOLOGY": topology, "RONDO_HOSTFILE": self.lab.hostfile(2),
                    "RONDO_MACHINE_LIMIT": limit, "RONDO_STATS": path}, slots=2), 60)
                self.assertEqual([round(1e6 / limit["bytes_per_s"], 1)
                                  for limit in json.loads(path.read_text())["limits"]], expected)

    def test_calibration_takes_no_busy_core_for_a_limit(self):
        self.build([(0, 1), (0, 2)])
        # With priority, or other tests would take the time that the ranks must be seen to use.
        one_core = ["nice", "-n", -20, "taskset", "-c", min(os.sched_getaffinity(0))]
        ranks = self.lab.start_ranks([*one_core, RONDO, "calibrate", "--json"],
                                     {"RONDO_CLUSTER": self.lab.cluster_file()})
        found = json.loads(lab.output_of(ranks, 90))
        self.assertEqual(found["limits_bytes_per_s"], [None] * 3)
        self.assertIn("a core set the pace", found["limits_hidden_because"][0])
        self.assertTrue(any(cable["had_busy_core"] for cable in found["cables"]))


@unittest.skipUnless(lab.is_possible(), "network namespaces need root")
class Shaped(Case):
    """Host 0 has a cable of 40 Mbit/s to each of four others, and a limit of 10."""

    def setUp(self):
        super().setUp()
        self.lab = lab.Lab([lab.Cable((0, leaf), 40) for leaf in range(1, 5)],
                           limits=[lab.Limit(0, 10)])
        self.lab.prefix += f"{id(self):x}-"
        self.addCleanup(self.lab.__enter__().__exit__)

    def findings(self, **settings):
        ranks = self.lab.start_ranks([RONDO, "doctor", "--json"],
                                     {"RONDO_CLUSTER": self.lab.cluster_file(), **settings})
        return [cable for rank in ranks
                for cable in json.loads(rank.communicate(timeout=60)[0])["cables"]]

    def test_the_doctor_blames_no_cable_for_a_stated_limit(self):
        self.assertEqual({c["health"] for c in self.findings(RONDO_MACHINE_LIMIT="none")}, {"slow"})
        stated = self.findings(RONDO_MACHINE_LIMIT="2Mbit,none,none,none,none")
        self.assertEqual({c["health"] for c in stated}, {"ok"})

    def test_calibration_finds_the_limit(self):
        path = self.folder / "profile.json"
        ranks = self.lab.start_ranks([RONDO, "calibrate", "--json", "-o", path], {
            "RONDO_TOPOLOGY": "bipartite:1x4", "RONDO_HOSTFILE": self.lab.hostfile()})
        found = json.loads(lab.output_of(ranks, 90))
        self.assertEqual(found["limits_hidden_because"], [None] * 5)
        self.assertFalse(all(cable["had_busy_core"] for cable in found["cables"]))
        self.assertEqual([limit is not None for limit in found["limits_bytes_per_s"]],
                         [True] + [False] * 4)
        self.assertEqual(json.loads(path.read_text())["version"], 2)
        plan = self.rondo_json("plan", "allreduce", "-t", "bipartite:1x4", "--profile", path)
        self.assertGreater(plan["machine_bound_s"], 0)


if __name__ == "__main__":
    unittest.main()
