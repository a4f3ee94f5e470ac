"""An ssh lab whose hosts have this Python's virtual environment."""
import subprocess
import sys
import sysconfig
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path += [str(HERE.parent / "system"), str(HERE.parents[1] / "bench")]
from lab import Cable  # noqa: E402
from ssh_lab import PREFIX, SshLab  # noqa: E402

# The lab's user may be unable to read the way to this Python, so each host mounts it elsewhere.
INSTALL = f"""
mount --mkdir --bind "$0" /run/python
LD_LIBRARY_PATH=/run/python/lib /run/python/bin/python3 -m venv --without-pip /run/venv
mount --bind {PREFIX} /run/venv/lib/python*/site-packages
"""


class PythonLab(SshLab):
    """A ring of hosts, with rondo installed as pip leaves it."""

    def __init__(self, hosts, lan=None):
        super().__init__(Path(sysconfig.get_path("platlib")),
                         [Cable((host, (host + 1) % hosts), 0) for host in range(hosts)], lan)
        self.sshd_settings.append("SetEnv OMP_NUM_THREADS=1")  # since the hosts share their cores

    def mount_more(self, host):
        subprocess.run(self.inside(host, ["sh", "-ec", INSTALL, sys.base_prefix]), check=True)

    def type_in(self, command, settings=None, **options):
        """With the environment active."""
        active = {"PATH": f"/run/venv/bin:{PREFIX}/rondo/bin:/usr/bin:/bin",
                  "LD_LIBRARY_PATH": "/run/python/lib", "OMP_NUM_THREADS": 1}
        return super().type_in(command, {**active, **(settings or {})}, **options)

    def run(self, command, seconds=600, **settings):
        """What a command prints on host 0. It must succeed."""
        process = self.type_in(command, settings, stderr=subprocess.STDOUT)
        try:
            output = process.communicate(timeout=seconds)[0]
        except subprocess.TimeoutExpired:
            self.end_processes()
            output = f"{process.communicate()[0]}\nIt was still running after {seconds} s."
        if process.returncode != 0:
            raise AssertionError(f"{command} gave status {process.returncode}:\n{output}")
        return output
