"""`rondo setup`, under the real NetworkManager, netplan, systemd-networkd, firewalls and babeld.

SETUP_JOB_SECONDS=600 makes the job on the ring outlast NetworkManager's patience with DHCP.
"""
import json
import os
import pty
import re
import subprocess
import sys
import time
import unittest

from machines import PASSWORD, RING, ROUTER, SOURCE, Kind, MachinesCase, batch, until

sys.path.append(str(SOURCE / "tests/system"))
import manual  # noqa: E402
from side_by_side import SideBySide, load_tests  # noqa: E402, F401

SideBySide.most_at_once = 3

STRICT_SSH = "ssh -o StrictHostKeyChecking=yes"
SILENCE = "tc qdisc replace dev {} root tbf rate 8bit burst 1 limit 1"
DROP_RANGE = ("nft 'add table ip t; add chain ip t c {{ type filter hook prerouting priority 0; }};"
              "add rule ip t c ip daddr {} drop'")
REFUSE_SSH = ('nft "add table ip t; add chain ip t c { type filter hook input priority 0; };'
              'add rule ip t c tcp dport 22 tcp flags == syn reject with tcp reset"')
PLAIN = Kind("", "")


class SetupCase(MachinesCase):
    def setup(self, *words, **options):
        return self.type_in("rondo", "setup", "-n", self.lab.hosts, *words, **options)

    def over_lan(self):
        return "--hosts", ",".join(map(self.lab.lan_address, self.hosts[1:]))

    def all_files(self):
        return [self.lab.files(host) for host in self.hosts]

    def succeeds(self, host, script):
        return subprocess.run(self.lab.inside(host, ["sh", "-ec", script]),
                              capture_output=True).returncode == 0

    def stored(self, host):
        return json.loads(self.lab.root(host, "cat /var/lib/rondo/assignment.json"))

    def await_all_reached(self, names=None):
        """With frames of the whole MTU. Returns how long that took."""
        names = " ".join(names or (f"{name}.rondo" for name in self.names))
        script = f"for name in {names}; do ping -c 1 -W 1 -M do -s 8972 $name; done"
        return until(lambda: all(self.succeeds(host, script) for host in self.hosts))

    def await_no_change_pending(self):
        until(lambda: not any(self.succeeds(host, "systemctl is-active rondo-setup")
                              for host in self.hosts))

    def assertSameFiles(self, files):
        for now, then in zip(self.all_files(), files):
            self.assertEqual(now.items() ^ then.items(), set())

    def await_as_it_was(self, files):
        self.await_no_change_pending()
        self.assertSameFiles(files)
        for host in self.hosts:
            self.assertNotIn("rondo", self.lab.root(host, "ip link; nft list ruleset 2>&1"))
            for port in self.lab.cabled_ports(host):
                self.assertEqual(self.lab.root(
                    host, f"cat /proc/sys/net/ipv4/conf/{port}/forwarding"), "0\n")

    def from_lan(self, *command):
        return subprocess.run(["ip", "netns", "exec", self.lab.switch, *command],
                              capture_output=True).returncode == 0

    def assertLanIsShutOut(self, address_of):
        """A host on the LAN routes the range through a machine, and a machine routes the LAN
        through its neighbour. Ping passes every firewall here but rondo's own filter."""
        for host in self.hosts:
            self.assertTrue(self.from_lan("ping", "-c1", "-W5", self.lab.lan_address(host)))
            self.from_lan("ip", "route", "replace", address_of(host),
                          "via", self.lab.lan_address(host))
            self.assertFalse(self.from_lan("ping", "-c1", "-W1", address_of(host)))
        port = self.lab.port[0, 0]
        counter = "awk '/^Icmp: [0-9]/ { print $10 }' /proc/net/snmp"
        pings_seen = ["ip", "netns", "exec", self.lab.switch, "sh", "-c", counter]
        before = subprocess.check_output(pings_seen)
        self.lab.root(0, f"ip route add {ROUTER} via {address_of(1)} dev {port} onlink; "
                         f"ping -c1 -W1 -I {self.lab.lan_address(0)} {ROUTER} || true; "
                         f"ping -c1 -W1 {ROUTER} || true; ip route del {ROUTER}")
        self.assertEqual(subprocess.check_output(pings_seen), before)
        self.lab.root(0, f"ping -c1 -W5 {ROUTER}")
        self.assertNotEqual(subprocess.check_output(pings_seen), before)

    def watch_lan(self, host):
        """Logs each change to the addresses and routes of a machine's port on the LAN."""
        watcher = self.lab.start(host, ["ip", "-4", "monitor", "address", "route", "dev", "lan0"],
                                 {})

        def changes():
            watcher.kill()
            return watcher.communicate()[0]
        return changes

    def at_terminal(self, *words):
        """Answers each question for a password, the first time wrongly."""
        ours, theirs = pty.openpty()
        command = self.lab.as_user(0, ["setsid", "--ctty", "--wait", "rondo", "setup", "-n",
                                       self.lab.hosts, *words])
        with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs) as process:
            os.close(theirs)
            shown, answered = "", 0
            while text := read_or_end(ours):
                shown += text
                if shown.count("Password for sudo") > answered:
                    os.write(ours, f"{PASSWORD if answered else 'wrong'}\n".encode())
                    answered += 1
        os.close(ours)
        self.assertEqual(process.returncode, 0, shown)
        self.assertNotIn(PASSWORD, shown)
        return shown


