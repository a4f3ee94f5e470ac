"""Machines that are only cabled. Hellos go out on every port, so all of it runs in namespaces."""
import json
import sys
import time
import unittest
import xml.etree.ElementTree as xml

from jobs import INVALID, OK, SCENARIO, TIMEOUT, JobCase
from side_by_side import load_tests  # noqa: F401
from support import BIN, RONDO, SOURCE

sys.path.append(str(SOURCE / "bench"))
import lab  # noqa: E402
from bare_lab import BareLab, Lan  # noqa: E402

WITHOUT_ROOTS_POWERS = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
DISCOVER = [*WITHOUT_ROOTS_POWERS, RONDO, "discover"]
CONFORM = [*WITHOUT_ROOTS_POWERS, BIN / "rank-conformance", 1, 2000]
RING = [(0, 1), (1, 2), (2, 3), (3, 0)]


@unittest.skipUnless(lab.is_possible(), "network namespaces need root")
class BareCase(JobCase):
    def build(self, ends, mbit=0, **options):
        self.lab = BareLab([lab.Cable(pair, mbit) for pair in ends], **options)
        self.addCleanup(self.lab.__enter__().__exit__)

    def start_on(self, hosts, command, **settings):
        common = {"RONDO_SECRET": "sesame", "RONDO_SIZE": len(hosts), "RONDO_CLUSTER": "auto"}
        return [self.lab.start(host, command, {**common, **settings}) for host in hosts]

    def finish(self, processes, status=0):
        """What each printed, on standard output and on standard error."""
        results = [process.communicate(timeout=60) for process in processes]
        self.assertEqual([p.returncode for p in processes], [status] * len(processes), results)
        return results

    def discover(self, *words, slots=1, **settings):
        ranks = self.lab.start_ranks([*DISCOVER, "--json", *words], settings, slots)
        return [json.loads(output) for output, _ in self.finish(ranks)]

    def conform(self, ranks):
        self.assertEqual("".join(output for output, _ in self.finish(ranks)),
                         f"{len(ranks)} ranks conform\n")

    def assertIsTheLab(self, found):
        """Every cable is there, between the right ports, and all hosts say the same."""
        for one, name in zip(found, self.lab.names):
            self.assertEqual(one["hosts"][one["rank"]], name)
            self.assertEqual(one["cables"], found[0]["cables"])
        self.assertCountEqual(
            [{(found[0]["hosts"][rank], port) for rank, port in zip(c["ranks"], c["ports"])}
             for c in found[0]["cables"]],
            [{(self.lab.names[cable.ends[end]], self.lab.port[c, end]) for end in (0, 1)}
             for c, cable in enumerate(self.lab.cables)])


