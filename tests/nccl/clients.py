"""Starts NCCL's real clients from this virtual environment, on the stand-ins for CUDA."""
import os
import re
import signal
import sys
import sysconfig
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "system"))
from support import BUILD, Case  # noqa: E402

PROGRAMS = HERE / "programs"
PACKAGES = Path(sysconfig.get_path("platlib"))
FRONT = PACKAGES / "rondo/lib/rondo/libnccl.so.2"
DRIVER, RUNTIME = BUILD / "lib/stand-in", Path(sys.prefix, "stand-in")


def passed(output):
    return sorted(map(int, re.findall(r"rank (\d+) passed", output)))


class ClientCase(Case):
    # The real runtime is installed for its headers, and only a preload comes before it.
    settings = {"LD_LIBRARY_PATH": f"{DRIVER}:{RUNTIME}", "LD_PRELOAD": RUNTIME / "libcudart.so.13",
                "STAND_IN_SEED": os.environ.get("STAND_IN_SEED", 1), "OMP_NUM_THREADS": 1,
                "PYTHONFAULTHANDLER": 1,
                "PYTHONDONTWRITEBYTECODE": ""}  # pip has not compiled the packages

    def job(self, shape, program, *arguments, options=(), **settings):
        return self.call(Path(sys.executable).with_name("rondo"), "run", "-t", shape, "--replace",
                         "gloo,nccl", *options, "--", sys.executable, PROGRAMS / program,
                         *arguments, timeout=300, HOME=self.folder, **settings)

    def assertPasses(self, size, *job, **settings):
        done = self.job(*job, **settings)
        self.assertEqual(passed(done.stdout), list(range(size)), done.stderr)
        self.assertNotIn("rondo run:", done.stderr)  # as its warning of a real NCCL would start

    def assertServesNoFailedResult(self, shape, size, client):
        """With --keep-going, since after a cut cable no launcher ends the ranks either."""
        done = self.job(shape, "serving.py", client, options=["--keep-going"],
                        status=128 + signal.SIGKILL, RONDO_FAILURE_TIMEOUT="1000s")
        for rank in range(size):
            served = map(float, re.findall(rf"rank {rank} serves (.*)", done.stdout))
            self.assertEqual(list(served), [step * size for step in range(5)], done.stderr)
        self.assertEqual(len(re.findall(r"this process ends .*rank 1\b", done.stderr)), size - 1,
                         done.stderr)


class OnEachShape:
    """Calls `check` with a shape, its size, and the rank that is furthest from rank 0."""

    def test_ring_3(self):
        self.check("ring:3", 3, 2)

    def test_ring_4(self):
        self.check("ring:4", 4, 2)

    def test_torus_2x3(self):
        self.check("torus:2x3", 6, 5)
