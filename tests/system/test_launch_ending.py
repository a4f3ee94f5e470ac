"""How a job of rondo launch ends: by a failure, by a signal, or with its launcher."""
import signal
import unittest
from pathlib import Path

from remote import LINE, RING, WAIT, RemoteCase, by_label
from side_by_side import load_tests  # noqa: F401


class LaunchCase(RemoteCase):
    def start(self, *words, ranks):
        """Returns once every rank has printed a line."""
        process = self.lab.type_in(["rondo", "launch", *words])
        for _ in range(ranks):
            self.assertIn("ready", process.stdout.readline())
        return process

    def state(self, pid):
        try:
            return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
        except OSError:
            return None


class Ending(LaunchCase):
    def test_a_failure_ends_the_rest_and_gives_its_status(self):
        self.build(LINE[:1], lan=False)
        done = self.rondo("launch", *self.file, "sh", "-c",
                          "setsid sleep 600 & [ $RANK = 1 ] && exit 7; wait", status=7)
        self.assertIn(f"rank 1 on {self.names[1]} exited with status 7", done.stderr)
        self.assertNothingIsLeft()
        self.rondo("launch", *self.file, "--keep-going", "sh", "-c",
                   "[ $RANK = 0 ] || kill -STOP $$", status=128 + signal.SIGKILL)
        done = self.rondo("launch", *self.file, "./absent", status=127)
        self.assertIn("[1] rondo launch: cannot run ./absent", done.stderr)
        self.finish(self.lab.type_in(
            ["sh", "-c", f"rondo launch -t {self.file[1]} yes | head -1"]))
        self.assertNothingIsLeft()

    def test_a_dead_rank_is_started_again_and_rejoins(self):
        self.build(RING)
        done = self.rondo("launch", "-n", 4, "--restarts", 1, "--", "example-heal")
        self.assertIn("[1] 4 ranks agree", done.stdout)
        self.assertIn("starting it again", done.stderr)

    def test_signals_are_passed_on(self):
        self.build(LINE, lan=False)
        job = self.start(*self.file, "sh", "-c",
                         "trap 'echo one' USR1; trap 'echo bye; exit 5' INT;"
                         f"echo $$ >pid; {WAIT}", ranks=3)
        job.send_signal(signal.SIGUSR1)
        self.assertEqual({job.stdout.readline() for _ in range(3)},
                         {f"[{rank}] one\n" for rank in range(3)})
        far = int((self.lab.home(2) / "pid").read_text())
        job.send_signal(signal.SIGTSTP)
        self.until(lambda: self.state(job.pid) == "T" and self.state(far) in "TD")
        job.send_signal(signal.SIGCONT)
        self.until(lambda: self.state(far) == "S")
        job.send_signal(signal.SIGINT)
        self.assertEqual(self.finish(job, 5).stdout.count("bye"), 3)

    def test_a_signal_outranks_the_errors_that_it_causes(self):
        self.build(LINE[:1], lan=False)
        job = self.start(*self.file, "sh", "-c",
                         f"trap '[ $RANK = 1 ] && exit 1; sleep 0.3; exit 130' INT; {WAIT}",
                         ranks=2)
        job.send_signal(signal.SIGINT)
        self.finish(job, 130)

    def test_nothing_outlives_a_launcher_that_is_killed(self):
        self.build(LINE, lan=False)
        job = self.start(*self.file, "sh", "-c",
                         "trap '' TERM HUP; setsid sleep 600 & echo ready; wait", ranks=3)
        job.kill()
        self.assertNothingIsLeft()

    def test_with_a_lan_a_machine_outlives_the_one_that_led_to_it(self):
        self.build(LINE)
        job = self.start(*self.file, "--keep-going", "sh", "-c",
                         f"trap 'echo alive; exit' USR1; {WAIT}", ranks=3)
        self.lab.crash(1)
        self.assertIn(f"lost rank 1 on {self.names[1]}",
                      next(line for line in job.stderr if "rank 1" in line))
        job.send_signal(signal.SIGUSR1)
        self.assertEqual(by_label(self.finish(job, 1).stdout), {"0": ["alive"], "2": ["alive"]})


if __name__ == "__main__":
    unittest.main()
