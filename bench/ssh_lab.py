"""A bare lab whose hosts run a real sshd, for one user who is not root.

Each host has mounts of its own, with made-up accounts, an empty /etc/ssh and a private home. The
keys are thrown away with the lab, so nothing of this machine's ssh is read or changed.
"""
import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Mapping, Optional, Sequence

from bare_lab import BareLab, Lan
from lab import Cable, Command

USER_ID = 23456
AS_USER = ["setpriv", f"--reuid={USER_ID}", f"--regid={USER_ID}", "--clear-groups"]
HOME = Path("/run/home")  # as a host sees it
PREFIX = Path("/run/rondo")  # likewise, of the build

BOOT = f"""set -e
mount -t tmpfs -o mode=755 run /run
mkdir /run/sshd "$OWN_HOME" {PREFIX}
mount --bind "$BUILD" {PREFIX}
mount --bind "$DISK" "$OWN_HOME"
mount -t tmpfs ssh /etc/ssh
mount --bind "$DISK.passwd" /etc/passwd
mount -t tmpfs temporary /var/tmp
echo "$PING_GROUPS" >/proc/sys/net/ipv4/ping_group_range
exec "$SSHD" -D -f "$DISK.sshd" -h "$DISK.key" -E "$DISK.log"
"""


@dataclass(frozen=True)
class Account:
    """How the user logs in to a host."""
    name: str = "user"
    home: Path = HOME  # right under /run
    shell: str = "/bin/sh"
    port: int = 22
    other_names: tuple[str, ...] = ()  # of accounts with the same home
    sshd_settings: tuple[str, ...] = ()  # besides the whole lab's


def make_key(path: Path) -> str:
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", path],
                   check=True)
    return Path(f"{path}.pub").read_text()


