"""The guide fine-tunes the real model by its very commands, on freshly cabled hosts.

Its four ranks need about 14 GB of memory between them.
"""
import os
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

from python_lab import PythonLab
from support import SOURCE
from test_first_job import GUIDE, README, is_for_fine_tuning, steps


def fine_tuning(page):
    return {command: lines for command, lines in steps(page) if is_for_fine_tuning(command)}


class Guide(unittest.TestCase):
    def test_the_readme_shows_nothing_else(self):
        guide, readme = fine_tuning(GUIDE), fine_tuning(README)
        self.assertTrue(readme)
        for command, lines in readme.items():
            self.assertLessEqual(set(lines), set(guide[command]))

    def test_fine_tuning(self):
        (download, _), *others = fine_tuning(GUIDE).items()
        lab = self.enterContext(PythonLab(4))
        shutil.copy(SOURCE / "examples/pytorch/finetune.py", lab.home(0))
        # The lab has no way out.
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        subprocess.run(download, shell=True, check=True, cwd=lab.home(0), stdout=subprocess.DEVNULL,
                       env={**os.environ, "PATH": path})
        lab.give(lab.home(0))
        for command, expected in others:
            output = lab.run(["sh", "-c", command], seconds=1200)
            for start in expected:
                self.assertIn(f"\n{start}", f"\n{output}", command)
        trained = {(lab.home(host) / "bakery/model.safetensors").read_bytes() for host in range(4)}
        self.assertEqual(len(trained), 1)


if __name__ == "__main__":
    unittest.main()
