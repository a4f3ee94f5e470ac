"""Networks as people set them up: a job runs on the right cables, or names the cause."""
import itertools
import json
import subprocess
import sys
import time
import unittest

from jobs import INVALID, MISMATCH, OK, PEER_FAILED, SCENARIO, TIMEOUT, JobCase
from side_by_side import load_tests  # noqa: F401
from support import RONDO, SOURCE

sys.path.append(str(SOURCE / "bench"))
import lab  # noqa: E402

WITHOUT_ROOTS_POWERS = ["setpriv", "--bounding-set=-all", "--inh-caps=-all"]
ONE_SUBNET = [("10.5.0.1", "10.5.0.2"), ("10.5.0.3", "10.5.0.4")]
ONE_SUBNET_V6 = [("fd05::1", "fd05::2"), ("fd05::3", "fd05::4")]
# The longest timeout that still has the least patience, which is 5 s.
BRISK = {"RONDO_CONNECT_TIMEOUT": "30s"}
lab_numbers = itertools.count()


@unittest.skipUnless(lab.is_possible(), "network namespaces need root")
class NetworkCase(JobCase):
    def build(self, *ends, mbit=0):
        self.lab = lab.Lab([lab.Cable(pair, mbit) for pair in ends])
        self.lab.prefix += f"{next(lab_numbers)}-"
        self.addCleanup(self.lab.__enter__().__exit__)
        self.cluster = self.lab.cluster_file()

    def ip(self, host, *lines):
        lab.batch("ip", lines, "-n", self.lab.namespace(host))

    def execute(self, host, *command, text=None):
        return subprocess.run(self.lab.on(host, command), input=text, text=True, check=True,
                              stdout=subprocess.PIPE).stdout

    def set_ipv4(self, host, device, name, value):
        self.execute(host, "tee", f"/proc/sys/net/ipv4/conf/{device}/{name}", text=str(value))

    def firewall(self, host, rule):
        self.execute(host, "nft", "-f", "-", text="table inet wall {\nchain input {\n"
                     f"type filter hook input priority 0\n{rule}\n}}\n}}\n")

    def state(self, *addresses):
        self.cluster = self.write("cluster.json", json.dumps({"cables": [
            {"ranks": cable.ends, "addresses": pair}
            for cable, pair in zip(self.lab.cables, addresses)]}))

    def readdress(self, addresses):
        """Gives two hosts' cables these addresses and no others, and states them."""
        for (cable, pair), host in itertools.product(enumerate(addresses), (0, 1)):
            suffix = "/64 nodad" if ":" in pair[host] else "/24"
            self.ip(host, f"addr flush dev c{cable} scope global",
                    f"addr add {pair[host]}{suffix} dev c{cable}")
        self.state(*addresses)

    def start_rank(self, rank, command=(SCENARIO, "plain"), host=None, **settings):
        return self.lab.start(rank if host is None else host, [*WITHOUT_ROOTS_POWERS, *command], {
            "RONDO_RANK": rank, "RONDO_SECRET": "sesame", "RONDO_CLUSTER": self.cluster,
            **settings})

    def start_job(self, **settings):
        return [self.start_rank(rank, **settings) for rank in range(self.lab.hosts)]

    def doctor(self, timeout="30s"):
        """What each of two ranks says of each cable."""
        ranks = self.start_job(command=[RONDO, "doctor", "--json", "--timeout", timeout])
        return [json.loads(rank.communicate(timeout=60)[0])["cables"] for rank in ranks]

    def assertFinds(self, checkup, healths, *phrases):
        self.assertIn(checkup["health"], healths.split(), checkup)
        for phrase in phrases:
            self.assertIn(phrase, checkup["finding"])

    def assertGivesUpEarly(self, process, *phrases):
        report = self.report(process)
        self.assertIn(report.status, (TIMEOUT, PEER_FAILED), report)
        self.assertNotRegex(report.message, r"(within|waited) 3\d")
        for phrase in phrases:
            self.assertIn(phrase, report.message)

    def assertBothCablesCarry(self):
        bench = [RONDO, "bench", "allreduce", "--bytes", "4MiB", "--iterations", 2]
        lab.output_of(self.start_job(command=bench), 60)
        for host, cable in itertools.product((0, 1), (0, 1)):
            [link] = json.loads(self.execute(host, "ip", "-j", "-s", "link", "show", f"c{cable}"))
            for way in ("rx", "tx"):
                self.assertGreater(link["stats64"][way]["bytes"], 2 << 20, (host, cable, way))


