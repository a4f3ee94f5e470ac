"""Machines as they are just after cabling: any cable in any port, and no address configured.

Needs root and iproute2. No namespace has a route out of the lab.
"""
import json
import random
import subprocess
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Mapping, Optional, Sequence

from lab import Cable, Command, Lab, batch

NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]  # before a command


@dataclass
class Lan:
    """A switch that every host is on, by its device `lan0`."""
    mbit: float = 0  # out of each host; 0 for no limit
    configured: bool = True  # with IPv4 addresses and a default route, as DHCP would leave it
    burst_kib: int = Cable.burst_kib


class BareLab(Lab):
    """A host's ports are `p0`, `p1` and so on, and have only their IPv6 link-local addresses.

    The seed decides which cable is in which port, the hosts' names and the ports' hardware
    addresses, so that none of them gives the shape away. A spare port is up, with no cable in it.
    """

    MPI_DEVICE = "lan0"

    def __init__(self, cables: Sequence[Cable], lan: Optional[Lan] = None, seed: int = 0,
                 spare_ports: int = 0, hosts: int = 0) -> None:
        """`hosts` is needed only if the last of them have no cable."""
        super().__init__(cables or [Cable((0, 0), 0)])
        self.cables = cables
        self.hosts = max(self.hosts, hosts)
        self.lan = lan
        self.random = random.Random(seed)
        self.prefix += f"{id(self):x}-"
        self.switch = f"{self.prefix}switch"
        self.names = [f"node{n}" for n in self.random.sample(range(self.hosts), self.hosts)]
        self.port: dict[tuple[int, int], str] = {}  # of a cable and an end of it
        self.spares: list[list[str]] = []
        for host in range(self.hosts):
            plugs = self.plugs(host)
            ports = [f"p{n}" for n in range(len(plugs) + spare_ports)]
            self.random.shuffle(ports)
            self.port.update(zip(plugs, ports))
            self.spares.append(ports[len(plugs):])

    def __enter__(self) -> "BareLab":
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="lab-")))
            for name in [self.switch, *map(self.namespace, range(self.hosts))]:
                batch("ip", [f"netns add {name}"])
                stack.callback(batch, "ip", [f"netns del {name}"])
            self.set_ipv6_default(self.switch, "disable_ipv6", 1)
            for host in range(self.hosts):
                self.set_ipv6_default(self.namespace(host), "accept_dad", 0)
            batch("ip", [*map(self.cable_line, range(len(self.cables))), *self.switch_lines()])
            self.configure_switch()
            for host in range(self.hosts):
                self.configure(host)
            self.await_addresses()
            self.cleanup = stack.pop_all()
        return self

    @staticmethod
    def set_ipv6_default(namespace: str, setting: str, value: int) -> None:
        subprocess.run(["ip", "netns", "exec", namespace, "sh", "-c",
                        f"echo {value} >/proc/sys/net/ipv6/conf/default/{setting}"], check=True)

    def device(self, name: str, host: int) -> str:
        hardware = ":".join(f"{byte:02x}" for byte in b"\2" + self.random.randbytes(5))
        return f"name {name} address {hardware} netns {self.namespace(host)}"

    def cable_line(self, cable: int) -> str:
        near, far = (self.device(self.port[cable, end], self.cables[cable].ends[end])
                     for end in (0, 1))
        return f"link add {near} type veth peer {far}"

    def switch_lines(self) -> list[str]:
        """The far ends of spare ports are kept in the switch's namespace too, and stay down."""
        return [f"link add {self.device(name, host)} type veth "
                f"peer name {name}-{host} netns {self.switch}"
                for host in range(self.hosts)
                for name in self.spares[host] + ["lan0"] * bool(self.lan)]

    def configure_switch(self) -> None:
        if self.lan:
            batch("ip", ["link add switch up type bridge mcast_snooping 0",
                         *(f"link set lan0-{host} master switch up" for host in range(self.hosts))],
                  "-n", self.switch)

    def configure(self, host: int) -> None:
        limits = {self.port[plug]: self.cables[plug[0]] for plug in self.plugs(host)}
        lines = ["link set lo up",
                 *(f"link set {port} mtu 9000 up" for port in [*limits, *self.spares[host]])]
        if self.lan:
            limits["lan0"] = Cable((host, host), self.lan.mbit, self.lan.burst_kib)
            lines += ["link set lan0 up"]
        if self.lan and self.lan.configured:
            lines += [f"addr add {self.lan_address(host)}/24 dev lan0",
                      "route add default via 192.168.77.254"]
        batch("ip", lines, "-n", self.namespace(host))
        batch("tc", (f"qdisc add dev {port} root tbf rate {limit.mbit}mbit "
                     f"burst {limit.burst_kib}k limit 4m"
                     for port, limit in limits.items() if limit.mbit), "-n", self.namespace(host))

    def mpi_address(self, host: int) -> str:
        return self.lan_address(host)

    def await_addresses(self) -> None:
        """The kernel may take a second to notice that a port has a carrier."""
        deadline = time.monotonic() + 30
        for host in range(self.hosts):
            while len(self.link_local(host)) < len(self.plugs(host)) + bool(self.lan):
                if time.monotonic() > deadline:
                    raise RuntimeError(f"the ports of {self.names[host]} got no addresses")
                time.sleep(0.05)

    @staticmethod
    def lan_address(host: int) -> str:
        return f"192.168.77.{host + 1}"

    def ip(self, host: int, *words: str) -> str:
        return subprocess.run(["ip", "-n", self.namespace(host), *words], check=True, text=True,
                              stdout=subprocess.PIPE).stdout

    def link_local(self, host: int) -> dict[str, str]:
        """The address of each port that has one."""
        return {device["ifname"]: address["local"]
                for device in json.loads(self.ip(host, "-json", "-6", "addr"))
                for address in device["addr_info"] if address["scope"] == "link"}

    def bytes_sent(self) -> tuple[int, int]:
        """By all hosts since the lab was made: on the cables, and on the LAN."""
        sent = {False: 0, True: 0}
        for host in range(self.hosts):
            for device in json.loads(self.ip(host, "-json", "-stats", "link")):
                if device["ifname"] != "lo":
                    sent[device["ifname"] == "lan0"] += device["stats64"]["tx"]["bytes"]
        return sent[False], sent[True]

    def on(self, host: int, command: Command) -> list[str]:
        """The command runs under the host's own name."""
        return super().on(host, ["unshare", "--uts", "sh", "-c", 'hostname "$0"; exec "$@"',
                                 self.names[host], *command])

    def start_ranks(self, command: Command, settings: Mapping[str, object],
                    slots: int = 1) -> "list[subprocess.Popen[str]]":
        """The same command on every host, left to find its rank. In order of hosts, not ranks."""
        common = {"RONDO_CLUSTER": "auto", "RONDO_SIZE": self.hosts * slots,
                  "RONDO_SECRET": self.folder.name}
        places = [{"RONDO_LOCAL_RANK": slot, "RONDO_LOCAL_SIZE": slots} if slots > 1 else {}
                  for slot in range(slots)]
        return [self.start(host, command, {**common, **place, **settings})
                for host in range(self.hosts) for place in places]
