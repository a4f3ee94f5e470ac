"""Runs the built programs as a user would."""
import json
import os
import subprocess
import tempfile
import unittest
from pathlib import Path

SOURCE = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("RONDO_BUILD", SOURCE / "build/release"))
SANITIZED = bool(os.environ.get("RONDO_SANITIZE"))
BIN = BUILD / "bin"
RONDO = BIN / "rondo"


def python_sanitizer_settings():
    """Python is not built with the sanitizer, and does not free all that it has at its end."""
    if not SANITIZED:
        return {}
    runtime = subprocess.check_output(["cc", "-print-file-name=libasan.so"], text=True).strip()
    return {"LD_PRELOAD": runtime, "ASAN_OPTIONS": "detect_leaks=0", "PYTHONMALLOC": "malloc"}


def environment(**settings):
    """This process's environment with no job settings but the given ones."""
    foreign = ("RONDO_", "OMPI_", "PMI_", "PMIX_", "SLURM_")
    kept = {k: v for k, v in os.environ.items() if not k.startswith(foreign)}
    return {**kept, **{k: str(v) for k, v in settings.items()}}


class Case(unittest.TestCase):
    maxDiff = None
    settings = {}  # for every program that the case starts

    def setUp(self):
        folder = tempfile.TemporaryDirectory(prefix="rondo-test-")
        self.addCleanup(folder.cleanup)
        self.folder = Path(folder.name)

    def write(self, name, content):
        path = self.folder / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def call(self, *words, status=0, timeout=120, **settings):
        settings = {**self.settings, **settings}
        done = subprocess.run([str(word) for word in words], env=environment(**settings),
                              cwd=self.folder, stdin=subprocess.DEVNULL, capture_output=True,
                              text=True, timeout=timeout)
        self.assertEqual(done.returncode, status, f"{words}\n{done.stdout}\n{done.stderr}")
        return done

    def rondo(self, *words, **options):
        return self.call(RONDO, *words, **options)

    def rondo_json(self, *words, **options):
        return json.loads(self.rondo(*words, "--json", **options).stdout)

    def assertRefused(self, words, cause, **settings):
        """rondo exits with the status for bad input, and names the cause."""
        self.assertIn(cause, self.rondo(*words, status=2, **settings).stderr)
