"""A user at one of several hosts with real sshd. Every command runs inside the lab."""
import re
import subprocess
import sys
import threading
import time
import unittest

from support import BUILD, SOURCE, python_sanitizer_settings

sys.path.append(str(SOURCE / "bench"))
import lab  # noqa: E402
from bare_lab import Lan  # noqa: E402
from ssh_lab import PREFIX, SshLab  # noqa: E402

RING = [(0, 1), (1, 2), (2, 3), (3, 0)]
LINE = [(0, 1), (1, 2)]
WAIT = "echo ready; while :; do sleep 0.1; done"
# One that has rondo, on every host.
PYTHON = ["env", f"PYTHONPATH={PREFIX}/python",
          *(f"{name}={value}" for name, value in python_sanitizer_settings().items()),
          "/usr/bin/python3", "-B"]


def by_label(output):
    lines = {}
    for line in output.splitlines():
        label, text = re.fullmatch(r"\[(\w+)\] (.*)", line).groups()
        lines.setdefault(label, []).append(text)
    return lines


def await_line(job, stream, words):
    """Reads one of the job's streams up to a line with these words, and returns all that."""
    timer = threading.Timer(120, job.terminate)
    timer.start()
    lines = []
    for line in stream:
        lines.append(line)
        if words in line:
            timer.cancel()
            return "".join(lines)
    timer.cancel()
    raise AssertionError(f"'{words}' never came:\n{''.join(lines)}{job.stderr.read()}")


def disturb_ring(ring, job):
    """Pulls each cable of four and puts it back, restarts a host, and tells the job to stop. Rank 0
    must print "view RANKS CABLES" at each change."""
    await_line(job, job.stdout, "[0] view 4 4")
    for cable in range(4):
        ring.set_cable(cable, "down")
        await_line(job, job.stdout, "[0] view 4 3")
        ring.set_cable(cable, "up")
        await_line(job, job.stdout, "[0] view 4 4")
    ring.power_off(1)
    await_line(job, job.stdout, "[0] view 3 2")
    ring.power_on(1)
    await_line(job, job.stdout, "[0] view 4 4")
    (ring.home(0) / "stop").touch()


@unittest.skipUnless(lab.is_possible(), "network namespaces need root")
class RemoteCase(unittest.TestCase):
    maxDiff = None

    def build(self, ends, lan=True, mbit=0, hosts=0, **attributes):
        self.lab = SshLab(BUILD, [lab.Cable(pair, mbit) for pair in ends], Lan() if lan else None,
                          seed=len(self.id()), spare_ports=1, hosts=hosts)
        vars(self.lab).update(attributes)
        self.addCleanup(self.lab.__enter__().__exit__)
        self.file = "-t", self.lab.cluster_file()
        self.names = self.lab.names

    def finish(self, process, status=0, text=None):
        output, errors = process.communicate(text, timeout=120)
        self.assertEqual(process.returncode, status, f"{process.args}\n{output}\n{errors}")
        return subprocess.CompletedProcess(process.args, status, output, errors)

    def rondo(self, *words, status=0, text="", **settings):
        process = self.lab.type_in(["rondo", *words], settings, stdin=subprocess.PIPE)
        return self.finish(process, status, text)

    def launch(self, *words, ranks, stdin=subprocess.DEVNULL, **settings):
        """Returns once every rank has said that it is ready."""
        process = self.lab.type_in(["rondo", "launch", *words], settings, stdin=stdin)
        for _ in range(ranks):
            self.assertIn("ready", process.stdout.readline())
        return process

    def as_root(self, host, script):
        return subprocess.check_output(self.lab.inside(host, ["sh", "-ec", script]), text=True)

    def until(self, condition, seconds=60):
        deadline = time.monotonic() + seconds
        while not condition():
            self.assertLess(time.monotonic(), deadline, "it never happened")
            time.sleep(0.03)

    def assertNothingIsLeft(self):
        self.until(lambda: not any(map(self.lab.processes, range(self.lab.hosts))))
        self.assertEqual(self.as_root(0, "ls -A /var/tmp"), "")