class LinkLocal(NetworkCase):
    def rename_ports(self, cables):
        self.build(*[(0, 1)] * cables)
        for host, cable in itertools.product((0, 1), range(cables)):
            name = f"{('eth', 'enp2s')[host]}{cable}"
            self.ip(host, f"link set c{cable} down", f"link set c{cable} name {name} up",
                    f"addr add fe80::{host + 1}/64 dev {name} nodad")

    def test_ports_have_other_names_at_the_two_ends(self):
        self.rename_ports(2)
        self.state(("fe80::1%eth0", "fe80::2%enp2s0"), ("fe80::1%eth1", "fe80::2%enp2s1"))
        self.assertReports(self.start_job(), OK)
        self.state(("fe80::1", "fe80::2%enp2s0"))
        self.assertReports([self.start_rank(0)], INVALID, "several ports have fe80::1")

    def test_without_a_zone_and_in_a_host_file(self):
        self.rename_ports(1)
        self.state(("fe80::1", "fe80::2"))
        self.assertReports(self.start_job(), OK)
        hosts = self.write("hosts", "fe80::1%eth0\nfe80::2%enp2s0\n")
        self.assertReports(self.start_job(RONDO_CLUSTER="", RONDO_HOSTFILE=hosts), OK)

    def test_a_zone_that_is_not_here(self):
        self.rename_ports(1)
        self.state(("fe80::1%eth7", "fe80::2%enp2s0"))
        self.assertReports([self.start_rank(0)], INVALID, "no port named eth7")


class OneSubnet(NetworkCase):
    def setUp(self):
        super().setUp()
        self.build((0, 1), (0, 1))
        self.readdress(ONE_SUBNET)

    def test_both_cables_carry_data(self):
        for host in (0, 1):
            self.set_ipv4(host, "all", "rp_filter", 2)
        self.assertBothCablesCarry()

    def test_in_ipv6(self):
        self.readdress(ONE_SUBNET_V6)
        self.assertBothCablesCarry()

    def test_strict_filtering_is_named(self):
        self.set_ipv4(1, "all", "rp_filter", 1)
        ranks = self.start_job()
        self.assertReports(ranks[1:], INVALID, "net.ipv4.conf.c1.rp_filter=2")
        self.assertReports(ranks[:1], PEER_FAILED, "rp_filter")

    def test_strict_filtering_with_routes_by_source(self):
        for host in (0, 1):
            self.set_ipv4(host, "all", "rp_filter", 1)
            self.ip(host, f"rule add from {ONE_SUBNET[1][host]} table 7",
                    "route add 10.5.0.0/24 dev c1 table 7")
        self.assertBothCablesCarry()

    def test_arp_that_leads_to_the_other_port(self):
        """Behind a switch both ports answer for an address. Here the wrong one always wins."""
        self.ip(1, "addr flush dev c1 scope global", "addr add 10.5.0.4/24 dev host1")
        self.ip(1, "link set host1 up")
        for rank in self.start_job(**BRISK):
            self.assertGivesUpEarly(rank, "cable 1", "arp_ignore=1")

    def test_the_doctor_passes_them(self):
        for checkups in self.doctor():
            for checkup in checkups:
                self.assertFinds(checkup, "ok slow")

    def test_the_doctor_sees_a_route_to_the_wrong_port(self):
        self.ip(0, "route add 10.5.0.4/32 dev c0")
        self.ip(1, "route add 10.5.0.3/32 dev c0")
        for first, second in self.doctor():
            self.assertFinds(first, "ok slow")
            self.assertFinds(second, "miswired", "by c0, which is cable 0's port")

    def test_the_doctor_counts_what_each_port_receives(self):
        for host in (0, 1):
            self.ip(host, "addr flush dev c1 scope global", f"addr add 10.6.0.{host + 1}/24 dev c1")
        self.state(ONE_SUBNET[0], ("10.6.0.1", "10.6.0.2"))
        self.ip(0, "route add 10.6.0.2/32 dev c0")
        self.assertFinds(self.doctor()[1][1], "miswired", "arrives by c0, not c1")

    def test_the_same_addresses_on_both(self):
        self.readdress([ONE_SUBNET[0]] * 2)
        for rank in self.start_job():
            self.assertIn("one would carry everything", self.report(rank).message)


