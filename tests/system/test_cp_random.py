"""Random trees are copied while the source changes, ranks die and disks fill. Every run must leave
a state that the source had on all the hosts, or the old files. So must each of a
row of copies to one place, between which all sides are edited.

COPY_RUNS=FIRST:COUNT chooses the seeds, and prints how the runs ended."""
import collections
import mmap
import os
import random
import re
import signal
import sys
import time
import unittest
from contextlib import ExitStack

from copying import MIB, STAGING, TRIANGLE, CopyCase, contents, describe, overwrite, stamps
from side_by_side import load_tests  # noqa: F401

FIRST, COUNT = map(int, os.environ.get("COPY_RUNS", "0:44").split(":"))
LABS = 4
TROUBLES = ("change", "kill", "full", "fail", "busy source", "crash", "signal", "fill", "kill",
            "change", "change")
FILE_MODES = (0o644, 0o600, 0o755, 0o444, 0o4755, 0o2750, 0o1644)
FOLDER_MODES = (0o755, 0o700, 0o1777, 0o2775, 0o555)


def grow(draw, folder, depth=0):
    """From so few names that two trees have many in common."""
    folder.mkdir(exist_ok=True)
    for number in draw.sample(range(6), draw.randint(0 if depth else 3, 5)):
        path, kind = folder / f"f{number}", draw.random()
        if kind < 0.15:
            path.symlink_to(draw.choice(["f0", "d1", "d0/f1", "nowhere", path.name, "."]))
        else:
            path.write_bytes(draw.randbytes(draw.choice([0, 100, 100, 100, 5000, 70000])))
    for number in draw.sample(range(3), draw.randint(0, 2 - depth)):
        grow(draw, folder / f"d{number}", depth + 1)


def files_in(top):
    return [path for path in sorted(top.rglob("f*")) if not path.is_symlink()]


def set_modes(draw, top):
    for path in sorted(top.rglob("*")):
        if not path.is_symlink():
            path.chmod(draw.choice(FOLDER_MODES if path.is_dir() else FILE_MODES))


class Source:
    """A tree that records each state it passes through, as a copy should have it."""

    def __init__(self, draw, top):
        self.draw, self.top, self.states, self.maps = draw, top, [], []

    def record(self):
        self.states.append({**contents(self.top), "outside": describe(self.top.parent / "blob")})
        self.stamps = stamps(self.top)

    def map_files(self, stack):
        """Writes each page once, so that the next write sets no ctime."""
        for path in files_in(self.top):
            if path.stat().st_size:
                with path.open("r+b") as file:
                    self.maps.append(stack.enter_context(mmap.mmap(file.fileno(), 0)))
                self.maps[-1][0] ^= 1

    def write_to_maps(self):
        for memory in self.maps:
            memory[0] ^= 1
            self.record()

    def change(self):
        files = files_in(self.top)
        if len(files) < 2:
            return
        path, other = self.draw.sample(files, 2)
        steps = self.draw.choice([self.rewrite, self.rewrite, self.append, self.add, self.remove,
                                  self.rename, self.swap])
        for _ in steps(path, other):
            self.record()

    def write(self, path, flags, length):
        file = os.open(path, os.O_WRONLY | flags, 0o644)
        os.write(file, self.draw.randbytes(length))
        os.close(file)

    def rewrite(self, *paths):
        """With the same size, and then the same time too."""
        for path in (*paths, self.top.parent / "blob"):
            about = path.stat()
            yield self.write(path, 0, about.st_size)
            yield os.utime(path, ns=(about.st_atime_ns, about.st_mtime_ns))

    def append(self, path, _):
        yield self.write(path, os.O_APPEND, 10)

    def add(self, path, _):
        yield self.write(path.with_name(f"f{self.draw.randrange(6, 10**9)}"), os.O_CREAT, 0)

    def remove(self, path, _):
        yield path.unlink()

    def rename(self, path, other):
        yield path.rename(other.with_name(f"f{self.draw.randrange(6, 10**9)}"))

    def swap(self, path, other):
        spare = path.with_name("spare")
        yield path.rename(spare)
        yield other.rename(path)
        yield spare.rename(other)


def find_fault(status, errors, states, old, now, crashed=None):
    """`old` and `now` have each host's destination, by its name. Returns what is wrong, or None."""
    unknown = re.search(r"or some of each: (.*)", errors)
    if unknown and unknown[1] != crashed:
        return "it gives no answer for a host that is well"
    judged = {name: tree for name, tree in now.items() if not (unknown and name == crashed)}
    if crashed in judged:
        judged[crashed] = {path: it for path, it in now[crashed].items() if STAGING not in path}
    is_old = all(tree == old[name] for name, tree in judged.items())
    is_new = any(all(tree == {**old[name], **state} for name, tree in judged.items())
                 for state in states)
    if status == -signal.SIGKILL:
        return None if is_old or is_new else "the hosts have neither the old files nor a true state"
    if status == 0 or "With the new files" in errors:
        return None if is_new and bool(unknown) == bool(status) else "that is no true state"
    if not re.search(r"nothing was replaced on any machine: \S|With the old files|changed while",
                     errors):
        return "it does not say what happened"
    return None if is_old else "the old files have changed"


