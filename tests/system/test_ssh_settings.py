"""Logins work with the user's own ssh settings, shells and start-up files."""
import json
import shutil
import signal
import subprocess
import unittest
from pathlib import Path

from remote import LINE, RING, WAIT, RemoteCase, await_line, by_label
from side_by_side import load_tests  # noqa: F401
from ssh_lab import Account

OTHERS = {1: Account("bob", Path("/run/bob"), port=2201), 2: Account("cy", Path("/run/cy"))}
STRICT = {"RONDO_SSH": "ssh -o StrictHostKeyChecking=yes"}


class SettingsCase(RemoteCase):
    def users(self, *machines, **settings):
        """Whom each host runs a job as."""
        done = self.rondo("launch", *machines, "sh", "-c", "echo $(hostname) $USER", **settings)
        self.assertNotIn("going on without", done.stderr)
        found = dict(line.partition(" ")[::2] for line, in by_label(done.stdout).values())
        return [found[name] for name in self.names[1:]]

    def hide_key(self):
        folder = self.lab.home(0) / ".ssh"
        (folder / "id_ed25519").rename(folder / "lab_key")


class HostBlocks(SettingsCase):
    def block(self, host, name=None, more=""):
        account = self.lab.account(host)
        return (f"Host {name or self.names[host]}\n User {account.name}\n Port {account.port}\n"
                f" IdentityFile ~/.ssh/lab_key\n{more}")

    def test_over_cables_with_no_lan(self):
        self.build(LINE, lan=False, accounts=OTHERS)
        self.hide_key()
        self.lab.configure_ssh(
            "Host unrelated\n User git\n"
            + self.block(1, more=" HostName 192.0.2.1\n BindAddress 192.0.2.9\n")
            + self.block(2, more=f" ProxyJump {self.names[1]}\n"))
        self.rondo("discover", "-n", 3, "--ssh", "--write", "found.json")
        for machines in (["-t", "found.json"], ["-n", 3, "--hosts", self.names[1]]):
            self.assertEqual(self.users(*machines, **STRICT), ["bob", "cy"])

        self.lab.configure_ssh(self.block(1, name=f"{self.names[1][:-1]}*"))
        self.assertIn("reached 2 of 3", self.rondo("launch", "-n", 3, "true", status=1).stderr)
        self.lab.configure_ssh(self.block(1, name="unrelated"))
        self.assertIn("reached 1 of 3", self.rondo("launch", "-n", 3, "true", status=1).stderr)
        self.assertNothingIsLeft()

    def test_aliases_and_keys_that_are_known_only_by_name(self):
        self.build(LINE, accounts=OTHERS)
        self.hide_key()
        addresses = [self.lab.lan_address(host) for host in range(3)]
        self.lab.configure_ssh(
            f"Host me\n HostName {addresses[0]}\n"
            + self.block(1, "one", f" HostName {addresses[1]}\n")
            + f"Host two\n HostName {addresses[2]}\n HostKeyAlias second\n"
            + f"Match host {addresses[2]}\n User cy\n IdentityFile ~/.ssh/lab_key\n")
        (self.lab.home(0) / ".ssh/authorized_keys").unlink()
        hosts = f"me,localhost,127.0.0.1,{addresses[0]},{self.names[0].upper()}.local,one,two"
        self.assertEqual(self.users("-n", 3, "--hosts", hosts), ["bob", "cy"])
        known = self.lab.home(0) / ".ssh/known_hosts"
        entries = known.read_text()
        self.assertEqual(self.users("-n", 3, **STRICT), ["bob", "cy"])
        self.assertEqual(known.read_text(), entries)
        self.assertNotIn("Connection", Path(f"{self.lab.home(0)}.log").read_text())

        self.rondo("discover", "-n", 3, "--ssh", "--write", "found.json", **STRICT)
        self.lab.configure_ssh(self.block(1, more=" HostKeyAlias second\n"))
        self.assertIn("HOST IDENTIFICATION HAS CHANGED",
                      self.rondo("launch", "-t", "found.json", "true", status=1).stderr)

    def test_another_way_in_has_the_same_settings_and_host_key(self):
        self.build(RING, lan=False, accounts=OTHERS)
        self.hide_key()
        self.lab.configure_ssh(self.block(1) + self.block(2, more=" HostKeyAlias second\n")
                               + self.block(3))
        self.users("-n", 4)
        known = self.lab.home(0) / ".ssh/known_hosts"
        entries = known.read_text()
        job = self.launch("-n", 4, "sh", "-c", f"trap 'echo bye; exit' USR1; {WAIT}", ranks=4,
                          **STRICT)
        self.lab.ip(0, "link", "set", self.lab.port[0, 0], "down")
        await_line(job, job.stderr, f"{self.names[1]} is reached again")
        job.send_signal(signal.SIGUSR1)
        self.assertEqual(self.finish(job).stdout.count("bye"), 4)
        self.assertEqual(known.read_text(), entries)

    def test_a_name_s_user_counts_where_the_usual_one_gets_in_too(self):
        self.build(LINE[:1], lan=False, accounts={1: Account(other_names=("bob", "cy"))})
        self.lab.configure_ssh(f"Host {self.names[1]}\n User bob\n")
        self.assertEqual(self.users("-n", 2), ["bob"])
        done = self.rondo("ssh", *self.file, f"cy@{self.names[1]}", "echo $USER")
        self.assertEqual(done.stdout, "cy\n")


