"""pytorch_suite.py, in a process of its own, since it changes the environment."""
import subprocess
import sys
import unittest
from pathlib import Path


class PyTorchSuite(unittest.TestCase):
    def test_it_passes(self):
        done = subprocess.run([sys.executable, "-B", Path(__file__).with_name("pytorch_suite.py")],
                              capture_output=True, text=True)
        self.assertEqual(done.returncode, 0, done.stderr[-20000:])
        self.assertRegex(done.stderr, r"Ran \d\d\d tests")


if __name__ == "__main__":
    unittest.main()