class Checker(unittest.TestCase):
    def test_it_rejects_broken_copies(self):
        first, second, before = {"a": 1, "b": 1}, {"a": 2, "b": 2}, {"a": 0, "extra": 0}
        old, whole = {"x": before, "y": before}, {**before, **first}
        failed = "nothing was replaced on any machine: a cause"

        def judge(status, errors, x, y, crashed=None):
            return find_fault(status, errors, [first, second], old, {"x": x, "y": y}, crashed)

        self.assertIsNone(judge(0, "", whole, whole))
        self.assertIsNone(judge(1, failed, before, before))
        mixed, littered = {**whole, "b": 2}, {**whole, f"{STAGING}1": 0}
        for broken in ((0, "", mixed, mixed), (0, "", whole, {**whole, **second}),
                       (0, "", whole, before), (0, "", first, first), (0, "", whole, littered),
                       (0, "", {**before, "a": 1}, {**before, "a": 1}),
                       (1, failed, before, {**before, "a": 1}), (1, failed, whole, whole),
                       (1, failed, before, whole, "y"), (1, "", before, before),
                       (1, "With the old files: x\nor some of each: y", before, mixed),
                       (-signal.SIGKILL, "", before, whole)):
            self.assertIsNotNone(judge(*broken), broken)


class RandomCopies(CopyCase):
    def prepare(self, draw):
        """A small disk on each host, and on some a second one inside the destination."""
        for host in self.hosts:
            self.as_root(host, "cd /run/home; ! mountpoint -q out || umount -l out; "
                         "rm -rf source blob")
            self.mount(host, "out", "-t tmpfs -o size=8m,mode=755 disk")
            if draw.random() < 0.8:
                if draw.random() < 0.4:
                    self.mount(host, "out/copy/d0", "-t tmpfs -o size=8m,mode=755 disk")
                grow(draw, self.at(host, "out/copy"))
                self.lab.give(self.at(host, "out"))
                set_modes(draw, self.at(host, "out/copy"))
        source = Source(draw, self.at(0, "source"))
        grow(draw, source.top)
        self.put(0, "blob", b"weights")
        (source.top / "outside").symlink_to("../blob")
        self.lab.give(source.top)
        set_modes(draw, source.top)
        return source

    def limit_disk(self, draw, host, slack):
        disk = os.statvfs(self.at(host, "out"))
        used = (disk.f_blocks - disk.f_bfree) * disk.f_frsize
        limit = draw.choice([f"size={used + 4096 * draw.randint(not used, 1 + 3 * slack)}",
                             f"nr_inodes={disk.f_files - disk.f_ffree + draw.randint(0, slack)}"])
        self.as_root(host, f"mount -o remount,{limit} /run/home/out")

    def disturb(self, draw, trouble, source):
        """Runs the copy. Returns its process, and the name of a host that crashed."""
        host = {"change": 0, "crash": draw.choice([1, 2])}.get(trouble, draw.choice(self.hosts))
        moment = draw.choice([("barrier", draw.randrange(40)), ("rename", draw.randrange(15)),
                              ("rename", draw.randrange(35)), ("syncfs", draw.randrange(8))])
        if trouble == "change":
            moment = draw.choice([("scandir", draw.randint(1, 2)), ("fstat", draw.randrange(15))])
        if trouble == "full":
            self.limit_disk(draw, host, draw.choice([5, 25]))
        elif trouble != "busy source":
            self.set_fault(host, *moment, trouble if trouble in ("kill", "fail") else "pause")
        copy = self.start("source", "out/copy")
        if trouble == "busy source":
            for _ in range(draw.randrange(40)):
                time.sleep(draw.random() / 30)
                source.change()
        if trouble in ("full", "busy source", "kill", "fail") or not self.is_paused(host, copy):
            return copy, None
        if trouble == "change" and source.maps:
            source.write_to_maps()
        elif trouble == "change":
            for _ in range(draw.randint(1, 6)):
                source.change()
        elif trouble == "crash":
            self.lab.crash(host)
        elif trouble == "signal":
            copy.send_signal(draw.choice([signal.SIGINT, signal.SIGKILL]))
            time.sleep(0.1)
        elif trouble == "fill":
            self.limit_disk(draw, host, 0)
        self.clear_faults()
        return copy, self.names[host] if trouble == "crash" else None

    def destinations(self):
        return {self.names[host]: contents(self.at(host, "out/copy")) for host in self.hosts}

    def run_seed(self, seed):
        draw, trouble = random.Random(seed), TROUBLES[seed % len(TROUBLES)]
        source = self.prepare(draw)
        old = self.destinations()
        with ExitStack() as stack:
            if trouble == "change" and draw.random() < 0.4:
                source.map_files(stack)
            source.record()
            copy, crashed = self.disturb(draw, trouble, source)
            errors = copy.communicate(timeout=120)[1]
        self.clear_faults()
        self.assertNothingIsLeft()
        now = self.destinations()
        self.assertIsNone(find_fault(copy.returncode, errors, source.states, old, now, crashed),
                          f"{trouble}, status {copy.returncode}: {errors}")
        self.assertEqual(stamps(source.top), source.stamps)
        if crashed:
            self.cp("source", "out/copy")
            self.assertIsNone(find_fault(0, "", source.states, old, self.destinations()))
        self.assertEqual(self.leftovers(), [], errors)
        return trouble, "unknown" if "some of each" in errors else "old" if now == old else "new"

    def run_seeds(self, share):
        self.build(TRIANGLE)
        endings = collections.Counter()
        for seed in range(FIRST + share, FIRST + COUNT, LABS):
            try:
                endings[self.run_seed(seed)] += 1
            except AssertionError as error:
                raise AssertionError(f"seed {seed}: {error}") from None
        if "COPY_RUNS" in os.environ:
            print(sorted(endings.items()), file=sys.stderr)


