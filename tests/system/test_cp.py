"""rondo cp copies to every host, and never damages what was there."""
import json
import mmap
import os
import random
import time
import unittest

from copying import MIB, PAIR, TRIANGLE, CopyCase, contents, stamps
from side_by_side import load_tests  # noqa: F401


class Copying(CopyCase):
    def prepare_update(self, size):
        """Every host has an old out/model, and host 0 a new model."""
        self.new = random.Random(size).randbytes(size)
        self.put(0, "model", self.new)
        for host in range(self.lab.hosts):
            self.put(host, "out/model", b"old")

    def assertAllHave(self, data):
        for host in range(self.lab.hosts):
            self.assertTrue((self.lab.home(host) / "out/model").read_bytes() == data, host)

    def test_a_folder_is_copied_and_then_updated(self):
        self.build(TRIANGLE)
        draw = random.Random(1)
        for name in ("empty", "-dash", "it's $a name\n", "é/\udcff",
                     *(f"a/{n}" for n in range(95))):
            self.put(0, f"model/{name}", draw.randbytes(draw.choice([0, 1, 5000])))
        self.put(0, "model/weights", draw.randbytes(65 * MIB + 1)).chmod(0o750)
        source = self.lab.home(0) / "model"
        (source / "hollow").mkdir()
        (source / "link").symlink_to("a")
        (source / "dangling").symlink_to("nowhere")
        done = self.cp("--json", "model", "new/place/")
        self.assertIn("model/dangling leads nowhere here", done.stderr)
        result = json.loads(done.stdout)
        self.assertEqual((result["machines"], result["files"]), (3, 100))
        for host in range(3):
            self.assertEqual(contents(self.lab.home(host) / "new/place/model"), contents(source))

        (source / "weights").unlink()
        self.put(0, "model/a/1", b"changed")
        self.cp("model/", "new/place/model")
        for host in range(3):
            copy = contents(self.lab.home(host) / "new/place/model")
            self.assertIsNotNone(copy.pop("weights"))
            self.assertEqual(copy, contents(source))

    def test_the_same_path_and_links_followed(self):
        self.build(PAIR)
        blob = self.put(0, "blobs/1", b"weights")
        kept = self.put(0, "model/config", b"{}")
        (kept.parent / "weights").symlink_to("../blobs/1")
        inode = kept.stat().st_ino
        self.assertIn("is on 2 machines: 2 files, 9 B",
                      self.cp("-L", "model", "model").stdout)
        self.assertEqual(kept.stat().st_ino, inode)
        copy = contents(self.lab.home(1) / "model")
        self.assertEqual(copy["weights"], contents(blob)["."])

    def test_entries_that_the_source_lacks_are_kept_and_named(self):
        self.build(TRIANGLE)
        # As whole paths, these sort otherwise than folder by folder.
        for name in ("a/b", "a/é", "a b", "a-b/c", "a.py", "a0", "é", "refs/main", "gone.py"):
            self.put(0, f"work/{name}", b"")
        for _ in range(2):
            done = self.cp("--json", "work", "work")
            self.assertEqual((done.stderr, json.loads(done.stdout)["extras"]), ("", []))
        self.shell(0, "rm work/gone.py work/refs/main")
        for name in ("a/it's\n\033[2J", "a/\udcff", "runs/1", "runs/2", "a/.rondo-partial-1"):
            self.put(2, f"work/{name}", b"")
        before = contents(self.at(2, "work"))
        done = self.cp("--json", "work", "work")
        self.assertEqual(contents(self.at(2, "work")), before)
        top = "/run/home/work"
        gone, ref, runs = f"{top}/gone.py", f"{top}/refs/main", f"{top}/runs"
        self.assertCountEqual(json.loads(done.stdout)["extras"], [
            {"machine": self.names[1], "count": 2, "paths": [gone, ref]},
            {"machine": self.names[2], "count": 5,
             "paths": [gone, runs, f"{top}/a/it's\n\033[2J", None, ref]}])
        for number in range(150):
            self.put(1, f"work/refs/{number}", b"")
        self.assertIn(f"  {self.names[1]} has 2: '{gone}' '{ref}'\n", done.stderr)
        errors = self.cp("work", "work").stderr
        self.assertIn(f"  {self.names[1]} has 152, such as '{gone}' ", errors)
        self.assertIn(f"  {self.names[2]} has 5, such as '{gone}' '{runs}' "
                      f"'{top}/a/it'\\''s??[2J'\n", errors)
        self.assertEqual(errors.count("or copy to a new folder"), 1)

    def test_a_destination_that_is_the_source_means_the_same_place(self):
        self.build(PAIR)
        file = " ".join(map(str, self.file))
        for words in (". .", "./ ./", "../project .", ". ../project/"):
            self.put(0, "project/script", words.encode())
            self.shell(0, f"cd project; rondo cp {file} {words}")
            self.assertEqual(os.listdir(self.at(0, "project")), ["script"])
            self.assertEqual(contents(self.at(1, "project")), contents(self.at(0, "project")))
        self.assertIn(". is your home", self.cp(".", ".", status=2).stderr)

    def test_a_file_and_a_folder_never_replace_each_other(self):
        self.build(PAIR)
        for host, name in ((0, "one/a/b"), (1, "one/a"), (0, "two/a"), (1, "two/a/b")):
            self.put(host, name, b"")
        for top, there, here in (("one", "file", "folder"), ("two", "folder", "file")):
            before = contents(self.at(1, top))
            self.assertIn(f"[{self.names[1]}] rondo cp: /run/home/{top}/a is a {there} on this "
                          f"machine, but a {here} in the source. Remove or rename it",
                          self.cp(top, top, status=1).stderr)
            self.assertEqual(contents(self.at(1, top)), before)

    def test_a_full_disk_or_a_folder_in_the_way_on_one_host_changes_none(self):
        self.build(PAIR)
        self.prepare_update(2 * MIB)
        for limit, cause in (("size=1m", "the copy needs 2 MiB"), ("nr_inodes=3", "No space left")):
            self.as_root(1, f"cd /run/home; mount -t tmpfs -o {limit} small out; echo x >out/model")
            errors = self.cp("model", "out/model", status=1).stderr
            self.assertRegex(errors, rf"\[{self.names[1]}\] .*{cause}")
            self.assertEqual(self.as_root(1, "cd /run/home; ls -A out; cat out/*; umount out"),
                             "model\nx\n")
        (self.lab.home(1) / "out/other").mkdir()
        self.lab.give(self.lab.home(1))
        self.assertIn("is a folder",
                      self.cp("model", "out/other", status=1).stderr)
        self.assertEqual(os.listdir(self.lab.home(0) / "out"), ["model"])
        self.assertAllHave(b"old")

    def test_the_checksum_catches_a_cable_that_changes_a_byte(self):
        self.build(PAIR)
        self.prepare_update(MIB)
        self.as_root(1, "nft 'table ip6 t {\nchain c {\ntype filter hook input priority 0\n"
                     "tcp dport != 22 meta length > 3000 @th,16000,16 set 0x1234\n}\n}'")
        self.assertIn("the checksum differs",
                      self.cp("model", "out/", status=1).stderr)
        self.assertAllHave(b"old")
        self.assertEqual(self.leftovers(), [])

    def test_what_cannot_be_copied_is_refused(self):
        self.build([])
        self.put(0, "folder/file", b"")
        self.put(0, "secret/file", b"").chmod(0)
        os.mkfifo(self.lab.home(0) / "pipe")
        for words, cause in ((["absent", "copy"], "cannot read absent"),
                             (["secret", "copy"], "cannot read secret/file: Permission denied"),
                             (["all:a", "all:b"], "must go to one"),
                             (["far:", "."], "has no name"),
                             (["folder", "bob@far:"], "give its user in ~/.ssh/config"),
                             (["pipe", "copy"], "not a file"),
                             (["folder", "folder/deeper/copy"], "into itself"),
                             (["folder", ""], "is empty"),
                             (["folder"], "usage")):
            self.assertIn(cause, self.rondo("cp", "-n", 1, *words, status=2).stderr)
        self.assertIn("will not be replaced",
                      self.cp("folder/file", "pipe", status=1).stderr)


