"""Emulated machines with soft-RoCE, cabled to each other and to nothing else.

scripts/guest.sh makes their kernel. Each runs this machine's programs, over a read-only share.
"""
import os
import re
import select
import shlex
import socket
import subprocess
import time
from contextlib import ExitStack
from pathlib import Path

IMAGES = Path(__file__).resolve().parents[2] / "build/guest"
MARK = "--- status"


class Guest:
    def __init__(self, number, sockets, stack):
        """Its cable c is the device ethC."""
        words = ["qemu-system-x86_64", "-accel", "tcg", "-cpu", "max", "-m", "2G", "-nodefaults",
                 "-display", "none", "-serial", "stdio", "-no-reboot",
                 "-kernel", IMAGES / "kernel", "-initrd", IMAGES / "initramfs",
                 "-append", "console=ttyS0 loglevel=0 panic=-1 mitigations=off net.ifnames=0",
                 "-virtfs", "local,path=/,mount_tag=host,security_model=none,readonly=on,"
                            "multidevs=remap"]
        for cable, end in enumerate(sockets):
            address = f"02:00:00:00:0{cable}:0{number + 1}"
            words += ["-netdev", f"socket,id=c{cable},fd={end.fileno()}", "-device",
                      f"virtio-net-pci,netdev=c{cable},romfile=,mac={address}"]
        self.number = number
        self.heard = b""
        self.process = stack.enter_context(subprocess.Popen(
            words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT,
            bufsize=0, pass_fds=[end.fileno() for end in sockets]))
        stack.callback(self.process.kill)

    def read_until(self, pattern, seconds):
        deadline = time.monotonic() + seconds
        while not (found := re.search(pattern, self.heard, re.S)):
            left = max(deadline - time.monotonic(), 0)
            ready = select.select([self.process.stdout], [], [], left)
            more = self.process.stdout.read(1 << 16) if ready[0] else b""
            if not more:
                raise RuntimeError(f"guest {self.number} is stuck after: {self.heard[-4000:]!r}")
            self.heard += more
        self.heard = self.heard[found.end():]
        return found

    def start(self, script):
        line = f"sh -c {shlex.quote(script)} </dev/null 2>&1; printf '\\n%s %d\\n' '{MARK}' $?\n"
        self.process.stdin.write(line.encode())

    def finish(self, seconds=int(os.environ.get("GUEST_SECONDS", 240))):
        """The script's status, and its output."""
        found = self.read_until(rf"(.*?){MARK} (\d+)\r\n".encode(), seconds)
        return int(found[2]), found[1].decode(errors="replace").replace("\r", "").strip()


def two_guests(stack: ExitStack):
    """They have two cables, 10.0.C.0/24. Only cable 0 has RDMA, as rxe0."""
    cables = [socket.socketpair(socket.AF_UNIX, socket.SOCK_STREAM) for _ in range(2)]
    guests = [Guest(number, [stack.enter_context(ends[number]) for ends in cables], stack)
              for number in range(2)]
    for guest in guests:
        guest.read_until(b"ready", 120)
        guest.start(f"""set -e
            hostname guest{guest.number}; ip link set lo up
            for c in 0 1; do
              echo 0 >/proc/sys/net/ipv6/conf/eth$c/accept_dad
              ip addr add 10.0.$c.{guest.number + 1}/24 dev eth$c; ip link set eth$c mtu 4400 up
            done
            rdma link add rxe0 type rxe netdev eth0""")
    for guest in guests:
        status, output = guest.finish()
        if status != 0:
            raise RuntimeError(output)
    return guests
