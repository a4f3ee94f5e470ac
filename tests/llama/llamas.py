"""Runs `rondo llama` with what scripts/llama.sh has built: as a rehearsal, or on hosts with sshd.

The classes whose names start with Ggml need only that script's part `ggml`.
"""
import re
import shutil
import subprocess
import sys
import threading
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "system"))
from remote import RemoteCase, await_line  # noqa: E402
from support import SOURCE, Case  # noqa: E402

LLAMA = SOURCE / "build/llama"
STOCK, STATIC, VULKAN = (LLAMA / name / "bin" for name in ("stock", "static", "vulkan"))
MODELS = LLAMA / "models"
# As a host of the lab sees them. Only the first has the models.
PROGRAMS, FIRST_HOSTS_MODELS = Path("/run/llama"), Path("/run/models")
ONE_THREAD = "-t", 1  # since all the servers share this machine's cores


def ring(hosts):
    return [(host, (host + 1) % hosts) for host in range(hosts if hosts > 2 else 1)]


def program_of(pid):
    try:
        return Path(f"/proc/{pid}/exe").readlink().name
    except OSError:
        return ""


def lavapipe():
    """The settings with which ggml's Vulkan back end runs on a CPU."""
    driver, = LLAMA.glob("lavapipe/share/vulkan/icd.d/lvp_icd*.json")
    return {"VK_ICD_FILENAMES": driver, "GGML_VK_VISIBLE_DEVICES": 0, "LP_NUM_THREADS": 1}


def copy_of_ggml(folder):
    """A folder with the stock server, its libraries and the tests' client."""
    folder.mkdir()
    for path in (*STOCK.glob("*ggml*"), STOCK / "rpc-client"):
        shutil.copy(path, folder, follow_symlinks=False)
    return folder


def without_hook(folder):
    """As a ggml from before the hook, which never asks for it."""
    library = copy_of_ggml(folder) / "libggml-rpc.so"
    library.write_bytes(library.read_bytes().replace(b"_comm_init_rank", b"_no_such_thing_"))
    return folder


def of_another_version(folder):
    library = copy_of_ggml(folder) / "libggml-base.so"
    library.write_bytes(library.read_bytes().replace(b"\x001.0.0\0", b"\x001.0.9\0"))


class Rehearsal(Case):
    def setUp(self):
        super().setUp()
        self.settings = {"HOME": self.folder, "XDG_CACHE_HOME": self.folder / ".cache"}

    def llama(self, shape, client, *arguments, options=(), **settings):
        return self.rondo("llama", "-t", shape, *options, "--", client, *ONE_THREAD, *arguments,
                          **{"timeout": 600, **settings})


class Cluster(RemoteCase):
    __unittest_skip__ = False  # Without root these fail, as with any other missing tool.
    client = "rpc-client"

    def build(self, ends, lan=False, **options):
        super().build(ends, lan, mount_more=self.install, **options)

    def install(self, host):
        self.mount(host, STOCK, PROGRAMS)
        if host == 0 and MODELS.exists():
            self.mount(host, MODELS, FIRST_HOSTS_MODELS)

    def mount(self, host, folder, place):
        self.as_root(host, f"mount --mkdir --bind '{folder}' {place}")

    def command(self, *arguments, options=None):
        options = ("-n", self.lab.hosts) if options is None else options
        return ["rondo", "llama", *options, "--", PROGRAMS / self.client, *ONE_THREAD, *arguments]

    def start(self, *arguments, options=None, until=None):
        """Returns once the client has printed the words `until`. A hang ends in a failure."""
        job = self.lab.type_in(self.command(*arguments, options=options), stdin=subprocess.PIPE)
        watchdog = threading.Timer(600, self.lab.end_processes)
        watchdog.start()
        self.addCleanup(watchdog.cancel)
        if until:
            await_line(job, job.stdout, until)
        return job

    def go_on(self, job):
        """From the client's step `wait`."""
        print(file=job.stdin, flush=True)

    def pids(self, host, program):
        return [pid for pid in self.lab.processes(host) if program_of(pid) == program]

    def server(self, host):
        pid, = self.pids(host, "ggml-rpc-server")
        return pid

    def assertBlames(self, job, host):
        """The job ends, and names that host alone. Nothing of rondo's or llama.cpp's is left, but
        an sshd may keep a session whose way led through that host, until its own timeout."""
        errors = self.finish(job, 1).stderr
        blamed = re.findall(r"(node\d) (?:was killed|\w+ lost|has probably ended|has been stopped)",
                            errors)
        self.assertEqual(set(blamed), {self.names[host]}, errors)
        self.until(lambda: all(program_of(pid).startswith("sshd") for each in range(self.lab.hosts)
                               for pid in self.lab.processes(each)))
        self.assertEqual(self.as_root(0, "ls -A /var/tmp"), "")
