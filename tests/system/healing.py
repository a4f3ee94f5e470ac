"""A job of rank-healer, whose ranks are killed and started again, and whose lines are followed."""
import queue
import signal
import subprocess
import sys
import threading
import time
from collections import namedtuple

from support import BIN, RONDO, SOURCE, Case, environment

sys.path.append(str(SOURCE / "bench"))
import lab  # noqa: E402

HEALER = BIN / "rank-healer"
Epoch = namedtuple("Epoch", "number step ranks cables joined algorithm")


class Job:
    def __init__(self, case, size, start):
        """`start(rank, settings)` gives a process."""
        self.case, self.size, self.start = case, size, start
        self.lines = queue.SimpleQueue()
        self.ranks, self.latest, self.epochs = {}, {}, {}
        for rank in range(size):
            self.launch(rank)
        self.whole = self.until(lambda epoch: True)

    def launch(self, rank, **settings):
        process = self.ranks[rank] = self.start(rank, settings)
        self.latest[process] = None
        threading.Thread(target=self.follow, args=[process], daemon=True).start()

    def follow(self, process):
        for line in process.stdout:
            self.lines.put((process, line))
        self.lines.put((process, None))

    def kill(self, rank):
        process = self.ranks.pop(rank)
        process.kill()
        process.wait()

    def restart(self, rank, **settings):
        self.launch(rank, RONDO_REJOIN=1, **settings)

    def take_line(self, deadline):
        try:
            process, line = self.lines.get(timeout=max(deadline - time.monotonic(), 0))
        except queue.Empty:
            self.case.fail(f"the job stays at {[self.latest[p] for p in self.ranks.values()]}")
        if line is None:
            if process in self.ranks.values():
                self.case.fail(process.stderr.read())
            return
        *numbers, algorithm = line.split()
        epoch = self.latest[process] = Epoch(*map(int, numbers), algorithm)
        first = self.epochs.setdefault(epoch.number, epoch)
        self.case.assertEqual(epoch[:4], first[:4], "two views of one epoch")

    def until(self, condition, among=None, seconds=40):
        """Waits until these ranks, or all that run, are in one epoch that meets the condition."""
        deadline = time.monotonic() + seconds
        while True:
            latest = [self.latest[self.ranks[rank]] for rank in among or self.ranks]
            agree = all(latest) and len({epoch.number for epoch in latest}) == 1
            if agree and condition(latest[0]):
                return latest[0]
            self.take_line(deadline)

    def until_whole(self):
        after = max(self.epochs) if None not in map(self.latest.get, self.ranks.values()) else 0
        epoch = self.until(lambda e: e[2:4] == self.whole[2:4] and e.number >= max(after, 1))
        self.case.assertEqual(epoch.algorithm, self.whole.algorithm)
        return epoch

    def finish(self):
        next(iter(self.ranks.values())).send_signal(signal.SIGUSR1)
        for process in self.ranks.values():
            process.wait(60)
            self.case.assertEqual((process.returncode, process.stderr.read()), (0, ""))


class HealingCase(Case):
    def here(self, topology, size, *words, **common):
        """A job on this machine."""
        common = {"RONDO_JOB": f"{self.folder}{time.monotonic_ns()}", "RONDO_SIZE": size,
                  "RONDO_TOPOLOGY": topology, "RONDO_FAILURE_TIMEOUT": "10min", **common}

        def start(rank, settings):
            process = subprocess.Popen([HEALER, *words], text=True, stdout=subprocess.PIPE,
                                       stderr=subprocess.PIPE,
                                       env=environment(**{**common, **settings}, RONDO_RANK=rank))
            self.enterContext(process)
            self.addCleanup(process.kill)
            return process
        return Job(self, size, start)

    def cabled(self, topology, *words, **common):
        """A job in namespaces, and their lab."""
        site = self.enterContext(lab.Lab(lab.cables_of(RONDO, topology, 0)))
        common = {"RONDO_CLUSTER": site.cluster_file(), "RONDO_SECRET": "sesame", **common}
        return Job(self, site.hosts, lambda rank, settings: site.start(
            rank, [HEALER, *words], {**common, **settings})), site


def unplug(site, cable):
    for end in (0, 1):
        site.silence(cable, end)


def plug_in(site, cable):
    for end, host in enumerate(site.cables[cable].ends):
        lab.batch("ip", [f"neigh del {site.cable_address(cable, 1 - end)} dev c{cable}"],
                  "-n", site.namespace(host))
