"""The wheel that `make venv` installed, and what pip says if it cannot build one."""
import os
import re
import sys
import unittest
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "system"))
from support import SOURCE, Case  # noqa: E402

RONDO = Path(sys.executable).with_name("rondo")
SUM = "import rondo; comm = rondo.init(); comm.allreduce(ones := bytearray([1])); print(ones[0])"


class Wheel(Case):
    def test_it_runs_where_none_of_its_libraries_is_installed(self):
        """In a mount namespace of the test's own, where they are empty files."""
        listed = self.call("/sbin/ldconfig", "-p").stdout
        libraries = re.findall(r"=> (\S*lib(?:jansson|sodium|isal|popt)\.so\S*)", listed)
        self.assertGreaterEqual(len(libraries), 4)
        hide = "".join(f"mount --bind {self.write('empty', '')} {path}; "
                       for path in set(map(os.path.realpath, libraries)))
        bare = ["unshare", "--mount", "sh", "-ec", hide + 'exec "$@"', "sh"]
        load = "import ctypes; ctypes.CDLL('libjansson.so.4')"
        self.assertIn("too short", self.call(*bare, sys.executable, "-c", load, status=1).stderr)
        done = self.call(*bare, RONDO, "run", "-t", "ring:3", "--", sys.executable, "-c", SUM)
        self.assertEqual(done.stdout.replace("\n", ""), "333")

    def test_it_has_the_stable_abi_and_its_type_hints(self):
        (wheel,) = SOURCE.glob("build/wheel/*.whl")
        self.assertRegex(wheel.name, "-cp311-abi3-manylinux")
        self.write("user.py", "import rondo\nrondo.init().allreduce(b'', op='add')\n")
        self.assertIn("user.py:2: error: Argument \"op\"",
                      self.call(sys.executable, "-m", "mypy", "user.py", status=1).stdout)

    def test_a_missing_library_is_named(self):
        done = self.call(sys.executable, "-m", "pip", "wheel", "--no-deps", SOURCE, status=1,
                         timeout=600, PKG_CONFIG_LIBDIR=self.folder, PKG_CONFIG_PATH="")
        self.assertRegex(done.stdout + done.stderr, "jansson.*not found|No package 'jansson'")


if __name__ == "__main__":
    unittest.main()