class Discovery(BareCase):
    def test_a_torus_beside_a_lan(self):
        ends = [cable.ends for cable in lab.cables_of(RONDO, "torus:3x3", 0)]
        self.build(ends, mbit=200, lan=Lan(), spare_ports=1)
        found = self.discover()
        self.assertIsTheLab(found)
        self.assertEqual((found[0]["shape"], found[0]["remark"]), ("torus:3x3", None))
        self.assertCountEqual([c["ranks"] for c in found[0]["cables"]], map(sorted, ends))
        self.assertEqual({c["bytes_per_s"] for c in found[0]["cables"]}, {25e6})
        self.assertEqual({port["use"] for port in found[0]["ports"]},
                         {"cabled", "shared", "unplugged"})
        self.assertEqual([one["rank"] for one in self.discover()], [one["rank"] for one in found])

    def test_a_job_keeps_off_the_lan(self):
        self.build(RING, lan=Lan(configured=False))
        self.finish(self.lab.start_ranks([RONDO, "bench", "allreduce", "--bytes", "4MiB", "-i", 2],
                                         {}))
        on_cables, on_lan = self.lab.bytes_sent()
        self.assertLess(on_lan, on_cables / 100)

    def test_two_cables_and_a_lan_of_two(self):
        self.build([(0, 1), (0, 1)], lan=Lan())
        self.assertIsTheLab(self.discover())

    def test_several_ranks_a_machine(self):
        self.build(RING[:2])
        self.conform(self.lab.start_ranks(CONFORM, {}, slots=2))
        ranks = [one["rank"] for one in self.discover(slots=2)]
        self.assertCountEqual(ranks, range(6))
        self.assertEqual([rank % 2 for rank in ranks], [0, 1] * 3)

    def test_given_ranks_are_kept(self):
        """As a launcher deals them out to the machines in turn."""
        self.build(RING[:1])
        self.conform([self.start_on([rank % 2], CONFORM, RONDO_RANK=rank, RONDO_SIZE=3)[0]
                      for rank in range(3)])
        for _, errors in self.finish(self.start_on([0, 1], DISCOVER, RONDO_RANK=1), 1):
            self.assertIn("were both given rank 1", errors)

    def test_the_lan_reaches_a_machine_with_no_cable(self):
        self.build(RING[:2], lan=Lan(), hosts=4)
        results = self.finish(self.lab.start_ranks([RONDO, "bench", "barrier"], {}))
        self.assertRegex("".join(errors for _, errors in results),
                         f"shared network: .*{self.lab.names[3]}'s lan0")

    def test_two_clusters_on_one_lan(self):
        self.build([(0, 1), (2, 3), (4, 5)], lan=Lan())
        jobs = [self.start_on(hosts, [*DISCOVER, "--json"], **settings) for hosts, settings in (
            ([0, 1], {}), ([2, 3], {"RONDO_SECRET": "other"}), ([4, 5], {"RONDO_JOB": "other"}))]
        for index, job in enumerate(jobs):
            for output, _ in self.finish(job):
                self.assertCountEqual(json.loads(output)["hosts"],
                                      self.lab.names[2 * index:2 * index + 2])

    def test_a_missing_machine(self):
        self.build(RING)
        names, port = self.lab.names, self.lab.port
        self.lab.ip(2, "link", "set", port[2, 0], "down")
        started = self.start_on([0, 1, 2], [*DISCOVER, "--timeout", "2s"], RONDO_SIZE=4)
        for output, errors in self.finish(started, 1):
            self.assertIn("found 3 of 4 ranks, on {}, {} and {}".format(*sorted(names[:3])), errors)
            for text in (output, errors):
                self.assertIn(f"{names[0]}'s {port[3, 1]} has a carrier, but nobody answers", text)
                self.assertIn(f"{names[2]}'s {port[2, 0]} is switched off", text)

    def test_a_rank_that_does_not_come_is_named(self):
        self.build(RING[:1])
        started = [self.start_on([rank // 2], [SCENARIO, "plain"], RONDO_RANK=rank, RONDO_SIZE=4,
                                 RONDO_CONNECT_TIMEOUT="2s")[0] for rank in (0, 1, 3)]
        self.assertReports(started, TIMEOUT, "after 2 s", "rank 2 has not come")

    def test_a_port_that_comes_up_late(self):
        self.build(RING[:1])
        self.lab.ip(0, "link", "set", "p0", "down")
        ranks = self.lab.start_ranks([SCENARIO, "plain"], {})
        time.sleep(0.3)
        self.lab.ip(0, "link", "set", "p0", "up")
        self.assertReports(ranks, OK)

    def build_tunnels(self):
        """A tunnel states no rate, and no hello passes on the limited cable under it."""
        self.build([(0, 1), (1, 2), (2, 0)], mbit=200)
        for (cable, end), port in self.lab.port.items():
            near, far = (f"10.0.{cable}.{1 + e}" for e in (end, 1 - end))
            tunnel = f"link add t{cable} up type vxlan id {cable + 1} dstport 1 remote {far}"
            lab.batch("ip", [f"link set {port} multicast off", f"addr add {near}/24 dev {port}",
                             tunnel],
                      "-n", self.lab.namespace(self.lab.cables[cable].ends[end]))

    def limit_first_cable(self, mbit):
        for end in (0, 1):
            lab.batch("tc", [f"qdisc change dev {self.lab.port[0, end]} root tbf rate {mbit}mbit "
                             "burst 32k limit 4m"], "-n", self.lab.namespace(end))

    def test_a_rate_that_no_port_states_changes_no_bits(self):
        self.build_tunnels()
        hashes = set()
        for mbit in (200, 20):
            self.limit_first_cable(mbit)
            results = self.finish(self.lab.start_ranks([BIN / "rank-sum_bits"], {}))
            hashes |= {output for output, _ in results}
        self.assertEqual(len(hashes), 1)

    def test_ports_that_state_no_rate_are_named_until_a_profile_does(self):
        self.build_tunnels()
        found = self.discover()[0]
        self.assertEqual([cable.get("bytes_per_s") for cable in found["cables"]], [None] * 2)
        self.assertRegex(found["remark"], "2 cables state no rate.*rondo calibrate")
        profile = self.folder / "profile.json"
        self.finish(self.lab.start_ranks([RONDO, "calibrate", "-o", profile], {}))
        self.assertEqual(json.loads(profile.read_text())["hosts"], found["hosts"])
        self.assertNotIn("no rate", self.discover(RONDO_PROFILE=profile)[0]["remark"])

    def test_refusals(self):
        self.build(RING[:1])
        for settings, cause in (({"RONDO_SECRET": ""}, "needs a secret"),
                                ({"RONDO_SIZE": ""}, "set RONDO_SIZE"),
                                ({"RONDO_LOCAL_SIZE": 257}, "256 ranks a machine"),
                                ({"RONDO_LOCAL_SIZE": 2, "RONDO_LOCAL_RANK": 2}, "from 0 to 1"),
                                ({"RONDO_TOPOLOGY": "ring:2"}, "one or the other")):
            started = self.start_on([0], [RONDO, "bench", "barrier"],
                                    **{"RONDO_SIZE": 2, **settings})
            self.assertIn(cause, self.finish(started, 2)[0][1])
        ranks = [self.start_on([host], DISCOVER, RONDO_SIZE=2 + host)[0] for host in (0, 1)]
        for _, errors in self.finish(ranks, 1):
            self.assertRegex(errors, r"expects \d ranks, but \w+ expects \d")


class Files(BareCase):
    def test_a_written_file_needs_no_rank(self):
        self.build(RING + [(0, 2)], lan=Lan())
        path, picture = self.folder / "cluster.json", self.folder / "cluster.svg"
        found = self.discover("--write", path)
        self.assertIsTheLab(found)
        self.assertIsNone(found[0]["shape"])
        self.conform(self.lab.start_ranks(CONFORM, {"RONDO_CLUSTER": path, "RONDO_SIZE": ""}))
        self.finish(self.lab.start_ranks([RONDO, "bench", "barrier", "-i", 1],
                                         {"RONDO_CLUSTER": path}, slots=2))
        self.assertIn("rehearsal", self.rondo("run", "-t", path, "--", SCENARIO, "plain").stderr)

        self.finish(self.start_on([0], [*DISCOVER, "--svg", picture], RONDO_SIZE=4)
                    + self.start_on([1, 2, 3], DISCOVER, RONDO_SIZE=4))
        texts = [node.text for node in xml.parse(picture).iter() if node.tag.endswith("text")]
        for name in self.lab.names + list(self.lab.port.values()):
            texts.remove(name)

    def test_any_file_needs_no_rank(self):
        with lab.Lab([lab.Cable(ends, 0) for ends in RING[:2]]) as site:
            settings = {"RONDO_CLUSTER": site.cluster_file(), "RONDO_SECRET": "sesame"}
            ranks = [site.start(host, [SCENARIO, "plain"], settings) for host in range(3)]
            self.assertEqual([self.report(rank)[:2] for rank in ranks], [(0, OK), (1, OK), (2, OK)])
            lab.batch("ip", ["addr flush dev c0"], "-n", site.namespace(0))
            self.assertReports([site.start(0, [SCENARIO, "plain"], settings)], INVALID,
                               "has none of the addresses")

    def test_routes_reach_everywhere(self):
        self.build(RING + [(3, 4), (3, 4)], lan=Lan())
        path = self.folder / "cluster.json"
        ranks = [one["rank"] for one in self.discover("--write", path)]
        scripts = [output for output, _ in
                   self.finish(self.lab.start_ranks([*DISCOVER, "--routes"], {}))]
        serve = ("import socket; s = socket.create_server(('', 7)); print(flush=True)\n"
                 "while True: s.accept()[0].sendall(b'%d' * 20000)")
        for host, script in enumerate(scripts):
            self.assertEqual(self.rondo("topology", path, "--routes", ranks[host]).stdout, script)
            for _ in ("once", "and again"):
                self.call(*self.lab.on(host, ["sh", "-c", script]))
            self.lab.start(host, [sys.executable, "-c", serve % ranks[host]], {}).stdout.readline()
        ask = ("import socket\nfor n in range(5): print(set(socket.create_connection("
               "(f'10.199.0.{n + 1}', 7), 20).makefile().read()).pop(), end='')")
        for output, _ in self.finish(self.start_on(range(5), [sys.executable, "-c", ask])):
            self.assertEqual(output, "01234")
        self.assertIsTheLab(self.discover())

    def test_routes_that_cannot_be_printed(self):
        path = self.write("named.json", '{"cables": [{"ranks": [0, 1], "addresses": ["a", "b"]}]}')
        self.assertRefused(["topology", path, "--routes", 0], "not the name b")
        self.assertRefused(["topology", "ring:4", "--routes", 0], "give a cluster file")
        self.assertRefused(["topology", path, "--routes", 0, "--subnet", "10.0.0.0"], "--subnet")


class Doctor(BareCase):
    def describe(self):
        """Writes the cluster file, with rates that a busy machine still reaches."""
        cluster = self.folder / "cluster.json"
        self.discover("--write", cluster)
        cluster.write_text(cluster.read_text().replace("40Mbit", "100kbit"))
        return cluster

    def verdict(self, cluster, status, **settings):
        doctor = [*WITHOUT_ROOTS_POWERS, RONDO, "doctor", "--json", "-t", cluster,
                  "--timeout", "4s"]
        results = self.finish(self.lab.start_ranks(doctor, settings), status)
        first, *others = [json.loads(output) for output, _ in results]
        for other in others:
            self.assertEqual((other["verdict"], other["advice"]),
                             (first["verdict"], first["advice"]))
        return first["verdict"], [(a["fault"], a["fix"]) for a in first["advice"]]

    def swap(self, host, first, second):
        """Two ports trade their names and addresses, as if their cables had been swapped."""
        old = self.lab.link_local(host)
        lines = [f"link set {port} down addrgenmode none" for port in (first, second)]
        lines += [f"link set {first} name other", f"link set {second} name {first}",
                  f"link set other name {second}"]
        for port in (first, second):
            lines += [f"link set {port} up", f"addr add {old[port]}/64 dev {port}"]
        lab.batch("ip", lines, "-n", self.lab.namespace(host))

    def test_swapped_cables_and_an_odd_mtu(self):
        self.build(RING, mbit=40)
        cluster, names, port = self.describe(), self.lab.names, self.lab.port[0, 0]
        self.swap(2, "p0", "p1")
        self.lab.ip(0, "link", "set", port, "mtu", "1500")
        mtu = (False, f"on {names[0]}, run: sudo ip link set {port} mtu 9000")
        verdict, advice = self.verdict(cluster, 1)
        self.assertEqual(verdict, "faulty")
        self.assertCountEqual(advice, [(True, f"on {names[2]}, swap the cables in p0 and p1"), mtu])
        self.swap(2, "p0", "p1")
        self.assertEqual(self.verdict(cluster, 0), ("healthy", [mtu]))

    def test_ports_that_are_off_or_have_no_ipv6(self):
        self.build(RING[:2], mbit=40, lan=Lan())
        cluster, names = self.describe(), self.lab.names
        self.lab.ip(0, "link", "set", "p0", "down")
        self.call(*self.lab.on(2, ["sysctl", "-w", "net/ipv6/conf/p0/disable_ipv6=1"]))
        fixes = [f"on {names[0]}, run: sudo ip link set p0 up",
                 f"on {names[2]}, run: sudo sysctl -w net/ipv6/conf/p0/disable_ipv6=0"]
        self.assertCountEqual(self.verdict(cluster, 1)[1], [(True, fix) for fix in fixes])
        advice = self.verdict("auto", 1, RONDO_BANDWIDTH="100kbit")[1]
        self.assertLessEqual({(False, fixes[0]), (True, fixes[1])}, set(advice))
        for host, fix in zip((0, 2), fixes):
            self.call(*self.lab.on(host, fix.partition("run: sudo ")[2].split()))
        self.lab.await_addresses()
        self.assertIsTheLab(self.discover())

    def test_one_machine_sends_no_hellos(self):
        self.build(RING[:1])
        before = self.lab.bytes_sent()[0]
        done = self.lab.start(0, [RONDO, "doctor", "-t", "ring:2"], {"RONDO_BANDWIDTH": "100kbit"})
        self.assertEqual(self.finish([done])[0][0].count("cluster: healthy\n"), 1)
        self.assertLess(self.lab.bytes_sent()[0] - before, 1000)


if __name__ == "__main__":
    unittest.main()
