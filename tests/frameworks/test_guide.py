"""The guides' PyTorch programs run by their very commands, on freshly cabled hosts."""
import os
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

from python_lab import PythonLab
from support import SOURCE

import manual  # python_lab has extended the path


class Guides(unittest.TestCase):
    def setUp(self):
        self.lab = self.enterContext(PythonLab(4))
        self.examples = self.lab.home(0) / "pytorch"
        shutil.copytree(SOURCE / "examples/pytorch", self.examples)

    def follow(self, steps):
        self.lab.give(self.examples)
        for step in steps:
            # The hosts lack the packages' scripts, and cannot look up their own names.
            command = step.command.replace(
                "torchrun", "python -m torch.distributed.run --local-addr 127.0.0.1")
            output = self.lab.run(["sh", "-c", f"cd pytorch; {command}"], seconds=1200)
            self.assertEqual(step.missing_from(output), [], output)

    def test_small_programs(self):
        (self.examples / "sum.py").write_text(manual.programs("docs/guides/python.md", "python")[0])
        self.follow(step for steps in manual.steps("pytorch").values() for step in steps)

    def test_fine_tuning(self):
        """Its four ranks need about 14 GB of memory between them."""
        pages = manual.steps("trainer")
        download, train = guide = pages.pop("first-job")
        for shown, step in zip(pages.pop("README"), guide, strict=True):
            self.assertEqual(shown.command, step.command)
            self.assertLessEqual(set(shown.prints), set(step.prints))
        self.assertEqual(pages, {})
        # The lab has no way out.
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        subprocess.run(download.command, shell=True, check=True, cwd=self.examples,
                       stdout=subprocess.DEVNULL, env={**os.environ, "PATH": path})
        self.follow([train])
        models = [self.lab.home(host) / "pytorch/bakery/model.safetensors" for host in range(4)]
        self.assertEqual(len({model.read_bytes() for model in models}), 1)


if __name__ == "__main__":
    unittest.main()
