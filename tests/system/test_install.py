"""The installed tree serves the manual's program, through pkg-config and through CMake."""
import re
import unittest

import manual
from support import BUILD, SANITIZED, Case

PROJECT = """cmake_minimum_required(VERSION 3.16)
project(user C)
find_package(rondo 0.1 REQUIRED)
add_executable(sum sum.c)
target_link_libraries(sum rondo::rondo)
"""


@unittest.skipIf(SANITIZED, "a sanitized library needs sanitized programs")
class Install(Case):
    def setUp(self):
        super().setUp()
        self.prefix = self.folder / "prefix"
        self.call("cmake", "--install", BUILD, "--prefix", self.prefix)
        self.write("sum.c", *manual.programs("docs/guides/c.md", "c"))

    def assertRuns(self, program):
        done = self.call(self.prefix / "bin/rondo", "run", "-t", "ring:4", "--", program)
        self.assertEqual(sorted(done.stdout.splitlines()), [f"rank {r}: 6" for r in range(4)])

    def test_pkg_config(self):
        flags = self.call("pkg-config", "--cflags", "--libs", "rondo",
                          PKG_CONFIG_PATH=self.prefix / "lib/pkgconfig").stdout.split()
        self.call("cc", "-std=c99", "-Wall", "-Wextra", "-pedantic", "-Werror", "sum.c", *flags)
        self.assertRuns("./a.out")

    def test_a_system_install_gives_programs_no_rpath(self):
        self.call("cmake", "--install", BUILD, "--prefix", "/usr", DESTDIR=self.folder)
        [description] = self.folder.glob("usr/**/rondo.pc")
        self.assertNotIn("rpath", description.read_text())

    def test_help_and_manual_page(self):
        page = (self.prefix / "share/man/man1/rondo.1").read_text()
        commands = re.findall(r"^  (\w+) ", self.rondo("--help").stdout, re.M)
        self.assertLessEqual({"run", "bench", "plan", "doctor"}, set(commands))
        for command in commands:
            self.assertRegex(self.rondo(command, "--help").stdout, f"Example:\n.* rondo {command} ")
            self.assertIn(f".SS rondo {command}\n", page)
        self.assertIn(self.rondo("--version").stdout.strip(), page)

    def test_completion(self):
        script = (f". {self.prefix}/share/bash-completion/completions/rondo; COMP_WORDS=(\"$@\"); "
                  'COMP_CWORD=$(($# - 1)); _rondo "$1"; echo "${COMPREPLY[@]}"')
        for typed, offered in (("do", "doctor"), ("plan --wh", "--whole-blocks"),
                               ("bench allr", "allreduce"), ("run -t tor", "torus:"),
                               ("elect fra", "franklin"), ("evaluate p", "parity")):
            done = self.call("bash", "-c", script, "bash", self.prefix / "bin/rondo",
                             *typed.split())
            self.assertEqual(done.stdout.strip(), offered)

    def test_find_package(self):
        self.write("CMakeLists.txt", PROJECT)
        self.call("cmake", "-G", "Ninja", "-B", "out", f"-DCMAKE_PREFIX_PATH={self.prefix}")
        self.call("cmake", "--build", "out")
        self.assertRuns("out/sum")


if __name__ == "__main__":
    unittest.main()
