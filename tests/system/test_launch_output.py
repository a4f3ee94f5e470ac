"""What rondo launch shows of its ranks' output, on a terminal and in a file."""
import fcntl
import os
import pty
import re
import signal
import struct
import termios
import time
import unittest

from remote import LINE, RemoteCase, by_label
from side_by_side import load_tests  # noqa: F401

# As tqdm draws a bar with another nested below it, and prints a line between.
BARS = r"""
for step in $(seq 40); do
  printf '\repoch %s/40' $step >&2
  printf '\n\rbatch %s\033[A' $step >&2
  [ $step != 20 ] || echo half way
  [ $step != 30 ] || until [ -e go ]; do sleep 0.05; done
  sleep 0.02
done
printf '\n\r        \033[A\repoch 40/40\n' >&2
"""


def screen(output):
    """The rows that a terminal has after this output."""
    rows, row, column = [""], 0, 0
    for piece in re.findall(r"\033\[[?\d]*[A-Za-z]|[\r\n]|[^\033\r\n]+", output):
        if piece == "\n":
            row += 1
            rows += [""] * (row == len(rows))
        elif piece == "\r":
            column = 0
        elif piece == "\033[A":
            row -= 1
        elif piece == "\033[J":
            rows[row:] = [rows[row][:column]]
        elif piece[0] != "\033":
            rows[row] = rows[row][:column] + piece + rows[row][column + len(piece):]
            column += len(piece)
    return [text for text in rows if text]


class Output(RemoteCase):
    def at_terminal(self, script):
        self.terminal, slave = pty.openpty()
        self.addCleanup(os.close, self.terminal)
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, 80, 0, 0))
        job = self.lab.type_in(["rondo", "launch", *self.file, "sh", "-c", script], stdout=slave,
                               stderr=slave)
        os.close(slave)
        return job

    def read(self):
        try:
            return os.read(self.terminal, 65536).decode()
        except OSError:
            return ""

    def go(self):
        for host in range(self.lab.hosts):
            (self.lab.home(host) / "go").touch()

    def test_each_bar_keeps_a_row_of_the_terminal(self):
        self.build(LINE, lan=False)
        job, output = self.at_terminal(BARS), ""
        bars = [f"[{rank}] {bar}" for rank in range(3) for bar in ("epoch 30/40", "batch 30")]
        while screen(output)[-6:] != bars:
            output += self.read() or self.fail(screen(output))
        lines = [f"[{rank}] half way" for rank in range(3)]
        self.assertEqual(sorted(screen(output)[:-6]), lines)
        self.go()
        output += "".join(iter(self.read, ""))
        self.assertEqual(sorted(screen(output)[3:]), [f"[{rank}] epoch 40/40" for rank in range(3)])
        self.finish(job)

    def test_in_a_file_a_bar_is_a_few_lines_unless_there_are_no_labels(self):
        self.build(LINE, lan=False)
        self.go()
        for lines in by_label(self.rondo("launch", *self.file, "sh", "-c", BARS).stderr).values():
            self.assertLess(len(lines), 20)
            self.assertEqual(lines[-1], "epoch 40/40")
        for options, given, shown in (("--no-label", *[r"a\r\nb\rc\033[A\n\n\0d\r"] * 2),
                                      ("", r"a\r\n\nb", r"[0] a\r\n[0] \n[0] b")):
            self.finish(self.lab.type_in([
                "sh", "-c", f"rondo launch -n 1 {options} printf '{given}' >got && "
                            f"printf '{shown}' | cmp - got"]))

    def test_a_terminal_that_has_gone_leaves_the_ending_to_its_signal(self):
        self.build(LINE[:1], lan=False)
        job = self.at_terminal("trap 'touch saved; exit 0' HUP;"
                               "while :; do echo on; sleep 0.01; done")
        output = ""
        while "[0] on" not in output or "[1] on" not in output:
            output += self.read() or self.fail(output)
        with open(os.devnull) as nothing:
            os.dup2(nothing.fileno(), self.terminal)
        time.sleep(0.5)
        job.send_signal(signal.SIGHUP)
        self.finish(job)
        self.assertEqual(len(list(self.lab.folder.glob("home?/saved"))), 2)

    def test_a_stalled_terminal_holds_the_ranks_back_and_kills_none(self):
        self.build(LINE[:1], lan=False)
        job = self.at_terminal("trap 'touch heard' USR1; touch ready; seq 700000 & "
                               "until wait; do :; done; touch finished")
        self.until((self.lab.home(1) / "ready").exists)
        time.sleep(32)  # longer than an agent bears with a silent launcher
        self.assertFalse(list(self.lab.folder.glob("home?/finished")))
        job.send_signal(signal.SIGUSR1)
        self.until((self.lab.home(1) / "heard").exists)
        numbers = list(map(str, range(1, 700001)))
        self.assertEqual(by_label("".join(iter(self.read, ""))), {"0": numbers, "1": numbers})
        self.finish(job)


if __name__ == "__main__":
    unittest.main()