class OneCable(NetworkCase):
    def setUp(self):
        super().setUp()
        self.build((0, 1))

    def test_a_firewall_at_one_end(self):
        self.firewall(0, "tcp dport 24600 drop")
        first, second = self.start_job(**BRISK)
        self.assertGivesUpEarly(second, "10.200.0.1 port 24600: no answer", "firewall",
                                "RONDO_PORT")
        self.assertGivesUpEarly(first, "port 24600", "firewall", "RONDO_PORT")
        self.assertReports(self.start_job(RONDO_PORT=25000), OK)

    def test_firewalls_at_both_ends(self):
        self.firewall(0, "tcp dport 24600 drop")
        self.firewall(1, "tcp dport 24601 drop")
        for rank, process in enumerate(self.start_job(**BRISK)):
            self.assertGivesUpEarly(process, f"10.200.0.{2 - rank} port {24601 - rank}", "firewall")

    def test_a_firewall_that_refuses(self):
        self.firewall(1, "tcp dport 24601 reject with icmpx admin-prohibited")
        for rank in self.start_job(**BRISK):
            self.assertGivesUpEarly(rank, "10.200.0.2 port 24601", "firewall", "RONDO_PORT")

    def test_a_late_neighbour_gets_more_than_the_patience(self):
        first = self.start_rank(0, **BRISK)
        time.sleep(6)
        self.assertReports([first, self.start_rank(1)], OK)

    def test_own_names_that_stand_for_loopback(self):
        self.state(("left", "right"))
        ranks = []
        for rank, text in enumerate(["127.0.1.1 left\n10.200.0.2 right\n",
                                     "127.0.1.1 right\n10.200.0.2 right\n10.200.0.1 left\n"]):
            ranks.append(self.lab.start(rank, [
                "unshare", "-m", "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"',
                self.write(f"hosts{rank}", text), SCENARIO, "plain"],
                {"RONDO_RANK": rank, "RONDO_SECRET": "sesame", "RONDO_CLUSTER": self.cluster}))
        self.assertReports(ranks, OK)

    def test_a_tentative_address_is_waited_for(self):
        self.state(("fd07::1", "fd07::2"))
        for host in (0, 1):
            self.ip(host, f"addr add fd07::{host + 1}/64 dev c0")
        self.assertReports(self.start_job(), OK)

    def test_a_duplicate_address(self):
        self.state(("fd07::1", "fd07::2"))
        self.ip(1, "addr add fd07::1/64 dev c0 nodad")
        self.ip(0, "addr add fd07::1/64 dev c0")
        self.assertReports([self.start_rank(0)], INVALID, "fd07::1 is a duplicate")

    def test_an_unplugged_port(self):
        self.ip(1, "link set c0 down")
        self.ip(0, "addr add fd07::1/64 dev c0")
        in_ipv4 = self.start_rank(0, **BRISK)
        self.state(("fd07::1", "fd07::2"))
        for rank in (in_ipv4, self.start_rank(0, **BRISK)):
            self.assertGivesUpEarly(rank, "c0 is switched off or has no carrier")

    def test_an_address_that_comes_late(self):
        self.ip(0, "addr del 10.200.0.1/24 dev c0")
        ranks = self.start_job()
        time.sleep(1)
        self.ip(0, "addr add 10.200.0.1/24 dev c0")
        self.assertReports(ranks, OK)

    def test_an_address_that_never_comes(self):
        self.ip(0, "addr del 10.200.0.1/24 dev c0")
        checkup = self.doctor("1s")[0][0]
        self.assertFinds(checkup, "down", "has the address 10.200.0.1", "no address yet", "c0")

    def test_the_doctor_names_mtus_that_differ(self):
        self.ip(1, "link set c0 mtu 1500")
        [first], [second] = self.doctor()
        self.assertFinds(first, "ok", "MTU is 9000 on c0, but 1500")
        self.assertFinds(second, "ok", "MTU is 1500 on c0, but 9000")

    def check_large_frames_dropped_at(self, host):
        self.firewall(host, "meta length > 1500 drop")
        for [checkup] in self.doctor():
            self.assertFinds(checkup, "down", "large ones do not", "MTU is 9000 on c0")

    def test_the_doctor_names_large_frames_dropped_one_way(self):
        self.check_large_frames_dropped_at(0)

    def test_the_doctor_names_large_frames_dropped_the_other_way(self):
        self.check_large_frames_dropped_at(1)


class WrongMachine(NetworkCase):
    def test_two_ranks_have_changed_places(self):
        self.build((0, 1), (1, 2), (2, 3), (3, 4), (4, 0))
        ranks = [self.start_rank(rank, host=host) for rank, host in enumerate([0, 3, 2, 1, 4])]
        self.assertReports(ranks[1:2], INVALID, "rank 1 is on the wrong machine", "gives to rank 3")
        self.assertReports(ranks[3:4], INVALID, "rank 3 is on the wrong machine", "gives to rank 1")
        for report in map(self.report, ranks[::2]):
            self.assertIn(report.status, (MISMATCH, PEER_FAILED), report)
            self.assertIn("wrong machine", report.message)


if __name__ == "__main__":
    unittest.main()