class SshLab(BareLab):
    """Only host 0 has the user's private key, and it trusts a host's key at first sight."""

    def __init__(self, build: Path, cables: Sequence[Cable], lan: Optional[Lan] = None,
                 seed: int = 0, spare_ports: int = 0, hosts: int = 0) -> None:
        super().__init__(cables, lan, seed, spare_ports, hosts)
        self.build = build
        self.has_ping_sockets = True  # or else users need the ping program
        self.sshd_settings: list[str] = []
        self.accounts: dict[int, Account] = {}  # of the hosts where it is not the usual one
        self.servers: list["subprocess.Popen[str]"] = []

    def __enter__(self) -> "SshLab":
        super().__enter__()
        try:
            self.cleanup.callback(self.end_processes)
            self.boot()
        except BaseException:
            self.cleanup.close()
            raise
        return self

    def home(self, host: int) -> Path:
        """As this machine sees it."""
        return self.folder / f"home{host}"

    def give(self, path: Path) -> None:
        """Makes a file or a folder the user's."""
        for each in [path, *path.rglob("*")]:
            os.lchown(each, USER_ID, USER_ID)

    def account(self, host: int) -> Account:
        return self.accounts.get(host, Account())

    def write_settings(self, host: int) -> None:
        user = self.account(host)
        names = [user.name, *user.other_names]
        Path(f"{self.home(host)}.passwd").write_text(
            "root:x:0:0::/root:/bin/false\nsshd:x:23457:23457::/run/sshd:/bin/false\n"
            + "".join(f"{name}:*:{USER_ID}:{USER_ID}::{user.home}:{user.shell}\n"
                      for name in names))
        # From version 9.8 on, sshd is several programs, and an unpacked one must be told where.
        helpers = [f"Sshd{path.name[5:].title()}Path {path}"
                   for path in self.sshd.parents[1].glob("lib/openssh/sshd-*")]
        Path(f"{self.home(host)}.sshd").write_text("\n".join([
            *user.sshd_settings, *self.sshd_settings, *helpers, "PidFile none",
            "PasswordAuthentication no", "KbdInteractiveAuthentication no",
            f"AllowUsers {' '.join(names)}", f"Port {user.port}", ""]))

    def configure_ssh(self, settings: str, host: int = 0) -> None:
        """Makes them the user's ~/.ssh/config, after the lab's own."""
        # The quickest key exchange, since all the hosts share this machine's cores.
        (self.home(host) / ".ssh/config").write_text(
            "StrictHostKeyChecking accept-new\nHashKnownHosts no\n"
            f"KexAlgorithms curve25519-sha256\n{settings}")

    def furnish(self, host: int, public_key: str) -> None:
        folder = self.home(host) / ".ssh"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "authorized_keys").write_text(public_key)
        self.configure_ssh("", host)
        make_key(Path(f"{self.home(host)}.key"))
        self.give(self.home(host))

    def start_server(self, host: int) -> "subprocess.Popen[str]":
        Path(f"{self.home(host)}.log").write_text("")
        return self.start(host, ["sh", "-c", BOOT], {
            "BUILD": self.build, "DISK": self.home(host), "OWN_HOME": self.account(host).home,
            "SSHD": self.sshd, "PING_GROUPS": f"0 {USER_ID}" if self.has_ping_sockets else "1 0"})

    def await_server(self, host: int) -> None:
        last = "0.0.0.0" if "AddressFamily inet" in self.account(host).sshd_settings else "::"
        while f"listening on {last}" not in Path(f"{self.home(host)}.log").read_text():
            if self.servers[host].poll() is not None:
                raise RuntimeError(f"sshd did not start: {self.servers[host].communicate()}")
            time.sleep(0.01)

    def boot(self) -> None:
        script = Path(__file__).resolve().parents[1] / "scripts/sshd.sh"
        self.sshd = Path(subprocess.check_output([script], text=True).strip())
        (self.home(0) / ".ssh").mkdir(parents=True)
        public_key = make_key(self.home(0) / ".ssh/id_ed25519")
        for host in range(self.hosts):
            self.write_settings(host)
            self.furnish(host, public_key)
            self.servers.append(self.start_server(host))
        for host in range(self.hosts):
            self.await_server(host)
            self.mount_more(host)

    def cluster_file(self, ipv6: bool = True) -> Path:
        """In host 0's home, with the ports' link-local addresses. Rank r is host r."""
        addresses = [self.link_local(host) for host in range(self.hosts)]
        (self.home(0) / "cluster.json").write_text(json.dumps({"cables": [
            {"ranks": cable.ends, "rate": f"{cable.mbit}Mbit" if cable.mbit else None,
             "addresses": [f"{addresses[host][self.port[c, end]]}%{self.port[c, end]}"
                           for end, host in enumerate(cable.ends)]}
            for c, cable in enumerate(self.cables)]}))
        return self.account(0).home / "cluster.json"

    def inside(self, host: int, command: Command) -> list[str]:
        """As root. Entering a mount namespace leaves a chroot, so it takes sshd's root too."""
        return ["nsenter", "--target", str(self.servers[host].pid), "--mount", "--net", "--uts",
                "--root", "--wd", *map(str, command)]

    def as_user(self, host: int, command: Command, **settings: object) -> list[str]:
        """In the user's home, with rondo in the PATH, and not under our own nohup."""
        home = self.account(host).home
        variables: Mapping[str, object] = {
            "HOME": home, "PATH": f"{PREFIX}/bin:/usr/bin:/bin", "TMPDIR": "/var/tmp", **settings}
        return self.inside(host, [*AS_USER, "env", "-i", "--default-signal=HUP", f"--chdir={home}",
                                  *(f"{k}={v}" for k, v in variables.items()), *command])

    def type_in(self, command: Command, settings: Optional[Mapping[str, object]] = None,
                **options: Any) -> "subprocess.Popen[str]":
        """Starts what the user types on host 0."""
        pipes: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE,
                                 "stderr": subprocess.PIPE, **options}
        process = subprocess.Popen(self.as_user(0, command, **(settings or {})), text=True, **pipes)
        self.cleanup.enter_context(process)
        self.cleanup.callback(process.kill)
        return process

    def processes(self, host: int) -> list[int]:
        """All in the host's namespace, but for its sshd."""
        listed = subprocess.check_output(["ip", "netns", "pids", self.namespace(host)], text=True)
        return [pid for pid in map(int, listed.split()) if pid != self.servers[host].pid]

    def crash(self, host: int) -> None:
        """Ends all that runs there but its sshd, with no chance to tidy up."""
        for number in (signal.SIGSTOP, signal.SIGKILL):
            for pid in self.processes(host):
                with suppress(ProcessLookupError):
                    os.kill(pid, number)

    def set_cable(self, cable: int, state: str) -> None:
        """The state is "down" to pull it, and "up" to put it back."""
        self.ip(self.cables[cable].ends[0], "link", "set", self.port[cable, 0], state)

    def power_off(self, host: int) -> None:
        for plug in self.plugs(host):
            self.ip(host, "link", "set", self.port[plug], "down")
        self.crash(host)
        self.servers[host].kill()
        self.servers[host].wait()

    def power_on(self, host: int) -> None:
        self.servers[host] = self.start_server(host)
        self.await_server(host)
        self.mount_more(host)
        for plug in self.plugs(host):
            self.ip(host, "link", "set", self.port[plug], "up")

    def mount_more(self, host: int) -> None:
        """For what a kind of lab adds to a host at each start."""

    def end_processes(self) -> None:
        for host in range(len(self.servers)):
            self.crash(host)
