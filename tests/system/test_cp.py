"""rondo cp copies to every host, and never damages what was there."""
import json
import os
import random
import signal
import unittest

from remote import LINE, RemoteCase
from side_by_side import load_tests  # noqa: F401

MIB = 1 << 20


def contents(top):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        about = path.stat()
        return about.st_mode if path.is_dir() else (about.st_mode, about.st_mtime_ns,
                                                    hash(path.read_bytes()))
    return {str(path.relative_to(top)): describe(path) for path in top.rglob("*")}


class Copying(RemoteCase):
    def put(self, host, name, data):
        path = self.lab.home(host) / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        self.lab.give(self.lab.home(host))
        return path

    def prepare_update(self, size):
        """Every host has an old out/model, and host 0 a new model."""
        self.new = random.Random(size).randbytes(size)
        self.put(0, "model", self.new)
        for host in range(self.lab.hosts):
            self.put(host, "out/model", b"old")

    def leftovers(self):
        return list(self.lab.folder.glob("home*/out/.rondo-partial-*"))

    def assertAllHave(self, data):
        for host in range(self.lab.hosts):
            self.assertTrue((self.lab.home(host) / "out/model").read_bytes() == data, host)

    def test_a_folder_is_copied_and_then_updated(self):
        self.build([*LINE, (2, 0)], lan=False)
        draw = random.Random(1)
        for name in ("empty", "-dash", "it's $a name\n", "é/\udcff",
                     *(f"a/{n}" for n in range(95))):
            self.put(0, f"model/{name}", draw.randbytes(draw.choice([0, 1, 5000])))
        self.put(0, "model/weights", draw.randbytes(65 * MIB + 1)).chmod(0o750)
        source = self.lab.home(0) / "model"
        (source / "hollow").mkdir()
        (source / "link").symlink_to("a")
        (source / "dangling").symlink_to("nowhere")
        result = json.loads(self.rondo("cp", *self.file, "--json", "model", "new/place/").stdout)
        self.assertEqual((result["machines"], result["files"]), (3, 100))
        for host in range(3):
            self.assertEqual(contents(self.lab.home(host) / "new/place/model"), contents(source))

        (source / "weights").unlink()
        self.put(0, "model/a/1", b"changed")
        self.rondo("cp", *self.file, "model/", "new/place/model")
        for host in range(3):
            copy = contents(self.lab.home(host) / "new/place/model")
            self.assertIsNotNone(copy.pop("weights"))
            self.assertEqual(copy, contents(source))

    def test_the_same_path_and_links_followed(self):
        self.build(LINE[:1], lan=False)
        blob = self.put(0, "blobs/1", b"weights")
        kept = self.put(0, "model/config", b"{}")
        (kept.parent / "weights").symlink_to("../blobs/1")
        inode = kept.stat().st_ino
        self.assertIn("is on 2 machines: 2 files, 9 B",
                      self.rondo("cp", *self.file, "-L", "model", "model").stdout)
        self.assertEqual(kept.stat().st_ino, inode)
        copy = contents(self.lab.home(1) / "model")
        self.assertEqual(copy["weights"], contents(blob.parent)["1"])

    def test_an_interrupted_copy_leaves_the_old_files(self):
        self.build(LINE[:1], lan=False, mbit=1)
        self.prepare_update(60 * MIB)

        def start():
            old = set(self.leftovers())
            copy = self.lab.type_in(["rondo", "cp", *self.file, "model", "out"])
            self.until(lambda: len(set(self.leftovers()) - old) == 2)
            return copy

        copy = start()
        self.lab.crash(1)
        self.assertIn("nothing was replaced", self.finish(copy, 1).stderr)
        self.assertEqual(len(self.leftovers()), 1)
        for number, status in ((signal.SIGINT, 130), (signal.SIGKILL, -signal.SIGKILL)):
            copy = start()
            copy.send_signal(number)
            self.finish(copy, status)
            self.assertNothingIsLeft()
            self.assertEqual(self.leftovers(), [])
        self.assertAllHave(b"old")

    def test_a_full_disk_or_a_folder_in_the_way_on_one_host_changes_none(self):
        self.build(LINE[:1], lan=False)
        self.prepare_update(2 * MIB)
        for limit, cause in (("size=1m", "the copy needs 2 MiB"), ("nr_inodes=3", "No space left")):
            self.as_root(1, f"cd /run/home; mount -t tmpfs -o {limit} small out; echo x >out/model")
            errors = self.rondo("cp", *self.file, "model", "out/model", status=1).stderr
            self.assertRegex(errors, rf"\[{self.names[1]}\] .*{cause}")
            self.assertEqual(self.as_root(1, "cd /run/home; ls -A out; cat out/*; umount out"),
                             "model\nx\n")
        (self.lab.home(1) / "out/other").mkdir()
        self.lab.give(self.lab.home(1))
        self.assertIn("is a folder",
                      self.rondo("cp", *self.file, "model", "out/other", status=1).stderr)
        self.assertEqual(os.listdir(self.lab.home(0) / "out"), ["model"])
        self.assertAllHave(b"old")

    def test_the_checksum_catches_a_cable_that_changes_a_byte(self):
        self.build(LINE[:1], lan=False)
        self.prepare_update(MIB)
        self.as_root(1, "nft 'table ip6 t {\nchain c {\ntype filter hook input priority 0\n"
                     "tcp dport != 22 meta length > 3000 @th,16000,16 set 0x1234\n}\n}'")
        self.assertIn("the checksum differs",
                      self.rondo("cp", *self.file, "model", "out/", status=1).stderr)
        self.assertAllHave(b"old")
        self.assertEqual(self.leftovers(), [])

    def test_what_cannot_be_copied_is_refused(self):
        self.build([])
        self.put(0, "folder/file", b"")
        os.mkfifo(self.lab.home(0) / "pipe")
        for words, cause in ((["absent", "copy"], "cannot read absent"),
                             (["pipe", "copy"], "not a file"),
                             (["folder", "folder/deeper/copy"], "into itself"),
                             (["folder", ""], "is empty"),
                             (["folder"], "usage")):
            self.assertIn(cause, self.rondo("cp", "-n", 1, *words, status=2).stderr)
        self.assertIn("will not be replaced",
                      self.rondo("cp", *self.file, "folder/file", "pipe", status=1).stderr)


if __name__ == "__main__":
    unittest.main()
