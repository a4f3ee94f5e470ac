"""What a tap on the network shows, which links are encrypted, and what tampering achieves."""
import ctypes
import json
import re
import select
import socket
import subprocess
import threading
import unittest
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from healing import HEALER, HealingCase, Job, lab, plug_in, unplug
from jobs import MISMATCH, JobCase, free_ports
from remote import RemoteCase
from support import RONDO, SANITIZED, Case, environment
from test_mpi import QUIET, UNTUNED, MpiCase, drop_in, needs, unsanitized

from bare_lab import BareLab, Lan  # healing has extended the path

NEEDS_ROOT = unittest.skipUnless(lab.is_possible(), "network namespaces need root")
BARRIER = [RONDO, "bench", "barrier", "--iterations", 1, "--json"]
ENDLESS = [RONDO, "bench", "allreduce", "--bytes", "64KiB", "--iterations", 1_000_000]
DATA, CONTROL = 0, 1
CHANNEL_AT, WISH_AT, HANDSHAKE_BYTES = 38, 39, 112 + 64  # in what a dialler sends
MAGIC = b"rondo\r\n"  # of a handshake
SMALL_NUMBER = re.compile(rb"[^\0]\0{6,7}[^\0]")  # of 64 bits


class Tap:
    """Keeps all that passes one device of a lab's host."""

    ALL_PROTOCOLS, FORCE_BUFFER = 3, 33

    def __init__(self, case, site, host, device):
        def open_there():
            with open(f"/run/netns/{site.namespace(host)}") as namespace:
                case.assertEqual(ctypes.CDLL(None).setns(namespace.fileno(), 0), 0)
            tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM | socket.SOCK_NONBLOCK)
            tap.setsockopt(socket.SOL_SOCKET, self.FORCE_BUFFER, 128 << 20)
            tap.bind((device, self.ALL_PROTOCOLS))
            return tap
        self.handshakes = 0
        with ThreadPoolExecutor(1) as thread:
            self.socket = case.enterContext(thread.submit(open_there).result())

    def packets(self):
        with suppress(BlockingIOError):
            while True:
                yield self.socket.recv(1 << 17)

    def take(self):
        """TCP's payloads since the last call, but for the handshakes' hellos."""
        payloads = []
        for packet in self.packets():
            protocol, start = (packet[9], 20) if packet[0] >> 4 == 4 else (packet[6], 40)
            if protocol == socket.IPPROTO_TCP and packet[0] >> 4 in (4, 6):
                payloads.append(packet[start + 4 * (packet[start + 12] >> 4):])
        self.handshakes += sum(payload.startswith(MAGIC) for payload in payloads)
        return b"".join(payload for payload in payloads if not payload.startswith(MAGIC))


def lan_hosts(site):
    path = site.folder / "lan-hosts"
    path.write_text("".join(f"{site.lan_address(host)}\n" for host in range(site.hosts)))
    return path


@NEEDS_ROOT
class Copies(RemoteCase):
    def test_a_file_and_its_name_show_only_without_encryption(self):
        self.build([], hosts=2)
        tap = Tap(self, self.lab, 1, "lan0")
        content = b"the minutes of the board " * 40000
        (self.lab.home(0) / "papers").mkdir()
        (self.lab.home(0) / "papers/takeover.txt").write_bytes(content)
        for copy, settings in (("first", {}), ("second", {"RONDO_ENCRYPT": "none"})):
            self.rondo("cp", "-n", "2", "--hosts", self.lab.lan_address(1), "papers", copy,
                       **settings)
            self.assertEqual((self.lab.home(1) / copy / "takeover.txt").read_bytes(), content)
            seen = tap.take()
            self.assertGreater(len(seen), len(content))
            self.assertEqual([b"the minutes" in seen, b"takeover" in seen], [bool(settings)] * 2)

    def test_a_named_machine_behind_a_switch_with_no_router(self):
        self.build([], hosts=2)
        for host in range(2):
            self.as_root(host, "ip route del default; ip neigh flush all")
        done = self.rondo("launch", "-n", "2", "--hosts", self.lab.lan_address(1), "--",
                          "rondo", *BARRIER[1:], RONDO_VERBOSE=1)
        self.assertIn("encrypted (ssh reached this machine by name", done.stderr)