class Settings(SettingsCase):
    def test_those_for_a_terminal_do_no_harm_and_hopeless_ones_are_named(self):
        self.build(LINE, lan=False)
        self.lab.configure_ssh("\n".join([
            "IgnoreUnknown UseKeychain,SessionType,StdinNull,ForkAfterAuthentication",
            "UseKeychain yes", "LocalForward 8888 localhost:8888", "RemoteForward 22 localhost:22",
            "ExitOnForwardFailure yes", "AddressFamily inet", "BindInterface lo",
            "ControlMaster auto", "ControlPath ~/.ssh/%C", "ControlPersist 60", "RequestTTY force",
            "RemoteCommand tmux", "PermitLocalCommand yes", "LocalCommand cat", "SessionType none",
            "StdinNull yes", "ForkAfterAuthentication yes", "LogLevel QUIET", "ProxyJump bastion",
            "CanonicalizeHostname always", "CanonicalizeFallbackLocal no", ""]))
        self.assertEqual(self.users("-n", 3), ["user", "user"])
        self.assertNothingIsLeft()
        (self.lab.home(2) / ".ssh/authorized_keys").unlink()
        for ssh, words in (("ssh", "Permission denied"), ("ssh -oRemoteCommand=x", "SSH sets")):
            done = self.rondo("launch", "-n", 3, "true", status=1, RONDO_SSH=ssh)
            self.assertIn(words, done.stderr)

    def test_a_shared_connection_stands_in_for_a_password(self):
        self.build(LINE[:1])
        far = self.lab.lan_address(1)
        self.lab.configure_ssh("ControlPath ~/.ssh/shared-%h\n")
        master = self.lab.type_in(["ssh", "-M", far, "echo in; cat"], stdin=subprocess.PIPE)
        master.stdout.readline()
        self.hide_key()
        self.assertEqual(self.users("-n", 2, "--hosts", far), ["user"])
        self.assertIsNone(master.poll())

    def test_sshd_that_takes_only_ipv4(self):
        only = Account(sshd_settings=("AddressFamily inet",))
        self.build(LINE, accounts={1: only, 2: only})
        self.assertIn("AddressFamily", self.rondo("launch", "-n", 2, "true", status=1).stderr)
        path = self.lab.home(0) / "cluster.json"
        path.write_text(json.dumps({**json.loads(path.read_text()), "hosts": self.names}))
        self.lab.configure_ssh("".join(
            f"Host {self.names[host]}\n HostName {self.lab.lan_address(host)}\n"
            for host in (1, 2)))
        self.assertEqual(self.users(*self.file), ["user", "user"])
        self.lab.configure_ssh("")
        for (cable, end), port in self.lab.port.items():
            self.lab.ip(LINE[cable][end], "addr", "add", f"10.9.{cable}.{end + 1}/24", "dev", port)
        self.assertEqual(self.users("-n", 3), ["user", "user"])


class Shells(SettingsCase):
    def use_shell(self, shell, start_up=""):
        self.lab.accounts[1] = Account(shell=shutil.which(shell))
        self.lab.write_settings(1)
        (self.lab.home(1) / ".bashrc").write_text(start_up)

    def test_login_shells_and_start_up_files(self):
        self.build(LINE[:1], lan=False)
        cases = [("fish", ""), ("tcsh", ""), ("zsh", ""), *(("bash", start_up) for start_up in (
            "printf hello; echo there >&2; read answer", "timeout 0.1 cat", "exec sh", "exec zsh",
            "exec tcsh", "sh"))]
        for shell, start_up in cases:
            with self.subTest(shell=shell, start_up=start_up):
                self.use_shell(shell, start_up)
                self.assertEqual(self.users(*self.file), ["user"])
        self.as_root(1, "umount /run/rondo")
        self.assertIn("another shell", self.rondo("install", "-n", 2, status=1).stderr)
        self.assertNothingIsLeft()

    def test_a_silent_login_is_named_and_may_yet_work(self):
        self.build(LINE[:1], lan=False)
        self.use_shell("bash", "until [ -e go ]; do sleep 0.1; done")
        job = self.lab.type_in(["rondo", "launch", "-n", 2, "true"])
        self.assertIn(f"last hop of {self.names[0]} -> fe80::", job.stderr.readline())
        self.assertIn("~/.bashrc", job.stderr.readline())
        (self.lab.home(1) / "go").touch()
        self.finish(job)


if __name__ == "__main__":
    unittest.main()
