"""No server can be reached from the LAN, from a neighbour or by another user of its machine.

The probes run inside the lab, whose hosts have no route out of it.
"""
import os
import re
import signal
import subprocess

from llamas import ONE_THREAD, PROGRAMS, Cluster, ring
from bare_lab import NOBODY
from remote import await_line
from ssh_lab import AS_USER

SSH_PORT, RPC_PORT, MEETING_PORT = 22, 50052, 51052
TCP_PROBE = """
import errno, socket, sys
socket.setdefaulttimeout(2)  # for a listener whose backlog is full
for port in sys.argv[2:]:
    if socket.socket().connect_ex((sys.argv[1], int(port))) != errno.ECONNREFUSED:
        print(port)
"""
# Whoever is let in is given time to speak.
UNIX_PROBE = """
import select, socket, sys
for name in sys.argv[1:]:
    for kind in socket.SOCK_STREAM, socket.SOCK_SEQPACKET:
        with socket.socket(socket.AF_UNIX, kind) as probe:
            is_connected = probe.connect_ex(name.replace("@", "\\0")) == 0
            if is_connected and not select.select([probe], [], [], 1)[0]:
                print(name)
"""


class GgmlClosed(Cluster):
    def setUp(self):
        """llama.cpp listens only on IPv4, so the cables get such addresses for the probes' sake."""
        self.build(ring(3), lan=True)
        for (cable, end), port in self.lab.port.items():
            self.lab.ip(self.lab.cables[cable].ends[end], "addr", "add",
                        f"{self.lab.cable_address(cable, end)}/24", "dev", port)

    def probe(self, host, user, script, *words):
        command = self.lab.inside(host, [*user, "/usr/bin/python3", "-Ic", script, *words])
        return set(subprocess.check_output(command, text=True, timeout=60).split())

    def listeners(self, host, kind):
        lines = self.as_root(host, f"ss --no-header --listening --numeric {kind}")
        return re.findall(r"LISTEN +\d+ +\d+ +(\S+)", lines)

    def open_ports(self, host):
        """All that don't refuse: from the LAN, from a neighbour and to another user."""
        ports = {RPC_PORT, MEETING_PORT,
                 *(int(name.rpartition(":")[2]) for name in self.listeners(host, "--tcp"))}
        cable, end = self.lab.plugs(host)[0]
        neighbour = self.lab.cables[cable].ends[1 - end]
        ways = ((neighbour, self.lab.lan_address(host)),
                (neighbour, self.lab.cable_address(cable, end)), (host, "127.0.0.1"))
        return [set(map(int, self.probe(origin, NOBODY, TCP_PROBE, address, *ports)))
                for origin, address in ways]

    def hold_up_the_communicator(self, job):
        """Leaves the first server waiting for the last, which is when llama.cpp opens a port."""
        descriptors = f"/proc/{self.server(0)}/fd"
        before = len(os.listdir(descriptors))
        os.kill(self.server(2), signal.SIGSTOP)
        self.go_on(job)
        self.until(lambda: len(os.listdir(descriptors)) >= before + 2)  # a listener, and server 1

    def assertClosed(self):
        for host in range(3):
            self.assertEqual(self.open_ports(host), [{SSH_PORT}] * 3)
            self.assertNotIn("ggml-rpc-server", self.as_root(host, "ss -Hlp --tcp --udp"))
            names = self.listeners(host, "--unix")
            self.assertEqual(self.probe(host, NOBODY, UNIX_PROBE, *names), set())

    def test_nothing_is_open(self):
        job = self.start("upload", "wait", "sums", "wait", "verify", until="waiting")
        self.assertClosed()
        self.hold_up_the_communicator(job)
        self.assertEqual(self.open_ports(0), [{SSH_PORT}] * 3)
        os.kill(self.server(2), signal.SIGCONT)
        await_line(job, job.stdout, "waiting")
        self.assertClosed()
        self.assertTrue(self.probe(1, AS_USER, UNIX_PROBE, *self.listeners(1, "--unix")))
        self.finish(job)

    def test_the_same_probes_reach_plain_servers(self):
        for host in range(3):
            self.lab.start(host, self.lab.as_user(
                host, [PROGRAMS / "ggml-rpc-server", *ONE_THREAD, "-H", "0.0.0.0"]), {})
            self.until(lambda: f"0.0.0.0:{RPC_PORT}" in self.listeners(host, "--tcp"))
        self.assertEqual(self.open_ports(1), [{SSH_PORT, RPC_PORT}] * 3)
        endpoints = ",".join(f"{self.lab.lan_address(host)}:{RPC_PORT}" for host in range(3))
        job = self.lab.type_in([PROGRAMS / self.client, "--rpc", endpoints, "-dev",
                                "RPC0,RPC1,RPC2", "upload", "wait", "sums"], stdin=subprocess.PIPE)
        await_line(job, job.stdout, "waiting")
        self.hold_up_the_communicator(job)
        self.assertIn(MEETING_PORT, self.open_ports(0)[0])  # The first probe ends the meeting.
