"""rondo ssh logs in to a machine by its name, and behaves as ssh does."""
import fcntl
import os
import pty
import select
import signal
import struct
import subprocess
import termios
import unittest
from pathlib import Path

from remote import LINE, WAIT, RemoteCase
from side_by_side import load_tests  # noqa: F401
from ssh_lab import Account


class Commands(RemoteCase):
    def test_names(self):
        self.build(LINE)
        far = self.names[2]
        self.assertEqual(self.rondo("ssh", self.names[1], "hostname").stdout, f"{self.names[1]}\n")
        self.assertNotIn("Accepted", Path(f"{self.lab.home(2)}.log").read_text())
        self.lab.configure_ssh(f"Host far\n HostName {self.lab.lan_address(2)}\n")
        for words in ([f"{far.upper()}.rondo", "--"], [f"user@{far}.local"], ["far"],
                      [far, *self.file, "--"], ["--hosts", self.lab.lan_address(1), far]):
            done = self.rondo("ssh", *words, "echo $(hostname) ${SSH_CONNECTION%%:*}")
            self.assertEqual(done.stdout, f"{far} fe80\n")
        self.assertEqual(self.rondo("ssh", self.names[0], "hostname; exit 3", status=3).stdout,
                         f"{self.names[0]}\n")
        for machines in ([], self.file):
            errors = self.rondo("ssh", *machines, "nobody", status=1).stderr
            for name in ("no machine called nobody", *self.names):
                self.assertIn(name, errors)
        self.assertIn("--tty", self.rondo("ssh", "-t", far, "top", status=2).stderr)
        self.assertIn("not a valid host name", self.rondo("ssh", "a;b", status=2).stderr)
        self.assertNothingIsLeft()

    def test_a_user_for_the_whole_way(self):
        self.build(LINE, lan=False, accounts={1: Account("bob"), 2: Account("bob")})
        done = self.rondo("ssh", f"bob@{self.names[2]}", "echo $USER@$(hostname)")
        self.assertEqual(done.stdout, f"bob@{self.names[2]}\n")

    def test_streams_signals_and_forwardings_on_a_machine_without_rondo(self):
        self.build(LINE, lan=False)
        self.as_root(2, "umount /run/rondo")
        far = self.names[2]
        self.rondo("ssh", far, "true")  # so that ssh has no more to say of new keys
        data = bytes(range(256)) * 4096 + b"\n~.\n"
        done = subprocess.run(self.lab.as_user(0, ["rondo", "ssh", far, "cat; echo e >&2; exit 7"]),
                              input=data, capture_output=True, timeout=120)
        self.assertEqual((done.returncode, done.stdout == data, done.stderr), (7, True, b"e\n"))

        self.lab.configure_ssh(
            f"Host {far}\n LocalForward 2001 127.0.0.1:22\n RemoteCommand tmux\n")
        session = self.lab.type_in(["rondo", "ssh", far, "-L", "2002:127.0.0.1:22", "--",
                                    "echo ready; cat"], stdin=subprocess.PIPE)
        session.stdout.readline()
        key = Path(f"{self.lab.home(2)}.key.pub").read_text().split()[1]
        for port in (2001, 2002):
            self.assertIn(key, self.as_root(0, f"ssh-keyscan -t ed25519 -p {port} 127.0.0.1 2>&1"))
        done = self.rondo("ssh", "-l", "user", far, "echo second")
        self.assertEqual(done.stdout, "second\n")
        self.assertIn("could not be forwarded", done.stderr)
        session.send_signal(signal.SIGINT)
        self.finish(session, 128 + signal.SIGINT)
        self.assertNothingIsLeft()

        tunnel = self.lab.type_in(["rondo", "ssh", far, "-N"])
        self.until(lambda: key in self.as_root(0, "ssh-keyscan -p 2001 127.0.0.1 2>&1 || true"))
        tunnel.terminate()
        self.finish(tunnel, 128 + signal.SIGTERM)
        self.assertIn("Host block", self.rondo("ssh", "-o", "User=a", far, status=2).stderr)

        session = self.lab.type_in(["rondo", "ssh", far, WAIT])
        session.stdout.readline()
        session.kill()
        self.until(lambda: not any(map(self.lab.processes, range(2))))


class Terminals(RemoteCase):
    def start(self, *words):
        self.terminal, slave = pty.openpty()
        self.addCleanup(os.close, self.terminal)
        self.resize(24, 80)
        session = self.lab.type_in(["setsid", "--ctty", "--wait", "rondo", "ssh", *words],
                                   stdin=slave, stdout=slave, stderr=slave)
        self.addCleanup(os.close, slave)
        return session

    def resize(self, rows, columns):
        fcntl.ioctl(self.terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def answer(self, awaited, typed=""):
        shown = b""
        while awaited.encode() not in shown:
            self.assertTrue(select.select([self.terminal], [], [], 60)[0], shown)
            shown += os.read(self.terminal, 1)
        os.write(self.terminal, typed.encode())

    def test_a_shell_after_one_passphrase_for_each_machine(self):
        self.build(LINE, lan=False)
        self.as_root(2, "umount /run/rondo")
        self.finish(self.lab.type_in(["ssh-keygen", "-p", "-a", 1, "-N", "secret", "-f",
                                      ".ssh/id_ed25519"]))
        session = self.start(self.names[2])
        for _ in range(2):
            self.answer("passphrase for key '/run/home/.ssh/id_ed25519': ", "secret\n")
        self.answer("$ ", "echo $0 $(hostname) $(stty size)\n")
        self.answer(f"-sh {self.names[2]} 24 80")
        self.resize(30, 100)
        self.answer("$ ", "until [ \"$(stty size)\" = '30 100' ]; do sleep 0.1; done; "
                          "sh -c 'echo wait$((1))ing; exec sleep 99'\n")
        self.answer("wait1ing", "\3")
        self.answer("$ ", "exit 5\n")
        self.finish(session, 5)
        self.assertNothingIsLeft()

    def test_a_terminal_for_a_command(self):
        self.build(LINE[:1], lan=False)
        session = self.start("--tty", self.names[1], f"[ -t 0 ] && trap 'exit 9' INT; {WAIT}")
        self.answer("ready", "\3")
        self.finish(session, 9)
        self.assertNothingIsLeft()


if __name__ == "__main__":
    unittest.main()
