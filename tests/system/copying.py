"""What the tests of rondo cp share: trees to compare, and faults at chosen calls."""
import json
import os
import stat
import subprocess
import tempfile
from pathlib import Path

from remote import RemoteCase
from support import SOURCE

PAIR = [(0, 1)]
TRIANGLE = [(0, 1), (1, 2), (2, 0)]
STAGING = ".rondo-partial-"
MIB, BLOCK = 1 << 20, 1 << 16


def describe(path):
    about = path.lstat()
    if stat.S_ISLNK(about.st_mode):
        return os.readlink(path)
    if stat.S_ISDIR(about.st_mode):
        return (about.st_mode,)
    return about.st_mode, about.st_mtime_ns, hash(path.read_bytes())


def contents(top):
    """By path, with "." for the top. Empty if there is no top."""
    paths = [top, *top.rglob("*")] if os.path.lexists(top) else []
    return {str(path.relative_to(top)): describe(path) for path in paths}


def stamps(top):
    """These differ after anything at all has been done to the tree."""
    return {path: (path.lstat().st_ino, path.lstat().st_ctime_ns)
            for path in [top, *top.rglob("*")]}


def overwrite(path, offset, data):
    """As `dd conv=notrunc` and then `touch -r`."""
    about = path.stat()
    with path.open("r+b") as file:
        file.seek(offset)
        file.write(data)
    os.utime(path, ns=(about.st_atime_ns, about.st_mtime_ns))


class CopyCase(RemoteCase):
    def build(self, ends, **options):
        folder = tempfile.TemporaryDirectory(prefix="rondo-test-")
        self.addCleanup(folder.cleanup)
        os.chmod(folder.name, 0o755)
        library = f"{folder.name}/faults.so"
        subprocess.run(["cc", "-D_GNU_SOURCE", "-shared", "-fPIC", "-o", library,
                        SOURCE / "tests/support/copy_faults.c"], check=True)
        self.preload = {"LD_PRELOAD": library, "ASAN_OPTIONS": "verify_asan_link_order=0"}
        setting = " ".join(f"{name}={value}" for name, value in self.preload.items())
        super().build(ends, lan=False, sshd_settings=[f"SetEnv {setting}"], **options)
        self.hosts = range(self.lab.hosts)

    def at(self, host, name=""):
        """In that host's home, and through its mounts."""
        return Path(f"/proc/{self.lab.servers[host].pid}/root/run/home") / name

    def put(self, host, name, data):
        path = self.at(host, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
        self.lab.give(self.at(host, Path(name).parts[0]))
        return path

    def shell(self, host, script):
        """As the user."""
        return subprocess.check_output(self.lab.as_user(host, ["sh", "-ec", script]), text=True)

    def mount(self, host, name, what):
        self.as_root(host, f"cd /run/home; mkdir -p {name}; mount {what} {name}")
        self.lab.give(self.at(host, Path(name).parts[0]))

    def start(self, *words):
        return self.lab.type_in(["rondo", "cp", *self.file, *words], self.preload)

    def lose(self, host, copy):
        """Crashes a host, and lets nobody in until the copy has failed. Returns its errors."""
        keys = self.lab.home(host) / ".ssh/authorized_keys"
        aside = keys.rename(keys.with_suffix(".aside"))
        self.lab.crash(host)
        self.clear_faults()
        errors = self.finish(copy, 1).stderr
        aside.rename(keys)
        return errors

    def cp(self, *words, status=0):
        return self.finish(self.start(*words), status)

    def sent(self, *words):
        """Copies, and returns how many bytes of the files were sent."""
        return json.loads(self.cp("--json", *words).stdout)["sent_bytes"]

    def assertCopied(self, source, copy=None):
        for host in self.hosts:
            self.assertEqual(contents(self.at(host, copy or source)), contents(self.at(0, source)))

    def bytes_read(self, host):
        """From files, by the copier that is running there."""
        copier, = (folder for pid in self.lab.processes(host)
                   if b"\0copier\0" in ((folder := Path(f"/proc/{pid}")) / "cmdline").read_bytes())
        return int((copier / "io").read_text().split()[1])

    def set_fault(self, host, function, count, action):
        """As tests/support/copy_faults.c describes."""
        self.put(host, "fault", f"{function} {count} {action}".encode())

    def is_paused(self, host, copy):
        """Waits until that host's copier is, or the copy has ended."""
        self.until(lambda: self.at(host, "paused").exists() or copy.poll() is not None)
        return copy.poll() is None

    def clear_faults(self):
        for host in self.hosts:
            self.at(host, "fault").unlink(missing_ok=True)
            self.at(host, "paused").unlink(missing_ok=True)

    def leftovers(self):
        return [path for host in self.hosts for path in self.at(host).rglob(f"{STAGING}*")]
