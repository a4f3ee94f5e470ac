"""The guide and the README's first screen work as they are written, on freshly cabled hosts."""
import re
import shutil
import unittest

from remote import RING, RemoteCase
from support import SANITIZED, SOURCE

README = (SOURCE / "README.md").read_text()
GUIDE = (SOURCE / "docs/first-job.md").read_text()


def steps(page):
    """Each command of a `console` block, with the starts of some lines that it prints."""
    blocks = "".join(re.findall(r"```console\n(.*?)```", page, re.S))
    return [(lines[0], lines[1:]) for lines in map(str.splitlines, re.split(r"^\$ ", blocks,
                                                                            flags=re.M)[1:])]


def is_for_fine_tuning(command):
    """Those need PyTorch, so tests/frameworks runs them."""
    return "smollm" in command or "finetune.py" in command


@unittest.skipIf(SANITIZED, "the other tests run these commands under the sanitizers")
class FirstJob(RemoteCase):
    def setUp(self):
        self.build(RING)
        home = self.lab.home(0)
        (home / "cluster.json").unlink()
        (home / "sum.c").write_text(re.search(r"```c\n(.*?)```", README, re.S)[1])
        shutil.copytree(SOURCE / "include", home / "include")
        (home / "rondo.pc").write_text(
            "Name: rondo\nDescription: the build\nVersion: 0\nCflags: -Iinclude\n"
            "Libs: -L/run/rondo/lib -Wl,-rpath,/run/rondo/lib -lrondo\n")

    def follow(self, command, expected):
        done = self.finish(self.lab.type_in(["sh", "-c", command], {"PKG_CONFIG_PATH": "."}))
        for start in expected:
            self.assertIn(f"\n{start}", f"\n{done.stdout}{done.stderr}", command)

    def test_the_readme_and_the_guide(self):
        self.assertGreater(len(steps(README)), 0)
        self.assertGreater(len(steps(GUIDE)), 5)
        for command, expected in steps(README) + steps(GUIDE):
            needs_llama_cpp = "llama-server" in command  # which tests/llama has
            if not is_for_fine_tuning(command) and not needs_llama_cpp:
                self.follow(command, expected)
        self.assertNothingIsLeft()
        with self.assertRaises(AssertionError):
            self.follow("./sum", ["rank 0: 6"])


if __name__ == "__main__":
    unittest.main()