class RandomRepeats(CopyCase):
    """On the homes' own disk, so that the cache is used. One file is large enough to be patched,
    and to be resumed."""

    def edit(self, draw, top):
        """In ways that keep the size and the time, among others."""
        large, files = top / "large", files_in(top)
        for path in draw.sample(files, min(len(files), draw.randrange(3))):
            kind = draw.randrange(4)
            if kind == 0:
                path.chmod(draw.choice(FILE_MODES))
            elif kind == 1:
                os.utime(path, (0, draw.randrange(10**9)))
            else:
                overwrite(path, draw.randint(0, path.stat().st_size), draw.randbytes(1))
        if large.exists() and draw.random() < 0.5:
            overwrite(large, draw.randrange(large.stat().st_size), draw.randbytes(100))

    def destinations(self):
        return {self.names[host]: {path: it for path, it in contents(self.at(host, "out")).items()
                                   if STAGING not in path} for host in self.hosts}

    def interrupt(self, draw):
        """Runs the copy. Returns its process, and the name of a host that crashed."""
        trouble, host = draw.choice(["kill", "fail", "crash", "signal", None]), draw.choice([1, 2])
        moment = draw.choice([("pwrite", draw.randrange(200)), ("rename", draw.randrange(20))])
        if trouble:
            self.set_fault(host, *moment, trouble if trouble in ("kill", "fail") else "pause")
        copy = self.start("source", "out")
        if trouble not in ("crash", "signal") or not self.is_paused(host, copy):
            return copy, None
        if trouble == "crash":
            self.lab.crash(host)
        else:
            copy.send_signal(draw.choice([signal.SIGINT, signal.SIGKILL]))
            time.sleep(0.1)
        self.clear_faults()
        return copy, self.names[host] if trouble == "crash" else None

    def run_round(self, draw, source):
        source.change()
        for path in files_in(source.top):
            if path.stat().st_uid == 0:  # only a new one, since this sets its ctime
                self.lab.give(path)
        self.edit(draw, source.top)
        victim = self.at(draw.choice(self.hosts), "out")
        self.edit(draw, victim)
        if draw.random() < 0.3:
            (victim / "large").unlink(missing_ok=True)
        old, states = self.destinations(), [contents(source.top)]
        copy, crashed = self.interrupt(draw)
        errors = copy.communicate(timeout=120)[1]
        self.clear_faults()
        self.assertNothingIsLeft()
        self.assertIsNone(find_fault(copy.returncode, errors, states, old, self.destinations(),
                                     crashed), f"status {copy.returncode}: {errors}")
        if "some of each" in errors:
            self.cp("source", "out")
            self.assertIsNone(find_fault(0, "", states, old, self.destinations()))

    def test_a_row_of_copies(self):
        self.build(TRIANGLE)
        draw = random.Random(FIRST)
        source = Source(draw, self.at(0, "source"))
        grow(draw, source.top)
        self.put(0, "blob", b"")
        self.put(0, "source/large", draw.randbytes(17 * MIB))
        for number in range(COUNT // LABS):
            with self.subTest(seed=FIRST, round=number):
                self.run_round(draw, source)
        old = self.destinations()
        self.cp("source", "out")
        self.assertIsNone(find_fault(0, "", [contents(source.top)], old, self.destinations()))
        self.assertEqual(self.leftovers(), [])


for lab in range(LABS):
    setattr(RandomCopies, f"test_share_{lab}", lambda self, share=lab: self.run_seeds(share))

if __name__ == "__main__":
    unittest.main()
