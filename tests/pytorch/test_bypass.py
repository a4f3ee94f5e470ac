"""rondo run sees the real PyTorch go past rondo, in a job whose group lasts only a moment."""
import importlib.util
import sys
import unittest
import venv
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "system"))
from support import Case  # noqa: E402

RONDO = Path(sys.executable).with_name("rondo")
PROGRAM = """import torch, torch.distributed as dist
dist.init_process_group("gloo")
for _ in range(20):
    dist.all_reduce(torch.ones(1 << 18))
dist.destroy_process_group()"""
GLOO = "On ranks 0-1, the program has made a real Gloo group."


class Bypass(Case):
    def said(self, python, *options, **settings):
        return self.call(RONDO, "run", "-n", 2, "--stats", *options, "--", python, "-c", PROGRAM,
                         **settings).stderr

    def python_without_rondo(self):
        """It has every other package of this one."""
        venv.create(self.folder / "venv", symlinks=True)
        [packages] = self.folder.glob("venv/lib/*/site-packages")
        for entry in Path(importlib.util.find_spec("torch").origin).parents[1].iterdir():
            if "rondo" not in entry.name:
                (packages / entry.name).symlink_to(entry)
        return self.folder / "venv/bin/python"

    def test_a_python_that_lacks_rondo(self):
        said = self.said(self.python_without_rondo())
        self.assertIn("rondo run: on ranks 0-1, Python has PyTorch but lacks rondo", said)
        self.assertIn(GLOO, said)

    def test_pytorch_loads_no_back_ends(self):
        said = self.said(sys.executable, TORCH_DEVICE_BACKEND_AUTOLOAD=0)
        self.assertIn("rondo run: on ranks 0-1, TORCH_DEVICE_BACKEND_AUTOLOAD keeps", said)
        self.assertIn(GLOO, said)

    def test_the_stand_in_is_no_bypass(self):
        said = self.said(sys.executable)
        self.assertRegex(said, "(?s)^rondo stands in for Gloo.*allreduce +20 ")
        self.assertNotIn("rondo run:", said)

    def test_gloo_was_asked_for(self):
        said = self.said(sys.executable, "--replace", "none")
        self.assertIn(GLOO, said)
        self.assertNotIn("bypasses rondo", said)
        self.assertNotIn("cannot use rondo", said)


if __name__ == "__main__":
    unittest.main()
