"""Cables that half work are cut, cables that come back are kept, and messages tell which it was.

Each test runs its jobs side by side, since they mostly wait."""
import itertools
import signal
import socket
import subprocess
import sys
import time
import unittest

from support import BIN, RONDO, SOURCE, Case

sys.path.append(str(SOURCE / "bench"))
import lab  # noqa: E402

numbers = itertools.count()


class Job:
    """Ranks of tests/ranks/witness.c on hosts of their own. Faults strike cable 0."""

    def __init__(self, case, kind, timeout, topology="ring:3", ipv6=False):
        self.case = case
        self.lab = lab.Lab(lab.cables_of(RONDO, topology, 0))
        self.lab.prefix += f"{next(numbers)}-"
        case.enterContext(self.lab)
        self.ranks = self.lab.start_ranks(
            [BIN / "rank-witness", kind],
            {"RONDO_CLUSTER": self.lab.cluster_file(ipv6), "RONDO_FAILURE_TIMEOUT": timeout})
        for process in self.ranks:
            case.assertEqual(process.stdout.readline(), "ready\n")

    def host(self, end):
        return self.lab.cables[0].ends[end]

    def ip(self, end, *lines):
        lab.batch("ip", lines, "-n", self.lab.namespace(self.host(end)))

    def shrink_mtu(self):
        """A veth lets a large frame through if the sender has left it to be segmented."""
        self.ip(0, "link set c0 gso_max_segs 1")
        self.ip(1, "link set c0 mtu 1500")

    def connections(self):
        """The port numbers at ends 0 and 1 of each."""
        listing = subprocess.check_output(
            self.lab.on(self.host(0), ["ss", "-Htn", "state", "established", "dst",
                                       self.lab.cable_address(0, 1)]), text=True)
        return sorted([end.rpartition(":")[2] for end in line.split()[2:4]]
                      for line in listing.splitlines())

    def drop(self, end, selector):
        """What matches leaves by one end for a gateway that does not exist."""
        gateway = "10.200.0.99"
        self.ip(end, f"neigh replace {gateway} dev c0 lladdr 02:00:00:00:00:01 nud permanent",
                f"route replace default via {gateway} table 7",
                f"rule add to {self.lab.cable_address(0, 1 - end)} {selector} table 7")

    def restore(self, end):
        self.ip(end, "rule del table 7")

    def release(self, *ranks):
        for rank in ranks or range(len(self.ranks)):
            self.ranks[rank].send_signal(signal.SIGUSR1)

    def failures(self, ranks=None):
        """Each rank's first. A job that hangs is killed, so that it reads as no message."""
        limit = signal.signal(signal.SIGALRM, lambda *_: [rank.kill() for rank in self.ranks])
        signal.alarm(60)
        lines = [process.stdout.readline() for process in self.ranks[:ranks]]
        signal.alarm(0)
        signal.signal(signal.SIGALRM, limit)
        return lines

    def assertEnds(self, *endings):
        self.release()
        for process in self.ranks:
            process.wait(timeout=60)
        self.case.assertEqual([process.stdout.read() + process.stderr.read()
                               for process in self.ranks], [f"{ending}\n" for ending in endings])

    def assertCut(self, phrase, endings=("2 cables",) * 3):
        for message in self.failures():
            self.case.assertRegex(message, rf"cable 0 \(rank . to rank .\) is cut: .*{phrase}")
        self.assertEnds(*endings)

    def assertKept(self):
        self.assertEnds(*["3 cables"] * 3)


@unittest.skipUnless(lab.is_possible(), "network namespaces need root")
class CableHealth(Case):
    def test_a_cable_that_passes_only_heartbeats_is_cut(self):
        small = [Job(self, "busy", "2s"), Job(self, "busy", "2s", ipv6=True)]
        pair = Job(self, "reliable", "2s", "line:2")
        for job in [*small, pair]:
            job.shrink_mtu()
        holed = []
        for index in range(len(pair.connections()) + 1):  # the job's own, and the group's
            holed.append(Job(self, "group", "2s"))
            near, far = holed[-1].connections()[index]
            holed[-1].drop(0, f"ipproto {socket.IPPROTO_TCP} sport {near} dport {far}")
        self.assertGreaterEqual(len(holed), 2)
        for job in small + holed:
            job.assertCut("MTU")
        pair.assertCut("MTU", ["0 cables", "excluded"])

    def test_a_cable_that_comes_back_is_kept(self):
        # TCP tries a lost heartbeat again after 3.3 s, inside the outage, and after 6.6 s, when the
        # last one that came is over 8 s old. The last job has a rank that does not read.
        faults = [("busy", (0, 1)), ("idle", (0, 1)), ("busy", (0,)), ("idle", (1,))]
        jobs = [(Job(self, kind, "8s"), ends) for kind, ends in faults]
        slow = Job(self, "idle", "2s")
        slow.release(0, 1)
        due = []
        for job, ends in jobs:
            due.append(time.monotonic() + 5.4)
            for end in ends:
                job.drop(end, "")
        for (job, ends), moment in zip(jobs, due):
            time.sleep(max(0, moment - time.monotonic()))
            for end in ends:
                job.restore(end)
        time.sleep(3)
        for job, _ in jobs:
            job.assertKept()
        slow.assertKept()

    def test_a_lost_cable_is_told_from_a_lost_rank(self):
        both, one, filtered, frozen, killed = (Job(self, "busy", "2s") for _ in range(5))
        for end in (0, 1):
            filtered.drop(end, f"ipproto {socket.IPPROTO_UDP}")
            both.drop(end, "")
        one.drop(0, "")
        frozen.ranks[2].send_signal(signal.SIGSTOP)
        killed.ranks[2].kill()
        both.assertCut("silent")
        one.assertCut("silent")
        for message in frozen.failures(2):
            self.assertIn("rank 2 was silent", message)
        for message in killed.failures(2):
            self.assertRegex(message, "^rank 2 has probably ended|connection to rank 2")
        filtered.assertKept()


if __name__ == "__main__":
    unittest.main()