def read_or_end(terminal):
    try:
        return os.read(terminal, 4096).decode()
    except OSError:
        return ""


class Setup(SetupCase):
    def run_job(self, seconds):
        """A call takes at least an eighth of a second on these cables."""
        began = time.monotonic()
        shown = self.type_in("rondo", "launch", "-n", 4, "--", "rondo", "bench", "allreduce",
                             "--bytes", "1MiB", "--iterations", 8 * seconds,
                             timeout=4 * seconds + 99)
        self.assertIn("4 ranks on ring:4", shown.stdout)
        self.assertEqual(shown.stderr, "")
        self.assertGreater(time.monotonic() - began, seconds)

    def test_a_ring_under_network_manager_and_firewalld(self):
        self.build(RING, [Kind()] * 4, mbit=50)
        until(lambda: all(len(self.lab.link_local(host)) == 3 for host in self.hosts))
        before = self.all_files()
        refusal = self.type_in("rondo", "launch", "-n", 4, "true", status=1).stderr
        self.assertRegex(refusal, r"(?s)waiting for DHCP.*firewall.*24600.*rondo setup -n 4")
        show, apply, undo = (step.command.split() for step in manual.steps("setup")["setup"])
        shown = self.type_in(*show).stdout
        self.assertSameFiles(before)

        lan_changes = self.watch_lan(0)
        self.assertIn("Done", self.type_in(*apply, RONDO_SSH=STRICT_SSH).stdout)
        self.assertEqual(lan_changes(), "")
        after = self.all_files()
        for host in self.hosts:
            touched = {path for path in after[host] if after[host][path] != before[host].get(path)
                       and after[host][path][0] and not re.match(r"var/|.*\.wants/", path)}
            self.assertEqual([path for path in touched if f" /{path}\n" not in shown], [])
        self.await_all_reached()
        self.run_job(int(os.environ.get("SETUP_JOB_SECONDS", 2)))
        self.assertLanIsShutOut(lambda host: self.stored(host)["address"])
        self.assertEqual(self.lab.root(0, "firewall-cmd --get-zone-of-interface=lan0"), "public\n")

        daemon = self.lab.root(1, "pgrep babeld")
        self.assertIn("set up already", self.setup("--apply").stdout)
        self.assertEqual((self.all_files(), self.lab.root(1, "pgrep babeld")), (after, daemon))

        for host in self.hosts:
            self.lab.root(host, "systemctl restart NetworkManager firewalld rondo-routes")
        self.await_all_reached()
        self.run_job(1)
        self.lab.reboot(self.hosts)
        self.await_all_reached()
        self.run_job(1)

        for end in (0, 1):
            self.lab.root(end, SILENCE.format(self.lab.port[0, end]))
        print(f"all reached {self.await_all_reached():.0f} s after a cut")
        self.assertIn("set up already", self.setup("--apply").stdout)

        self.assertIn("Done", self.type_in(*undo).stdout)
        self.await_as_it_was(before)

    @staticmethod
    def owners_files(lab, host):
        """Cable 0 has the addresses of the usual guides, and no IPv6. Cable 2 is switched off."""
        port = lab.port.get((0, host))
        return [
            {"etc/NetworkManager/system-connections/cable.nmconnection":
             f"[connection]\nid=cable\ntype=ethernet\ninterface-name={port}\n"
             "[ipv4]\nmethod=manual\naddress1=192.168.100.10/24\n"
             "route1=10.199.0.0/16,192.168.100.11\n[ipv6]\nmethod=disabled\n",
             "etc/hosts": "127.0.0.1 localhost\r\n10.0.0.1 printer"},
            {"etc/netplan/40-cable.yaml":
             f"network:\n  version: 2\n  ethernets:\n    {port}:\n      link-local: []\n"
             "      addresses: [192.168.100.11/24]\n"},
            {"etc/systemd/network/60-all.network":
             f"[Match]\nName=p*\nName=!{lab.port[2, 0]}\n[Network]\nLinkLocalAddressing=no\n"},
            {}][host]

    def test_every_other_manager_and_firewall(self):
        kinds = [Kind("NetworkManager", "ufw", True), Kind("netplan", "nftables", True),
                 Kind("networkd", "ufw"), Kind("", "nftables", True)]
        self.build(RING, kinds, files=self.owners_files)
        self.lab.root(2, "mkdir /run/net; mount --bind /sys/class/net /run/net; "
                         "mount -t tmpfs class /sys/class; mkdir -p /sys/class/infiniband/mlx5_0 "
                         "/sys/class/net; mount --bind /run/net /sys/class/net")
        before = self.all_files()
        self.assertIn("Only root can see", self.setup(*self.over_lan()).stdout)
        self.assertIn("wants a password", self.setup(*self.over_lan(), "--apply", status=1).stderr)
        self.assertRegex(self.setup(*self.over_lan(), "--subnet", "10.199.7.0/24", status=1).stderr,
                         f"{self.names[0]} has a route to 10.199.0.0/16")
        self.assertSameFiles(before)

        lan_changes = self.watch_lan(1)
        shown = self.at_terminal(*self.over_lan(), "--apply")
        self.assertEqual(shown.count("Password for sudo"), 2)
        self.assertEqual(lan_changes(), "")
        self.assertEqual(self.stored(0)["subnet"], "10.200.0.0/24")
        self.assertIn("user - memlock unlimited", self.lab.root(2, "cat /etc/security/limits.d/*"))
        for restart in ("systemctl try-restart NetworkManager systemd-networkd nftables ufw", None):
            self.await_all_reached()
            self.assertLanIsShutOut(lambda host: self.stored(host)["address"])
            self.lab.root(0, "ping -c 1 -W 5 192.168.100.11; ip route | grep 10.199.0.0/16")
            self.assertIn("ring:4", self.type_in("rondo", "discover", "-n", 4, "--ssh").stdout)
            for host in self.hosts if restart else ():
                self.lab.root(host, restart)
        self.lab.reboot(self.hosts)
        self.await_all_reached()
        self.lab.root(0, "ping -c 1 -W 5 192.168.100.11")

        self.lab.root(3, "echo '10.0.0.2 scanner' >>/etc/hosts")
        self.at_terminal(*self.over_lan(), "--undo")
        self.assertEqual(self.lab.root(3, "tail -1 /etc/hosts; sed -i '$d' /etc/hosts"),
                         "10.0.0.2 scanner\n")
        self.await_as_it_was(before)
        until(lambda: self.succeeds(0, "ping -c 1 -W 1 192.168.100.11"))

    def connects(self, host, source, address):
        return self.succeeds(host, "python3 -c \"import socket; socket.create_connection("
                                   f"('{address}', 8000), 2, ('{source}', 0))\"")

    def test_the_owners_profiles_addresses_and_zones_stay(self):
        """Cable 0 has a profile with a zone, a route and IPv6; cable 1, addresses added by hand."""
        self.build([(0, 1), (0, 1)], [Kind()] * 2)
        until(lambda: all(len(self.lab.link_local(host)) == 3 for host in self.hosts))
        for host in self.hosts:
            self.lab.root(host, f"""
                nmcli connection add type ethernet con-name own ifname {self.lab.port[0, host]} \\
                  ipv4.method manual ipv4.addresses 192.168.100.1{host}/24 \\
                  ipv4.routes '172.20.0.{2 - host} 192.168.100.1{1 - host}' \\
                  ipv6.addresses fd00::1{host}/64 connection.zone trusted
                nmcli connection up own
                ip address add 172.20.0.{1 + host} dev lo
                ip address add 192.168.101.1{host}/24 dev {self.lab.port[1, host]}""")
        self.lab.root(0, "firewall-cmd --add-port=2222/tcp; systemd-run -q python3 -m http.server")
        for words in ((), ("--mtu", 4000)):
            self.assertIn("Done", self.setup("--apply", *self.over_lan(), *words).stdout)
            self.assertIn("set up already", self.setup("--apply").stdout)
            self.assertTrue(self.connects(1, "172.20.0.2", "172.20.0.1"))
            self.assertTrue(self.connects(1, "192.168.101.11", "192.168.101.10"))
            self.lab.root(1, "ping -c 1 -W 5 fd00::10; nmcli connection delete own 2>&1 || true")
            self.assertEqual(self.lab.root(0, "firewall-cmd --list-ports"), "2222/tcp\n")

    def test_firewalls_that_the_owner_changes(self):
        self.build([(0, 1)], [Kind("", "firewalld"), Kind("", "ufw")])
        self.lab.root(0, "firewall-cmd --permanent --zone=trusted "
                         f"--add-interface={self.lab.port[0, 0]}; firewall-cmd --reload")
        self.setup("--apply")
        self.lab.root(0, "firewall-cmd --check-config; firewall-cmd --reload")
        self.lab.root(1, "ufw --force reset 2>&1; ufw allow 22/tcp; ufw --force enable")
        self.assertIn("~ While it is on, ufw", self.setup("--apply").stdout)
        self.lab.root(0, "nft flush ruleset")
        until(lambda: self.succeeds(0, "nft list table inet rondo"))
        self.lab.root(1, DROP_RANGE.format("10.199.0.0/24"))
        self.assertIn("do not work", self.setup("--apply", status=1).stderr)

    def test_a_lan_whose_ports_have_no_address_is_no_cable(self):
        self.build([(0, 1)], [PLAIN] * 2)
        subprocess.run(["ip", "netns", "exec", self.lab.switch, "sysctl", "-qw",
                        "net.ipv6.conf.switch.disable_ipv6=0"], check=True)
        for host in self.hosts:
            self.lab.root(host, "ip address flush lan0")
        shown = self.setup("--apply").stdout
        self.assertEqual(shown.count("lan0 is on a shared network"), 2, shown)

    def test_addresses_and_names_stay_as_the_cluster_changes(self):
        self.build([(0, 1), (1, 2)], [PLAIN] * 3)
        for host in self.hosts:
            self.lab.root(host, "hostname Fedora.lan")
        self.lab.root(1, "ln -s true /usr/bin/dockerd; iptables -P FORWARD DROP")  # as Docker does
        self.type_in("rondo", "setup", "-n", 2, "--apply")
        first = [self.stored(host) for host in (0, 1)]
        self.assertEqual([each["name"] for each in first], ["fedora.rondo", "fedora-2.rondo"])

        # The third machine joins, and the first cable moves to a spare port.
        old, new = self.lab.port[0, 0], self.lab.spares[0][0]
        self.lab.root(0, f"ip link set {old} down name swap; ip link set {new} down name {old}; "
                         f"ip link set swap name {new} up; ip link set {old} up")
        until(lambda: new in self.lab.link_local(0))
        self.lab.root(1, "rm /etc/rondo/babeld.conf")
        self.setup("--apply")
        self.assertEqual([(self.stored(host)["name"], self.stored(host)["address"])
                          for host in (0, 1)], [(each["name"], each["address"]) for each in first])
        self.await_all_reached(["fedora.rondo", "fedora-2.rondo", "fedora-3.rondo"])
        self.assertIn("set up already", self.type_in("rondo", "setup", "-n", 2, "--apply").stdout)
        self.check_who_the_cables_trust()

        self.lab.root(2, "sed -i 's/\"version\": 1/\"version\": 2/' /var/lib/rondo/assignment.json")
        self.assertIn("a later release", self.setup(status=1).stderr)

        self.type_in("rondo", "setup", "-n", 1, "--undo")
        until(lambda: self.succeeds(0, "[ ! -e /etc/rondo ]"))

    def swap_cables(self, host, one, other):
        """A cable moves, while each port keeps its name and its hardware address."""
        self.lab.root(host, f"""cd /sys/class/net; a=$(cat {one}/address) b=$(cat {other}/address)
            ip link set {one} down name swap address $b
            ip link set {other} down name {one} address $a
            ip link set swap name {other} up; ip link set {one} up
            sysctl -qp /etc/sysctl.d/99-rondo-forwarding.conf
            systemctl try-restart 'rondo-port-*'""")
        for each in self.hosts:  # as after a loss of carrier, which this was too quick to cause
            self.lab.root(each, "ip neigh flush all")

    def stranger_connects(self, address, port):
        return self.from_lan(sys.executable, "-c", "import socket; "
                             f"socket.create_connection(('{address}', {port}), 1)")

    def assertStrangerIsShutOut(self, port):
        """The switch's namespace is behind this port of the middle machine."""
        far, own = f"{self.lab.spares[1][0]}-1", self.stored(1)["address"]
        for setting in (f"sysctl -w net.ipv6.conf.{far}.accept_dad=0 "
                        f"net.ipv6.conf.{far}.disable_ipv6=0", f"ip link set {far} up",
                        f"ip address add 10.199.0.99/24 dev {far}"):
            self.assertTrue(self.from_lan(*setting.split()))
        self.lab.root(1, f"ip route add 10.199.0.99 dev {port}")
        until(lambda: port in self.lab.link_local(1))
        link_local = f"{self.lab.link_local(1)[port]}%{far}"
        until(lambda: self.stranger_connects(link_local, 22))
        self.assertTrue(self.from_lan("ping", "-c1", "-W5", link_local))
        self.assertFalse(self.stranger_connects(link_local, 8000))
        self.assertFalse(self.stranger_connects(own, 8000))

        beyond = self.stored(0)["address"]
        until(lambda: self.succeeds(1, f"ping -c 1 -W 1 {beyond}"))
        pings_seen = "awk '/^Icmp: [0-9]/ { print $10 }' /proc/net/snmp"
        before = self.lab.root(0, pings_seen)
        self.assertTrue(self.from_lan("ip", "route", "add", beyond, "via", own))
        self.from_lan("ping", "-c1", "-W0.3", beyond)
        self.assertEqual(self.lab.root(0, pings_seen), before)
        self.from_lan("ip", "link", "set", far, "down")

    def check_who_the_cables_trust(self):
        """On a line of three machines that is set up."""
        left, right, spare = self.lab.port[0, 1], self.lab.port[1, 0], self.lab.spares[1][0]
        addresses = [self.stored(host)["address"] for host in self.hosts]
        self.lab.root(1, "systemd-run -q python3 -m http.server --bind ::")
        until(lambda: self.connects(0, addresses[0], addresses[1]))
        self.swap_cables(1, right, spare)
        self.assertStrangerIsShutOut(right)
        self.swap_cables(1, right, spare)

        self.swap_cables(1, left, right)
        for host, own, far in ((0, self.lab.spares[0][0], right), (2, self.lab.port[1, 1], left)):
            until(lambda: far in self.lab.link_local(1))
            until(lambda: self.connects(host, "::", f"{self.lab.link_local(1)[far]}%{own}"))
        self.swap_cables(1, left, right)

        # The last machine's adapter is replaced, and the set-up is mended from there.
        port = self.lab.port[1, 1]
        self.lab.root(2, f"ip link set {port} down; ip link set {port} address 02:00:00:00:00:07 up"
                         f"; systemctl restart rondo-port-{port}")
        until(lambda: self.succeeds(2, f"ping -c 1 -W 1 -L ff02::1%{port}"))
        daemon = self.lab.root(0, "pgrep babeld")
        self.assertRegex(self.setup("--apply", host=2).stdout,
                         f"hardware address of {port} has changed from .* to 02:00:00:00:00:07")
        self.assertTrue(self.connects(2, addresses[2], addresses[1]))
        self.assertEqual(self.lab.root(0, "pgrep babeld"), daemon)

    def join_through_bridge(self, ports, mtu):
        """Gives both machines these ports, which all hear each other."""
        batch("ip", [f"link add name {port} netns {self.lab.namespace(host)} up type veth peer "
                     f"name {port}-{host} netns {self.lab.switch}"
                     for host in (0, 1) for port in ports])
        batch("ip", ["link add wire up type bridge mcast_snooping 0",
                     *(f"link set {port}-{host} mtu {mtu} master wire up"
                       for host in (0, 1) for port in ports)], "-n", self.lab.switch)
        until(lambda: all(ports[-1] in self.lab.link_local(host) for host in (0, 1)))

    def test_twin_interfaces_answer_for_their_own_addresses(self):
        self.build([], [PLAIN] * 2)
        self.join_through_bridge(["a0", "a1"], 9000)
        for host in self.hosts:
            self.lab.root(host, f"ip address add 192.168.100.1{host}/24 dev a0; "
                                f"ip address add 192.168.101.1{host}/24 dev a1")
        self.lab.root(1, "ip -6 address flush dev a1")
        self.assertIn("Twins (a0, a1) answer ARP", self.setup("--apply").stdout)
        for port, subnet in (("a0", 100), ("a1", 101)) * 3:
            met = self.lab.root(0, f"ip neigh flush dev {port}; ping -c 1 192.168.{subnet}.11; "
                                   f"ip neigh show 192.168.{subnet}.11")
            self.assertIn(self.lab.root(1, f"ip -br link show {port}").split()[2], met)

    def test_a_machine_that_is_cut_off_goes_back_by_itself(self):
        """The way between the machines drops long frames, and so ssh, once the MTU is raised."""
        self.build([], [Kind("NetworkManager", "")] * 2)
        self.join_through_bridge(["a0"], 1500)
        before = self.all_files()
        refusal = self.setup("--apply", "--timeout", "24s", status=1).stderr
        self.assertIn("a0 carries short frames, but none of 9000 bytes", refusal)
        self.assertRegex(refusal, f"goes back by itself.*: {self.names[1]}")
        self.await_as_it_was(before)
        until(lambda: all("a0" in self.lab.link_local(host) for host in self.hosts))
        self.assertIn("Done", self.setup("--apply", "--mtu", 1500).stdout)
        self.assertIn("set up already", self.setup().stdout)

    def change_slowly(self, host, script):
        """Gives the host a change to make, in which the script stands for a slow firewall."""
        self.lab.root(host, f"""sed -i /rondo/d /etc/ufw/before.rules
            echo '[ $1 != reload ] || {{ sleep 2; {script}; }}' >/usr/local/sbin/ufw
            chmod +x /usr/local/sbin/ufw""")

    def test_ssh_is_judged_only_after_every_machine_has_changed(self):
        """The first machine has nothing to change, and its pings pass all the while."""
        self.build([(0, 1)], [PLAIN] * 2)
        self.setup("--apply")
        self.lab.root(1, REFUSE_SSH)
        self.change_slowly(1, "nft flush table ip t")
        self.assertIn("Done", self.setup("--apply").stdout)
        self.await_no_change_pending()
        self.change_slowly(1, REFUSE_SSH)
        self.assertIn("ssh no longer gets in", self.setup("--apply", status=1).stderr)

    def test_a_change_that_fails_or_is_not_kept_leaves_the_last_one(self):
        self.build([(0, 1)], [PLAIN, Kind("", "nftables")])
        self.lab.root(1, "mv /usr/sbin/babeld /usr/sbin/aside")
        self.assertIn(f"{self.names[1]}: the machine lacks packages. There, run: "
                      "sudo apt-get install babeld", self.setup("--apply", status=1).stderr)
        self.lab.root(1, "mv /usr/sbin/aside /usr/sbin/babeld; mkdir /etc/rondo; "
                         "echo mine >/etc/rondo/babeld.conf")
        before = self.all_files()
        self.assertIn("rondo/babeld.conf is in the way", self.setup("--apply", status=1).stderr)
        self.await_as_it_was(before)

        self.lab.root(1, "rm -r /etc/rondo")
        self.setup("--apply")
        kept = self.all_files()
        self.lab.root(1, DROP_RANGE.format("10.7.0.0/24"))
        command = self.lab.as_user(0, ["rondo", "setup", "-n", 2, "--apply", "--subnet",
                                       "10.7.0.0/24"])
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL):
            until(lambda: all(self.succeeds(host, "grep changed /run/rondo-setup/status")
                              for host in self.hosts))
            self.assertNotEqual(self.all_files(), kept)
            self.lab.reboot(self.hosts)
        self.await_no_change_pending()
        self.assertSameFiles(kept)
        self.await_all_reached()

    def test_the_network_that_the_user_is_logged_in_by_is_no_cable(self):
        self.build([(0, 1)], [PLAIN] * 2)
        for host in self.hosts:
            self.lab.root(host, "ip route del default")
        self.assertIn("+ lan0 keeps", self.setup().stdout)
        login = f"{ROUTER} 50000 {self.lab.lan_address(0)} 22"
        shown = self.setup(SSH_CONNECTION=login).stdout
        self.assertEqual(shown.count("lan0 is on the network that you are logged in by"), 2)
        self.assertNotIn("lan0 keeps", shown)
        self.lab.root(1, f"ping -c 1 {ROUTER}; ping -c 1 {self.lab.lan_address(0)}")
        self.assertNotIn("lan0 keeps", self.setup().stdout)

    def test_a_neighbour_keeps_its_way_out_over_the_cable(self):
        self.build([(0, 1)], [PLAIN] * 2)
        near, far = (self.lab.port[0, end] for end in (0, 1))
        self.lab.root(0, f"ip address add 10.42.0.1/24 dev {near}; "
                         "sysctl -w net.ipv4.ip_forward=1; "
                         "iptables -t nat -A POSTROUTING -o lan0 -j MASQUERADE")
        self.lab.root(1, f"ip link set lan0 down; ip address add 10.42.0.2/24 dev {far}; "
                         "ip route add default via 10.42.0.1")
        for action in ("--apply", "--undo"):
            self.assertIn("Done", self.setup(action).stdout)
            self.lab.root(1, f"ping -c 1 -W 5 {ROUTER}")

    def test_routes_that_need_not_last_outlive_a_port_going_down(self):
        self.build(RING, [PLAIN] * 4)
        self.type_in("rondo", "discover", "-n", 4, "--ssh", "--write", "cluster.json")
        hosts = json.loads(self.lab.root(0, "cat /home/user/cluster.json"))["hosts"]
        before = self.all_files()
        for host in [*self.hosts, 0]:
            self.lab.root(host, self.type_in("rondo", "topology", "cluster.json", "--routes",
                                             hosts.index(self.names[host])).stdout)
        addresses = [f"10.199.0.{rank + 1}" for rank in self.hosts]
        self.await_all_reached(addresses)
        for state in ("down", "up"):
            self.lab.root(0, f"ip link set {self.lab.port[0, 0]} {state}")
            self.await_all_reached(addresses)
        self.assertSameFiles(before)
        self.setup("--apply")
        self.assertEqual(len(self.lab.root(0, "pgrep babeld").split()), 1)


if __name__ == "__main__":
    unittest.main()
