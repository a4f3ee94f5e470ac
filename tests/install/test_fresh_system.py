"""The manual's ways to install, in a Debian system that has only apt, make, git and mount.

Each installation runs a job from outside the checkout. The system gets this checkout's last commit,
and shares this machine's network for its downloads. TORCH picks PyTorch's build.
"""
import os
import shutil
import ssl
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "system"))
import manual  # noqa: E402
from support import SOURCE  # noqa: E402

TORCH = os.environ.get("TORCH", "torch")
SETTINGS = {"HOME": "/root", "PATH": "/usr/local/bin:/usr/bin:/usr/sbin", "LANG": "C.UTF-8",
            "PIP_FIND_LINKS": "/opt", "PIP_CONSTRAINT": "/opt/torch.txt", "PIP_CERT": "/opt/ca.pem"}
# Network namespaces need a root that is a mount point, and mounts that end with the command.
ENTER = """mount --bind "$0" "$0"; cd "$0"
for folder in dev proc sys; do mount --rbind /$folder $folder; done
pivot_root . mnt; umount -l mnt; exec "$@"
"""
TRAIN = "rondo run -t ring:4 -- python /src/examples/pytorch/train.py"


class FreshSystem(unittest.TestCase):
    def setUp(self):
        self.root = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="rondo-fresh-")))
        subprocess.run([SOURCE / "scripts/debian.sh", self.root, "make git mount"], check=True)
        subprocess.run(["git", "clone", "-q", SOURCE, self.root / "src"], check=True)
        subprocess.run([sys.executable, "-m", "pip", "download", "-q", "--no-deps", TORCH,
                        "-d", self.root / "opt"], check=True)
        (self.root / "opt/torch.txt").write_text(TORCH)
        shutil.copy(ssl.get_default_verify_paths().cafile, self.root / "opt/ca.pem")
        shutil.copy("/etc/hosts", self.root / "etc")
        (self.root / "root/sum.c").write_text(*manual.programs("docs/guides/c.md", "c"))

    def shell(self, *commands, folder="/root"):
        print(*commands, sep="\n", flush=True)
        done = subprocess.run(["unshare", "--mount", "sh", "-ec", ENTER, self.root, "env", "-C",
                               folder, "sh", "-ec", "\n".join(commands)], env=SETTINGS, text=True,
                              stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT)
        self.assertEqual(done.returncode, 0, done.stdout[-20_000:])
        return done.stdout

    def follow(self, steps):
        return self.shell(*(step.command for step in steps), folder="/src")

    def assertInstalled(self, folder):
        """It has this version, and the libraries for llama.cpp and NCCL."""
        self.assertIn(f"rondo {self.version}\n", self.shell(f"{folder}/bin/rondo --version"))
        for library in "librondo-llama.so", "rondo/libnccl.so.2":
            self.assertTrue(list((self.root / folder[1:]).glob(f"lib/**/{library}")), library)

    def assertTrains(self):
        self.assertInstalled("/root/venv")
        output = self.shell(". venv/bin/activate", "pip show rondo", TRAIN,
                            "pip uninstall -y rondo")
        for line in f"Version: {self.version}\n", "rondo stands in for Gloo", "\nloss 0.":
            self.assertIn(line, output)

    def assertSums(self, prefix):
        self.assertInstalled(prefix)
        output = self.shell(f"export PKG_CONFIG_PATH={prefix}/lib/pkgconfig",
                            "cc sum.c $(pkg-config --cflags --libs rondo) -o sum",
                            f"{prefix}/bin/rondo run -t ring:4 -- ./sum")
        self.assertIn("rank 3: 6", output)

    def test_every_way(self):
        changelog = (SOURCE / "CHANGELOG.md").read_text()
        self.version = changelog.split("\n## ")[1].split()[0]
        pages = manual.steps("install")
        self.follow(pages.pop("README"))
        self.assertTrains()
        self.shell("venv/bin/pip install git+file:///src")
        self.assertTrains()

        self.assertIn("100% tests passed", self.follow(manual.steps("checkout")["README"]))

        self.follow(pages.pop("install"))
        self.assertEqual(pages, {})
        self.shell(f"mv /src/build/wheel/rondo-{self.version}-*.whl .",
                   f"mv /src/build/release/rondo_{self.version}_*.deb .", "rm -r /src/build")
        self.assertSums("/root/.local")
        self.shell("venv/bin/pip install ./*.whl")
        self.assertTrains()
        self.shell("apt-get install -y ./*.deb")
        self.assertSums("/usr")


if __name__ == "__main__":
    unittest.main()