class Links(CopyCase):
    def test_a_snapshot_of_hugging_faces_cache_arrives_usable(self):
        self.build(PAIR)
        self.put(0, "hub/store/7e01", b"weights")
        self.shell(0, "mkdir -p hub/tiny/blobs hub/tiny/snapshots/v1; cd hub/tiny; "
                   "ln -s ../../store/7e01 blobs; ln -s ../../blobs/7e01 snapshots/v1/weights")
        before = stamps(self.at(0, "hub"))
        self.cp("hub/tiny/snapshots/v1", "snapshot")
        self.cp("hub/tiny", "hub/tiny")
        for path in ("snapshot/weights", "hub/tiny/snapshots/v1/weights"):
            self.assertEqual(self.at(1, path).read_bytes(), b"weights")
        self.assertTrue(self.at(1, "hub/tiny/snapshots/v1/weights").is_symlink())
        self.assertEqual(stamps(self.at(0, "hub")), before)

    def test_links_that_stay_links(self):
        self.build(PAIR)
        self.put(0, "venv/lib/module", b"")
        links = {"bin/python": "/bin/sh", "bin/python3": "python", "lib64": "lib", "lib/up": "..",
                 "loop": "loop", "gone": "../gone", "data": "../data"}
        moved = {"bin/absolute": ("/run/home/venv/bin/python", "../bin/python"),
                 "around": ("../venv/lib/module", "lib/module"), "top": ("/run/home/venv/", ".")}
        self.shell(0, "mkdir data venv/bin")
        self.shell(1, "mkdir data")
        for name, target in {**links, **{name: pair[0] for name, pair in moved.items()}}.items():
            self.at(0, f"venv/{name}").symlink_to(target)
        self.cp("venv", "copy")
        self.assertEqual({name: it for name, it in contents(self.at(1, "copy")).items()
                          if isinstance(it, str)},
                         {**links, **{name: pair[1] for name, pair in moved.items()}})
        self.shell(0, "ln -s . data/self")
        self.assertIn("data/self leads to a folder that contains it",
                      self.cp("-L", "data", "copy", status=2).stderr)

    def test_links_to_what_was_not_copied_are_named(self):
        self.build(PAIR)
        self.put(0, "data/set", b"rows")
        self.shell(0, "mkdir work; ln -s ../data/set work/file; ln -s file work/inside")
        self.shell(1, "mkdir data")
        self.assertEqual(self.cp("work", "work").stderr, "")
        self.shell(0, "ln -s ../data work/data; ln -s /bin/sh work/shell")
        self.assertIn("the link work/data leads out of the copy, to ../data, which was not copied; "
                      "likewise 1 more\n", self.cp("work", "work").stderr)
        self.assertEqual(self.cp("-L", "work", "new").stderr, "")
        self.assertEqual(self.at(1, "new/data/set").read_bytes(), b"rows")

    def test_a_link_that_would_lead_nowhere_is_refused(self):
        self.build(PAIR)
        self.put(0, "data/set", b"rows")
        self.shell(0, "mkdir absolute folder through; ln -s /run/home/data/set absolute/link; "
                   "ln -s ../data folder/link; ln -s ../both through/out; "
                   "ln -s out/file through/link; mkdir both; touch both/file")
        self.shell(1, "mkdir both")
        for source in ("absolute", "folder", "through"):
            self.assertRegex(self.cp(source, "copy", status=1).stderr,
                             rf"\[{self.names[1]}\] .*copy/link would not lead to .* -L")
            self.assertEqual([contents(self.at(host, "copy")) for host in self.hosts], [{}, {}])
        self.shell(1, "mkdir copy; ln -s ../data copy/link")
        self.cp("-L", "folder", "copy")
        self.assertEqual(self.at(1, "copy/link/set").read_bytes(), b"rows")
        self.assertFalse(self.at(1, "copy/link").is_symlink())

    def test_cp_and_launch_agree_on_a_linked_working_folder(self):
        self.build(PAIR)
        self.put(0, "disk/project/script", b"echo new")
        self.put(1, "project/script", b"echo old")
        file = " ".join(map(str, self.file))
        self.assertEqual(self.shell(0, "ln -s disk/project .; cd project; "
                                    f"rondo cp {file} script script >/dev/null; "
                                    f"rondo launch {file} --no-label sh script"), "new\nnew\n")