@NEEDS_ROOT
class Collectives(HealingCase):
    def start(self, site, *words, **common):
        common = {"RONDO_SECRET": "sesame", "RONDO_FAILURE_TIMEOUT": "10min", **common}
        return Job(self, site.hosts, lambda rank, settings: site.start(
            rank, [HEALER, *words], {"RONDO_RANK": rank, **common, **settings}))

    def shows_numbers(self, tap):
        """In the next megabyte, which has several steps of each kind."""
        seen = b""
        while len(seen) < 1 << 20:
            self.assertTrue(select.select([tap.socket], [], [], 60)[0], "the job is silent")
            seen += tap.take()
        return bool(SMALL_NUMBER.search(seen))

    def test_a_lan_shows_nothing_through_recovery_and_healing(self):
        site = self.enterContext(BareLab([], Lan(), hosts=3))
        tap = Tap(self, site, 0, "lan0")
        job = self.start(site, RONDO_HOSTFILE=lan_hosts(site))
        self.assertFalse(self.shows_numbers(tap))
        job.kill(2)
        job.until(lambda epoch: epoch.ranks == 2)
        self.assertFalse(self.shows_numbers(tap))
        job.restart(2)
        job.until_whole()
        self.assertIsNone(SMALL_NUMBER.search(tap.take()))
        self.assertFalse(self.shows_numbers(tap))
        job.finish()

    def test_without_encryption_it_shows_the_numbers(self):
        site = self.enterContext(BareLab([], Lan(), hosts=2))
        tap = Tap(self, site, 0, "lan0")
        job = self.start(site, RONDO_HOSTFILE=lan_hosts(site), RONDO_ENCRYPT="none")
        self.assertTrue(self.shows_numbers(tap))
        job.finish()

    def test_the_links_of_groups_follow_the_same_rule(self):
        for scope in ("shared", "none"):
            site = self.enterContext(BareLab([], Lan(), hosts=2))
            job = self.start(site, "groups", RONDO_HOSTFILE=lan_hosts(site), RONDO_ENCRYPT=scope)
            tap = Tap(self, site, 0, "lan0")
            self.assertEqual(self.shows_numbers(tap), scope == "none")
            self.assertGreater(tap.handshakes, 0, "the groups made no links")
            job.finish()

    def test_a_cable_stays_encrypted_when_the_signs_of_a_switch_fade(self):
        site = self.enterContext(lab.Lab([lab.Cable((0, 1), 0)]))
        third = "neigh {} 10.200.0.9 dev c0 lladdr 02:00:00:00:00:09"
        lab.batch("ip", [third.format("add")], "-n", site.namespace(0))
        job = self.start(site, "groups", RONDO_CLUSTER=site.cluster_file())
        lab.batch("ip", [third.format("del")], "-n", site.namespace(0))
        tap = Tap(self, site, 0, "c0")
        self.assertFalse(self.shows_numbers(tap))
        self.assertGreater(tap.handshakes, 0, "the groups made no links")
        job.finish()

    def shows_numbers_once_healed(self, **settings):
        job, site = self.cabled("ring:3", RONDO_FAILURE_TIMEOUT="2s" if SANITIZED else "1s",
                                **settings)
        unplug(site, 0)
        job.until(lambda epoch: epoch.cables < 3)
        tap = Tap(self, site, site.cables[0].ends[0], "c0")
        plug_in(site, 0)
        job.until_whole()
        shows = self.shows_numbers(tap)
        job.finish()
        return shows

    def test_a_direct_cable_comes_back_in_the_clear(self):
        self.assertTrue(self.shows_numbers_once_healed())

    def test_an_encrypted_cable_comes_back_encrypted(self):
        self.assertFalse(self.shows_numbers_once_healed(RONDO_ENCRYPT="all"))


@NEEDS_ROOT
@unsanitized
@needs("openmpi")
class UnderMpi(MpiCase):
    def test_the_drop_in_follows_the_same_rule(self):
        site = self.enterContext(BareLab([], Lan(), hosts=2))
        tap = Tap(self, site, 0, "lan0")
        for scope in ("", "none"):
            settings = {**QUIET, "RONDO_TOPOLOGY": "ring:2", "RONDO_TRANSPORT": "tcp",
                        "RONDO_ENCRYPT": scope}
            exports = [word for pair in settings.items() for word in ("-x", "=".join(pair))]
            lab.output_of([site.mpirun([*UNTUNED, *exports, *drop_in()],
                                       [self.program("meaning"), "bulk"])], 120)
            seen = tap.take()
            self.assertGreater(len(seen), 16 << 20)
            # It adds up zeros. MPI's own start-up has some too.
            self.assertEqual(seen.count(bytes(1024)) > 1024, scope == "none")


