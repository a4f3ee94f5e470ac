"""On untidy machines, launch and discovery take the same ports for cables."""
import json
import re
import unittest
from pathlib import Path

from remote import LINE, RemoteCase, by_label
from side_by_side import load_tests  # noqa: F401


class Untidy(RemoteCase):
    def put_in_bridge(self, host, port):
        self.as_root(host, "ip link add br0 up type bridge mcast_snooping 0\n"
                           f"ip link set {port} master br0")
        self.until(lambda: "br0" in self.lab.link_local(host))

    def machines(self, count):
        output = self.rondo("launch", "-n", count, "hostname").stdout
        return sorted(name for name, in by_label(output).values())

    def was_logged_in_to(self, host):
        return "Accepted" in Path(f"{self.lab.home(host)}.log").read_text()

    def test_each_kind_of_port(self):
        self.build(LINE[:1])
        self.put_in_bridge(0, self.lab.port[0, 0])
        self.as_root(0, """
            ip tuntap add tunnel0 mode tun; ip addr add 10.8.0.1/24 dev tunnel0
            ip link set tunnel0 up
            ip link add off0 type veth peer name dark0; ip link set dark0 up
            ip link add old0 type veth peer name quiet0
            echo 1 >/proc/sys/net/ipv6/conf/old0/disable_ipv6
            ip link set old0 up; ip link set quiet0 up""")
        self.until(lambda: "quiet0" in self.lab.link_local(0))
        expected = {"br0": ("a cable", "cabled"),
                    "dark0": ("without a carrier", "unplugged"),
                    "lan0": ("on a shared network", "shared"),
                    "off0": ("switched off", "off"),
                    "old0": ("without an IPv6 link-local address", "no_ipv6"),
                    self.lab.spares[0][0]: ("without a carrier", "unplugged"),
                    "quiet0": ("silent", "silent")}

        errors = self.rondo("launch", "-n", 3, "true", status=1).stderr
        line = re.search(rf"^  {self.names[0]}: (.*)", errors, flags=re.M)[1]
        by_launch = dict(item.split(" is ") for item in line.split(", "))
        output = self.rondo("launch", "-n", 2, "rondo", "discover", "--json").stdout
        ports = json.loads(by_label(output)["0"][0])["ports"]
        by_discovery = {p["port"]: p["use"] for p in ports if p["host"] == self.names[0]}
        self.assertEqual(by_launch, {name: both[0] for name, both in expected.items()})
        self.assertEqual(by_discovery, {name: both[1] for name, both in expected.items()})

    def test_a_bridge_is_a_cable_of_last_resort(self):
        self.build([*LINE, (0, 3)], lan=False)
        self.put_in_bridge(0, self.lab.port[2, 0])
        self.assertEqual(self.machines(3), sorted(self.names[:3]))
        self.assertFalse(self.was_logged_in_to(3))
        self.assertEqual(self.machines(4), sorted(self.names))

    def test_a_machine_that_shares_its_way_out_is_cabled(self):
        self.build(LINE[:1], lan=False)
        self.as_root(1, f"ip addr add 10.42.0.1/24 dev {self.lab.port[0, 1]}")
        self.as_root(0, f"ip addr add 10.42.0.2/24 dev {self.lab.port[0, 0]}\n"
                        "ip route add default via 10.42.0.1")
        self.assertEqual(self.machines(2), sorted(self.names))

    def test_a_lone_neighbour_on_a_lan_is_left_alone(self):
        self.build([], hosts=2)
        self.assertIn("lan0 is on a shared network",
                      self.rondo("launch", "-n", 2, "true", status=1).stderr)
        self.assertFalse(self.was_logged_in_to(1))


if __name__ == "__main__":
    unittest.main()