class Places(CopyCase):
    def share(self, host, name, other_host, other_name):
        self.as_root(host, f"mkdir /run/home/{name}; "
                     f"mount --bind {self.lab.home(other_host) / other_name} /run/home/{name}")

    def test_a_shared_source_is_never_touched(self):
        self.build(TRIANGLE)
        self.put(0, "all/blob", b"weights")
        self.put(0, "all/run/run/log", b"step 1")
        self.shell(0, "ln -s ../blob all/run/link")
        self.share(1, "all", 0, "all")
        self.share(1, "alias", 0, "all/run")
        before = stamps(self.at(0, "all"))
        for words in (["all/run"], ["-L", "all/run"], ["all/blob"]):
            self.cp(*words, words[-1])
        self.assertEqual(self.at(2, "all/run/link").read_bytes(), b"weights")
        self.cp("all/run/run", "alias/run")
        self.assertIn("shares the source's link", self.cp("all/run", "alias", status=1).stderr)
        for destination in ("alias/inside", "alias/run", "all"):
            self.assertIn("would change the source",
                          self.cp("all/run", destination, status=1).stderr)
        self.assertEqual(stamps(self.at(0, "all")), before)

    def test_machines_that_share_the_destination_write_it_once(self):
        self.build(TRIANGLE)
        self.put(0, "source/file", bytes(3 * MIB))
        self.put(1, "out/file", b"old")
        self.share(2, "out", 1, "out")
        self.set_fault(0, "rename", 0, "pause")
        copy = self.start("source", "out")
        self.assertTrue(self.is_paused(0, copy))
        self.assertEqual(len(list(self.at(1, "out").glob(".rondo-partial-*"))), 1)
        self.clear_faults()
        self.finish(copy)
        for host in self.hosts:
            self.assertEqual(contents(self.at(host, "out")), contents(self.at(0, "source")))

    def test_file_systems_and_modes(self):
        self.build(PAIR)
        for name in ("file", "disk/file", "disk/deeper/file", "closed/file"):
            self.put(0, f"source/{name}", name.encode())
        self.shell(0, "cd source; chmod 1777 disk; chmod 2750 disk/deeper; chmod 6755 file; "
                   "chmod 555 closed .")
        for name in ("out", "out/disk"):
            self.mount(1, name, "-t tmpfs -o mode=755 disk")
        for _ in range(2):
            self.cp("source", "out")
            for host in self.hosts:
                self.assertEqual(contents(self.at(host, "out")), contents(self.at(0, "source")))
        os.chown(self.at(0, "source/file"), 0, 0)
        self.at(0, "source/file").chmod(0o6755)
        home = self.at(1).stat().st_mode
        self.cp("source/.", "/run/home")
        self.assertEqual(self.at(1).stat().st_mode, home)
        self.assertEqual(self.at(1, "file").stat().st_mode & 0o7777, 0o755)

    def test_a_folder_that_may_not_be_made_is_named(self):
        self.build(PAIR)
        self.put(0, "file", b"")
        self.at(1, "roots").mkdir()
        self.put(1, "plain", b"")
        self.mount(1, "frozen", "-t tmpfs disk")
        self.as_root(1, "mount -o remount,ro /run/home/frozen")
        for folder, cause in (("roots", "the folder /run/home/roots/a: Permission denied"),
                              ("frozen", "the folder /run/home/frozen/a: Read-only file system"),
                              ("plain", "/run/home/plain is not a folder")):
            self.assertIn(cause, self.cp("file", f"{folder}/a/b/", status=1).stderr)
            self.assertFalse(self.at(0, folder).exists())


