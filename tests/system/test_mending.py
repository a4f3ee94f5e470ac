"""A machine that lacks this build is named at once, with a command that mends it."""
import re
import shutil
import subprocess
import time
import unittest

import manual
from mending import MendingCase, make_another_build, pasted_command
from remote import LINE, RING
from side_by_side import load_tests  # noqa: F401
from support import BUILD, SANITIZED

FOLDER = "it's $(my) rondo"
PREFIX = f"/run/home/{FOLDER}"
RONDO = f"{PREFIX}/bin/rondo"


def contents(folder):
    return {str(path.relative_to(folder)):
            (path.lstat().st_mode, path.readlink() if path.is_symlink() else path.read_bytes())
            for path in folder.rglob("*") if not path.is_dir()}


@unittest.skipIf(SANITIZED, "a sanitized library needs sanitized programs")
class MakeInstall(MendingCase):
    def install(self, *hosts):
        for host in hosts:
            subprocess.run(["cmake", "--install", BUILD, "--prefix", self.prefix(host)], check=True,
                           stdout=subprocess.DEVNULL)
            self.lab.give(self.prefix(host))

    def prefix(self, host):
        return self.lab.home(host) / FOLDER

    def refusal(self, *words, **settings):
        return self.type(RONDO, *words, status=1, **settings).stderr

    def test_bare_machines_behind_each_other(self):
        self.build([*LINE, (1, 2)], lan=False)
        self.install(0)
        self.hide_library(2, "libisal.so.2")
        errors = self.refusal("launch", "-n", 6, "--per-host", 2, "true")
        self.assertIn(f"{self.names[1]} has no rondo", errors)
        output = self.mend(errors).stdout
        self.assertEqual(re.findall(r"(\S+) now has this build", output), self.names[1:])
        self.assertEqual(contents(self.prefix(1)), contents(self.prefix(0)))
        self.assertEqual(set(contents(self.prefix(2))) - set(contents(self.prefix(0))),
                         {"lib/rondo-libraries/libisal.so.2"})

        (self.lab.home(0) / "sum.c").write_text(*manual.programs("docs/guides/c.md", "c"))
        self.type("cc", "sum.c", "-o", "sum", f"-I{PREFIX}/include", f"-L{PREFIX}/lib", "-lrondo",
                  f"-Wl,-rpath,{PREFIX}/lib")
        self.type(RONDO, "cp", "-n", 3, "sum", "sum")
        self.assertIn("rank 2: 3", self.type(RONDO, "launch", "-n", 3, "./sum").stdout)
        self.assertNotIn("now has", self.mend(errors).stdout)

    def test_another_build_and_an_older_version(self):
        self.build(RING, lan=False)
        self.install(0, 1, 2, 3)
        make_another_build(self.prefix(2))
        stale = self.prefix(2) / "lib/librondo-pmpi-gone.so"
        others = self.prefix(2) / "lib/rondo-notes.txt"
        stale.touch()
        others.touch()
        for words in (["launch", "-n", 4, "true"], ["discover", "-n", 4, "--ssh"],
                      ["cp", *self.file, "cluster.json", "copy"]):
            began = time.monotonic()
            errors = self.refusal(*words)
            self.assertLess(time.monotonic() - began, 20)  # discovery would wait for a minute
            self.assertRegex(errors, f"{self.names[2]} has another build .* build 0{{16}}")
        (self.prefix(3) / "bin/rondo").write_text("#!/bin/sh\necho rondo agent, version 2; cat\n")
        self.assertIn(f"{self.names[3]} has an older version", self.refusal(*words))
        self.mend(errors)
        others.unlink()
        for host in (2, 3):
            self.assertEqual(contents(self.prefix(host)), contents(self.prefix(0)))
        self.type(RONDO, "launch", "-n", 4, "rondo", "bench", "barrier", "--iterations", 1)

    def test_the_command_keeps_the_users_ssh_and_hosts(self):
        self.build([], hosts=2)
        self.install(0)
        key = self.lab.home(0) / ".ssh/id_ed25519"
        key.rename(key.with_name("my key"))
        words = "launch", "-n", 2, "--hosts", self.lab.lan_address(1), "echo", "hello"
        ssh = "ssh -i '.ssh/my key'"
        self.mend(self.refusal(*words, RONDO_SSH=ssh))
        self.assertAllSay(self.type(RONDO, *words, RONDO_SSH=ssh), "hello")

    def test_what_cannot_be_mended_is_left_as_it_was(self):
        self.build(LINE[:1], lan=False)
        self.install(0, 1)
        make_another_build(self.prefix(1))
        before = contents(self.prefix(1))
        errors = self.refusal("launch", "-n", 2, "true")
        self.as_root(1, "chown root /run/home/*/lib")
        self.assertIn("user may not write to", self.mend(errors, status=1).stderr)
        self.lab.give(self.prefix(1))
        self.as_root(1, "mount --bind /dev/null $(realpath $(cc -print-file-name=libisal.so.2))")
        self.assertIn(f"does not run on {self.names[1]}", self.mend(errors, status=1).stderr)
        self.assertEqual(contents(self.prefix(1)), before)

    def test_a_build_tree(self):
        self.build(LINE[:1], lan=False)
        for folder, pattern in (("bin", "rondo"), ("lib", "librondo.so*")):
            (self.prefix(0) / folder).mkdir(parents=True)
            for path in (BUILD / folder).glob(pattern):
                shutil.copy(path, self.prefix(0) / folder, follow_symlinks=False)
        self.hide_library(1, "libpopt.so.0")
        errors = self.refusal("launch", "-n", 2, "true")
        self.assertRegex(pasted_command(errors), "/bin/rondo' install -n 2$")
        self.mend(errors)
        self.assertAllSay(self.type(RONDO, "launch", "-n", 2, "echo", "hello"), "hello")


if __name__ == "__main__":
    unittest.main()