class Policy(Case):
    def links(self, site, **settings):
        """Rank 0's, a line each."""
        ranks = [site.start(host, BARRIER, {"RONDO_RANK": host, "RONDO_SIZE": site.hosts,
                                            "RONDO_SECRET": "sesame", **settings})
                 for host in range(site.hosts)]
        return "\n".join(json.loads(lab.output_of(ranks, 60))["links"])

    def cluster(self, *cables):
        return self.write("cluster.json", json.dumps({"cables": [
            {"ranks": ranks, "addresses": addresses} for ranks, addresses in cables]}))

    @NEEDS_ROOT
    def test_what_makes_a_cable_doubtful(self):
        site = self.enterContext(lab.Lab([lab.Cable((0, 1), 0)]))
        cluster = site.cluster_file()
        self.assertNotIn("encrypted", self.links(site, RONDO_CLUSTER=cluster))
        self.assertIn("encrypted (neither a cluster file nor discovery names a cable)",
                      self.links(site, RONDO_HOSTFILE=site.hostfile(), RONDO_TOPOLOGY="ring:2"))
        for host, change, reason in (
                (0, "route {} default via 10.200.0.9", "its port has a default route"),
                (1, "route {} default via 10.200.0.9", "its other end asked"),
                (0, "route {} default via 10.200.0.9 table 100", "its port has a default route"),
                (0, "route {} 0.0.0.0/1 via 10.200.0.9", "its port has a default route"),
                (0, "route {} default nexthop via 10.200.0.8 nexthop via 10.200.0.9",
                 "its port has a default route"),
                (0, "route {} 10.200.0.2 via 10.200.0.2 dev c0 onlink", "its route has a gateway"),
                (0, "neigh {} 10.200.0.9 dev c0 lladdr 02:00:00:00:00:09", "its port has several")):
            lab.batch("ip", [change.format("add")], "-n", site.namespace(host))
            self.assertIn(f"encrypted ({reason}", self.links(site, RONDO_CLUSTER=cluster))
            lab.batch("ip", [change.format("del")], "-n", site.namespace(host))
        lab.batch("ip", ["addr flush dev c0", "link add br0 up type bridge",
                         "link set c0 master br0", "addr add 10.200.0.1/24 dev br0"],
                  "-n", site.namespace(0))
        self.assertIn("its port is a bridge", self.links(site, RONDO_CLUSTER=cluster))

    @NEEDS_ROOT
    def test_discovery_tells_a_cable_from_a_switch_with_no_router(self):
        site = self.enterContext(BareLab([lab.Cable((0, 1), 0)], Lan(configured=False), hosts=3))
        ranks = site.start_ranks(BARRIER, {"RONDO_VERBOSE": 1})
        links = "".join(rank.communicate(timeout=60)[1] for rank in ranks)
        self.assertEqual(links.count("tcp from"), 4, links)
        self.assertEqual(links.count("encrypted (no direct cable was found)"), 2, links)
        self.assertEqual(links.count("encrypted"), 2, links)

    @NEEDS_ROOT
    def test_a_cluster_file_that_calls_a_switch_cables(self):
        site = self.enterContext(BareLab([], Lan(), hosts=3))
        for host in range(3):
            site.ip(host, "route", "del", "default")
        cluster = self.cluster(*((ends, list(map(site.lan_address, ends)))
                                 for ends in ((0, 1), (0, 2))))
        links = self.links(site, RONDO_CLUSTER=cluster)
        self.assertEqual(links.count("encrypted (its port leads to several machines)"), 2)

        subnets = {(0, 1): ["10.9.1.1", "10.9.1.2"], (0, 2): ["10.9.2.1", "10.9.2.2"]}
        for ends, addresses in subnets.items():
            for host, address in zip(ends, addresses):
                site.ip(host, "addr", "add", f"{address}/24", "dev", "lan0")
        links = self.links(site, RONDO_CLUSTER=self.cluster(*subnets.items()))
        self.assertEqual(links.count("encrypted (its port leads to several machines)"), 2)

    @NEEDS_ROOT
    def test_one_address_on_several_cables(self):
        site = self.enterContext(BareLab([lab.Cable((0, 1), 0), lab.Cable((0, 2), 0)]))
        for (cable, end), port in site.port.items():
            own, far = (site.cables[cable].ends[e] for e in (end, 1 - end))
            site.ip(own, "addr", "add", site.address(own), "peer", site.address(far), "dev", port)
        cluster = self.cluster(*((c.ends, list(map(site.address, c.ends))) for c in site.cables))
        self.assertNotIn("encrypted", self.links(site, RONDO_CLUSTER=cluster))

    @NEEDS_ROOT
    def test_a_lan_with_no_secret_or_with_rdma(self):
        site = self.enterContext(BareLab([], Lan(), hosts=2))
        self.assertIn("encrypted but not authenticated", self.links(
            site, RONDO_HOSTFILE=lan_hosts(site), RONDO_SECRET="", RONDO_INSECURE=1))
        with self.assertRaisesRegex(RuntimeError, "RDMA cannot be encrypted; see RONDO_ENCRYPT"):
            self.links(site, RONDO_HOSTFILE=lan_hosts(site), RONDO_TRANSPORT="rdma")

    @NEEDS_ROOT
    def test_the_doctor_names_encryption_as_a_cause_of_slowness(self):
        site = self.enterContext(lab.Lab([lab.Cable((0, 1), 50)]))
        ranks = site.start_ranks([RONDO, "doctor"], {"RONDO_HOSTFILE": site.hostfile(),
                                                     "RONDO_BANDWIDTH": "1Gbit"})
        self.assertRegex(ranks[0].communicate(timeout=60)[0], "slow: .*encrypted.*RONDO_ENCRYPT")

    def test_inside_one_machine(self):
        for transport, scope, expected in (("tcp", "", r"^tcp(?!.*encrypted)"),
                                           ("tcp", "ALL", r"encrypted \(RONDO_ENCRYPT is all\)"),
                                           ("shm", "all", "^shared memory, cable")):
            done = self.call(*BARRIER, "-n", 2, RONDO_TRANSPORT=transport, RONDO_ENCRYPT=scope)
            self.assertRegex(json.loads(done.stdout)["links"][0], expected)