class Faults(CopyCase):
    def prepare(self):
        self.build(PAIR)
        for name in "abcd":
            self.put(0, f"source/{name}", b"new")
            for host in self.hosts:
                self.put(host, f"out/{name}", b"old")
        self.old = self.destinations()

    def destinations(self):
        return [contents(self.at(host, "out")) for host in self.hosts]

    def test_a_source_that_changes_after_a_file_was_read(self):
        self.prepare()
        with self.at(0, "source/a").open("r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
            memory[0] = 1  # from now on, writes to this page set no ctime
            for change in (lambda: memory.write(b"x"), self.at(0, "source/0").touch):
                self.set_fault(0, "fstat", 2, "pause")
                copy = self.start("source", "out")
                self.assertTrue(self.is_paused(0, copy))
                change()
                self.clear_faults()
                self.assertIn("changed while it was being copied", self.finish(copy, 1).stderr)
                self.assertEqual(self.destinations(), self.old)
            self.cp("source", "out")

    def test_a_file_in_memory_that_is_mapped_after_it_was_read(self):
        """On tmpfs, a write to a page that the program has read sets no ctime."""
        self.prepare()
        self.mount(0, "source", "-t tmpfs memory")
        path = self.put(0, "source/a", b"new")
        self.put(0, "source/b", b"new")
        for stays_open in (False, True):
            self.set_fault(0, "fstat", 1, "pause")
            copy = self.start("source", "out")
            self.assertTrue(self.is_paused(0, copy))
            with path.open("r+b") as file:
                memory = mmap.mmap(file.fileno(), 0)
            memory[0] += 1
            if not stays_open:
                memory.close()
            self.clear_faults()
            self.assertIn("source/a changed", self.finish(copy, 1).stderr)
            memory.close()

    def test_a_source_that_nobody_writes_to_is_read_once(self):
        self.prepare()
        self.put(0, "source/a", bytes(16 * MIB))
        self.set_fault(0, "rename", 0, "pause")
        copy = self.start("source", "out")
        self.assertTrue(self.is_paused(0, copy))
        self.assertEqual(self.bytes_read(0) // (16 * MIB), 1)
        self.clear_faults()
        self.finish(copy)

    def test_a_rank_that_fails_or_dies_half_way_through_installing(self):
        self.prepare()
        for host, action, status in ((1, "fail", 1), (1, "kill", 137), (0, "kill", 137)):
            self.set_fault(host, "link", 3, action)
            self.assertIn("nothing was replaced", self.cp("source", "out", status=status).stderr)
            self.assertEqual(self.destinations(), self.old)
            self.clear_faults()

    def pause_half_way(self):
        self.prepare()
        self.set_fault(1, "link", 4, "pause")
        copy = self.start("source", "out")
        self.assertTrue(self.is_paused(1, copy))
        return copy

    def test_a_crashed_machine_that_is_reached_again_gets_its_old_files_back(self):
        copy = self.pause_half_way()
        self.lab.crash(1)
        self.clear_faults()
        self.assertIn("nothing was replaced", self.finish(copy, 1).stderr)
        self.assertEqual(self.destinations(), self.old)

    def test_a_lost_machine_is_named_and_mended_by_the_next_copy(self):
        self.assertRegex(self.lose(1, self.pause_half_way()),
                         f"With the old files: {self.names[0]}\n.*some of each: {self.names[1]}\n")
        self.assertEqual(self.at(1, "out/b").read_bytes(), b"new")
        self.old[1]["a"] = contents(self.put(1, "out/a", b"edited since"))["."]
        self.put(0, "other/e", b"")
        self.cp("other", "out")
        added = contents(self.at(0, "other"))
        self.assertEqual(self.destinations(), [{**old, **added} for old in self.old])

    def test_a_second_copy_to_the_same_place_is_refused(self):
        self.prepare()
        self.set_fault(1, "link", 4, "pause")
        copy = self.start("source", "out")
        self.assertTrue(self.is_paused(1, copy))
        self.at(1, "fault").unlink()
        self.assertIn("another copy to /run/home/out is running",
                      self.cp("source", "out", status=1).stderr)
        self.clear_faults()
        self.finish(copy)
        self.assertEqual(self.destinations(), 2 * [contents(self.at(0, "source"))])

    def test_the_ranks_finish_without_a_killed_command(self):
        self.prepare()
        self.set_fault(1, "link", 4, "pause")
        copy = self.start("source", "out")
        self.assertTrue(self.is_paused(1, copy))
        copy.kill()
        time.sleep(3)  # longer than other programs get to end
        self.clear_faults()
        self.assertNothingIsLeft()
        self.assertEqual(self.destinations(), 2 * [contents(self.at(0, "source"))])


if __name__ == "__main__":
    unittest.main()
