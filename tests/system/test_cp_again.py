"""A second copy sends only what differs, never skips what does, and resumes an interrupted one."""
import json
import mmap
import os
import random
import signal
import time
import unittest

from copying import BLOCK, MIB, PAIR, TRIANGLE, CopyCase, contents, overwrite, stamps
from side_by_side import load_tests  # noqa: F401

CACHE = ".cache/rondo/cp"


class AgainCase(CopyCase):
    def prepare(self, ends, **sizes):
        self.build(ends)
        for name, size in sizes.items():
            self.put(0, f"work/{name}", random.Random(name).randbytes(size))

    def again(self):
        sent = self.sent("work", "work")
        self.assertCopied("work")
        return sent

    def pause(self, host, function, count):
        self.set_fault(host, function, count, "pause")
        copy = self.start("--json", "work", "work")
        self.assertTrue(self.is_paused(host, copy))
        return copy

    def inode(self, host, name):
        return self.at(host, f"work/{name}").stat().st_ino


class Differences(AgainCase):
    def test_a_small_change_puts_little_on_the_cables(self):
        self.prepare(PAIR, weights=4 * MIB)
        folder = self.at(0, "work/many")
        folder.mkdir()
        for number in range(3000):  # whose listing alone is 600 KiB
            (folder / f"{number:0120}").write_bytes(b"x")
        self.lab.give(folder)
        first = json.loads(self.cp("--json", "work", "work").stdout)
        self.assertEqual(first["sent_bytes"], first["bytes"])
        self.assertEqual(json.loads(self.cp("--json", "work", "work").stdout)["checksum"],
                         first["checksum"])
        (folder / "1").write_bytes(b"new")
        overwrite(self.at(0, "work/weights"), MIB, b"edit")
        before = self.lab.bytes_sent()[0]
        self.assertEqual(self.again(), BLOCK + 3)
        self.assertLess(self.lab.bytes_sent()[0] - before, BLOCK + (150 << 10))

    def test_each_machine_gets_what_it_lacks_and_keeps_the_rest(self):
        self.prepare(TRIANGLE, a=3 * BLOCK, b=100, c=1000, grows=BLOCK + 1, shrinks=3 * BLOCK)
        self.at(0, "work/link").symlink_to("a")
        self.again()
        overwrite(self.at(1, "work/a"), BLOCK, b"one")
        self.at(2, "work/b").unlink()
        overwrite(self.at(0, "work/c"), 0, b"source")
        os.truncate(self.at(0, "work/grows"), BLOCK + 10)
        os.truncate(self.at(0, "work/shrinks"), 2 * BLOCK)
        kept = [self.at(host, f"work/{name}") for host, name in ((2, "a"), (1, "b"), (1, "link"))]
        before = list(map(stamps, kept))
        self.assertEqual(self.again(), BLOCK + 100 + 1000 + 10)
        self.assertEqual(list(map(stamps, kept)), before)

    def test_modes_and_times_are_set_without_rewriting_and_can_be_undone(self):
        self.prepare(PAIR, a=100, b=100, linked=100, z=100)
        self.again()
        self.shell(0, "cd work; chmod 700 a linked; touch -d 2001-01-01 b; echo new >z")
        self.shell(1, "ln work/linked other-name")
        old, other = contents(self.at(1, "work")), contents(self.at(1, "other-name"))
        inodes = [self.inode(1, name) for name in "ab"]
        self.set_fault(1, "link", 1, "fail")
        self.cp("work", "work", status=1)
        self.assertEqual(contents(self.at(1, "work")), old)
        self.clear_faults()
        self.assertEqual(self.again(), 4)
        self.assertEqual([self.inode(1, name) for name in "ab"], inodes)
        self.assertEqual(contents(self.at(1, "other-name")), other)

    def test_a_write_through_a_memory_map_is_seen(self):
        """After the first write to a page, and on tmpfs after a read of it, none sets a ctime."""
        self.build(PAIR)
        for host in self.hosts:
            self.mount(host, "work/memory", "-t tmpfs -o mode=755 memory")
        for name in ("source", "copy", "memory/source", "memory/copy"):
            self.put(0, f"work/{name}", b"old")
        self.again()

        def mapped(host, name):
            with self.at(host, f"work/{name}").open("r+b") as file:
                return mmap.mmap(file.fileno(), 0)

        with mapped(0, "source") as source, mapped(1, "copy") as copy:
            source[0], copy[0] = source[0], copy[0]
            self.again()
            source[0], copy[0] = 1, 2
        for host, name in ((0, "memory/source"), (1, "memory/copy")):
            with mapped(host, name) as memory:
                memory[0] += 1
        self.assertEqual(self.again(), 12)

    def test_a_change_just_after_a_file_was_put_in_place_is_seen(self):
        self.prepare(PAIR, a=100, b=100)
        self.again()
        self.shell(0, "cd work; echo new >a; echo new >b")
        copy = self.pause(1, "link", 2)
        overwrite(self.at(1, "work/a"), 0, b"N")
        self.clear_faults()
        self.finish(copy)
        self.assertEqual(self.again(), 4)

    def test_a_file_that_changes_after_it_was_compared_fails_the_copy(self):
        self.prepare(PAIR, a=100, b=100)
        self.again()
        self.shell(0, "echo new >work/b")
        copy = self.pause(1, "pwrite", 0)
        overwrite(self.at(1, "work/a"), 0, b"late")
        time.sleep(1)
        self.clear_faults()
        self.assertIn("work/a changed on this machine during", self.finish(copy, 1).stderr)

    def test_the_cache_saves_reading_and_nothing_else(self):
        self.prepare(PAIR, weights=8 * MIB)
        self.cp("work", "work")
        if self.shell(0, "stat -f -c %T .").strip() in ("ext2/ext3", "xfs", "btrfs"):
            self.shell(0, "echo new >work/notes")
            copy = self.pause(1, "rename", 0)
            self.assertLess(max(map(self.bytes_read, self.hosts)), MIB)
            self.clear_faults()
            self.finish(copy)
        for host in self.hosts:
            for record in self.at(host, CACHE).glob("*"):
                overwrite(record, record.stat().st_size // 2, b"damage")
        for number in range(300):
            (self.at(1, CACHE) / f"old-{number}").touch()
        self.assertEqual(self.again(), 0)
        self.assertEqual(len(os.listdir(self.at(1, CACHE))), 256)
        for host in self.hosts:
            self.shell(host, "rm -rf .cache; touch .cache")
        overwrite(self.at(1, "work/weights"), 0, b"edit")
        self.assertEqual(self.again(), BLOCK)


class Patches(AgainCase):
    def prepare_change(self):
        self.prepare(PAIR, weights=16 * MIB + 5)
        self.again()
        self.old = contents(self.at(1, "work"))
        with self.at(0, "work/weights").open("r+b") as file:
            for offset in (0, 5 * MIB, 16 * MIB + 5):
                file.seek(offset)
                file.write(b"changed")

    def test_a_large_file_is_patched_unless_a_program_has_it_open(self):
        self.prepare_change()
        inode = self.inode(1, "weights")
        self.assertEqual(self.again(), 2 * BLOCK + 12)
        self.assertEqual(self.inode(1, "weights"), inode)
        overwrite(self.at(0, "work/weights"), 0, b"another")
        copy = self.pause(1, "rename", 0)
        with self.at(1, "work/weights").open("rb") as reader:
            self.clear_faults()
            self.assertIn("a program opened", self.finish(copy, 1).stderr)
            self.assertEqual(self.again(), BLOCK)
            self.assertEqual(reader.read(7), b"changed")

    def test_a_patch_is_taken_back(self):
        self.prepare_change()
        # Calls from the first rename: in the middle of the blocks, and after the last.
        for count, action, status in ((6, "fail", 1), (6, "kill", 137), (11, "kill", 137)):
            self.set_fault(1, "rename", count, action)
            self.assertIn("nothing was replaced", self.cp("work", "work", status=status).stderr)
            self.assertEqual(contents(self.at(1, "work")), self.old)

    def test_the_next_copy_mends_a_patch_that_a_crash_cut_short(self):
        self.prepare_change()
        self.put(0, "empty/file", b"").unlink()
        for edit in (b"", b"the user's own"):
            self.assertIn("some of each", self.lose(1, self.pause(1, "rename", 6)))
            self.assertEqual(self.at(1, "work/weights").read_bytes()[:7], b"changed")
            overwrite(self.at(1, "work/weights"), 0, edit)
            edited = {**self.old, "weights": contents(self.at(1, "work/weights"))["."]}
            self.cp("empty/.", f"{self.names[1]}:work")
            self.assertEqual(contents(self.at(1, "work")), edited if edit else self.old)

    def test_a_patch_that_was_cut_short_is_never_fetched(self):
        self.prepare_change()
        self.lose(1, self.pause(1, "rename", 6))
        self.cp(f"{self.names[1]}:work", "back")
        self.assertEqual(contents(self.at(0, "back")), self.old)


class Crashes(AgainCase):
    def check(self, crashed, later, last):
        """The last copy must not undo the crashed one over the files of the later one."""
        self.build(PAIR)
        self.put(0, "other/file", b"")
        for text in (b"old", b"newer"):
            for name in ("a", "b", "y", "z", text.decode()):
                self.put(0, f"work/data/{name}", text)
            if text == b"old":
                self.cp("work", "work")
        self.set_fault(1, "link", 5, "pause")
        copy = self.start(crashed, crashed)
        self.assertTrue(self.is_paused(1, copy))
        self.assertIn("some of each", self.lose(1, copy))
        self.cp(later, later)
        self.cp("other", last)
        self.assertCopied("work/data")

    def test_a_copy_below_a_crashed_one(self):
        self.check("work", "work/data", "work")

    def test_a_copy_above_a_crashed_one(self):
        self.check("work/data", "work", "work/data")

    def test_an_equal_file_stays_with_the_program_that_is_writing_it(self):
        self.build(PAIR)
        source, own = (self.put(host, "work/log", b"so far") for host in self.hosts)
        with own.open("ab") as log:
            self.assertEqual(self.sent("work", "work"), 0)
            log.write(b", and more")
        self.assertEqual(own.read_bytes(), source.read_bytes() + b", and more")


class Resuming(AgainCase):
    def interrupt(self, how, blocks):
        """Once host 1 has written about that many."""
        copy = self.pause(1, "pwrite", blocks)
        if how == "crash":
            self.lab.crash(1)
        else:
            copy.send_signal(how)
            time.sleep(0.3)
        self.clear_faults()
        errors = copy.communicate(timeout=120)[1]
        self.assertNothingIsLeft()
        return copy.returncode, errors

    def test_one_file_over_three_interruptions(self):
        self.build(PAIR, mbit=100)
        self.put(0, "work/weights", random.Random(0).randbytes(24 * MIB))
        self.put(1, "work/weights", b"old")
        status, errors = self.interrupt("crash", 100)
        self.assertEqual(status, 1)
        self.assertRegex(errors, r"nothing was replaced(.*\n)+.* has .*/.rondo-partial-")
        staged, = self.leftovers()[0].glob("new-*")
        self.assertEqual(staged.stat().st_size, 100 * BLOCK)
        status, errors = self.interrupt(signal.SIGINT, 50)
        self.assertEqual(status, 130)
        self.assertRegex(errors, rf"resumes from(.*\n)+  {self.names[1]} has /run/home/work/.rondo")
        self.interrupt(signal.SIGKILL, 50)
        self.assertEqual(self.at(1, "work/weights").read_bytes(), b"old")
        leftover, = self.leftovers()
        staged, = leftover.glob("new-*")
        had = staged.stat().st_size
        self.assertGreaterEqual(had, 200 * BLOCK)
        overwrite(staged, BLOCK, b"damage")
        overwrite(self.at(0, "work/weights"), 0, b"edit")
        self.assertEqual(self.again(), 24 * MIB - had + 2 * BLOCK)

    def test_a_folder_whose_source_has_changed_since(self):
        self.prepare(PAIR, a=3 * MIB, gone=2 * MIB, z=3 * MIB)
        self.interrupt("crash", 100)
        self.at(0, "work/gone").unlink()
        self.put(0, "work/0", b"new")
        self.assertLess(self.again(), 2 * MIB)
        self.assertEqual(self.leftovers(), [])

    def test_a_copy_to_another_place_removes_a_leftover_only_after_a_week(self):
        self.prepare(PAIR, a=6 * MIB)
        self.interrupt("crash", 80)
        leftover, = self.leftovers()
        self.put(0, "other", b"")
        for days, remains in ((6, [leftover]), (8, [])):
            os.utime(leftover, 2 * (time.time() - days * 24 * 3600,))
            self.cp("other", "other")
            self.assertEqual(self.leftovers(), remains)


if __name__ == "__main__":
    unittest.main()