class Proxy:
    """Stands between two ranks on loopback, and changes one byte that a dialler sends."""

    def __init__(self, case, ports, channel, offset):
        self.channel, self.offset = channel, offset
        for port, target in ports.items():
            server = case.enterContext(socket.create_server(("127.0.0.1", port)))
            case.addCleanup(server.shutdown, socket.SHUT_RDWR)
            threading.Thread(target=self.serve, args=(server, target), daemon=True).start()

    def serve(self, server, target):
        with suppress(OSError):
            while True:
                threading.Thread(target=self.join, args=(server.accept()[0], target),
                                 daemon=True).start()

    def join(self, dialler, target):
        with dialler, suppress(OSError), socket.create_connection(("127.0.0.1", target)) as far:
            back = threading.Thread(target=self.carry, args=(far, dialler, None), daemon=True)
            back.start()
            self.carry(dialler, far, self.offset)
            back.join()

    def carry(self, source, sink, offset):
        start = b""
        with suppress(OSError):
            while data := bytearray(source.recv(1 << 16)):
                start += data[:CHANNEL_AT + 1 - len(start)]
                if offset is not None:
                    if 0 <= offset < len(data) and start[CHANNEL_AT] == self.channel:
                        data[offset] ^= 1
                    offset -= len(data)
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)


class Tampering(JobCase):
    def start_pair(self, command, channel, offset, **settings):
        """Each rank looks for the other at a port of the proxy's."""
        port = free_ports(4)
        Proxy(self, {port + 1: port + 3, port + 2: port}, channel, offset)
        common = {"RONDO_SIZE": 2, "RONDO_SECRET": "sesame", "RONDO_TRANSPORT": "tcp",
                  "RONDO_ENCRYPT": "all", "RONDO_CONNECT_TIMEOUT": "30s", **settings}
        ranks = [self.enterContext(subprocess.Popen(
            list(map(str, command)), text=True, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
            env=environment(**common, RONDO_RANK=rank, RONDO_PORT=port + 2 * rank)))
            for rank in (0, 1)]
        for rank in ranks:
            self.addCleanup(rank.kill)
        return ranks

    def errors(self, channel, offset, **settings):
        ranks = self.start_pair(ENDLESS, channel, offset, **settings)
        return "".join(rank.communicate(timeout=60)[1] for rank in ranks)

    def test_a_changed_byte_of_data_is_an_error(self):
        self.assertIn("failed authentication", self.errors(DATA, 100_000))

    def test_so_is_one_of_the_control_connection(self):
        self.assertIn("failed authentication", self.errors(CONTROL, HANDSHAKE_BYTES + 22))

    def test_without_encryption_it_is_a_wrong_sum(self):
        ranks = self.start_pair([HEALER, "never"], DATA, 50_000, RONDO_ENCRYPT="none")
        self.assertIn("wrong sum", ranks[1].communicate(timeout=60)[1])

    def test_the_wish_for_encryption_cannot_be_removed(self):
        self.assertRegex(self.errors(DATA, WISH_AT, RONDO_CONNECT_TIMEOUT="2s"),
                         "did not join|secret")

    def test_ranks_must_agree_on_the_setting(self):
        self.assertReports([self.start("plain", RONDO_RANK=rank, RONDO_SIZE=2, RONDO_ENCRYPT=scope)
                            for rank, scope in enumerate(("none", ""))], MISMATCH, "RONDO_ENCRYPT")
        self.assertRefused(["bench", "barrier", "-n", 1], "shared, all or none, not 'yes'",
                           RONDO_ENCRYPT="yes")


if __name__ == "__main__":
    unittest.main()
