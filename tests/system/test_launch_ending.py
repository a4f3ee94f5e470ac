"""How a job of rondo launch ends: by a failure, by a signal, or with its launcher."""
import re
import signal
import time
import unittest
from pathlib import Path

from remote import LINE, PYTHON, RING, WAIT, RemoteCase, await_line, by_label
from side_by_side import load_tests  # noqa: F401


def state(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0]
    except OSError:
        return None


class Ending(RemoteCase):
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
        job = self.launch(*self.file, "sh", "-c",
                          "trap 'echo one' USR1; trap 'echo bye; exit 5' INT;"
                          f"echo $$ >pid; {WAIT}", ranks=3)
        job.send_signal(signal.SIGUSR1)
        self.assertEqual({job.stdout.readline() for _ in range(3)},
                         {f"[{rank}] one\n" for rank in range(3)})
        far = int((self.lab.home(2) / "pid").read_text())
        job.send_signal(signal.SIGTSTP)
        self.until(lambda: state(job.pid) == "T" and state(far) in "TD")
        job.send_signal(signal.SIGCONT)
        self.until(lambda: state(far) == "S")
        job.send_signal(signal.SIGINT)
        self.assertEqual(self.finish(job, 5).stdout.count("bye"), 3)

    def test_a_signal_outranks_the_errors_that_it_causes(self):
        self.build(LINE[:1], lan=False)
        job = self.launch(*self.file, "sh", "-c",
                          f"trap '[ $RANK = 1 ] && exit 1; sleep 0.3; exit 130' INT; {WAIT}",
                          ranks=2)
        job.send_signal(signal.SIGINT)
        self.finish(job, 130)

    def test_nothing_outlives_a_launcher_that_is_killed(self):
        self.build(LINE, lan=False)
        job = self.launch(*self.file, "sh", "-c",
                          "trap '' TERM HUP; setsid sleep 600 & echo ready; wait", ranks=3)
        job.kill()
        self.assertNothingIsLeft()

    def test_a_hang_up_ends_the_job_unless_it_is_under_nohup(self):
        self.build(LINE[:1], lan=False)
        job = self.launch(*self.file, "sh", "-c", WAIT, ranks=2)
        job.send_signal(signal.SIGHUP)
        self.finish(job, 128 + signal.SIGHUP)
        job = self.lab.type_in(["nohup", "rondo", "launch", *self.file, "sh", "-c",
                                f"trap 'echo on; exit' USR1; {WAIT}"])
        self.assertEqual([job.stdout.readline()[4:] for _ in range(2)], ["ready\n"] * 2)
        job.send_signal(signal.SIGHUP)
        job.send_signal(signal.SIGUSR1)
        self.assertEqual(self.finish(job).stdout.count("on"), 2)

    def test_ranks_get_time_to_save_and_a_second_ctrl_c_ends_them(self):
        self.build(LINE[:1], lan=False)
        saving = "trap 'echo first >>saved; sleep {}; echo second >>saved; exit 0' INT;" + WAIT
        job = self.launch(*self.file, "sh", "-c", saving.format(6), ranks=2)
        job.send_signal(signal.SIGINT)
        self.assertEqual(self.finish(job).stderr, "rondo launch: the ranks have 30 s to end; "
                         "another Ctrl-C kills them at once\n")
        for host in (0, 1):
            self.assertEqual((self.lab.home(host) / "saved").read_text(), "first\nsecond\n")
        job = self.launch(*self.file, "--grace", "900s", "sh", "-c", saving.format(900), ranks=2)
        job.send_signal(signal.SIGINT)
        self.assertIn("have 900 s", job.stderr.readline())
        job.send_signal(signal.SIGINT)
        self.finish(job, 128 + signal.SIGKILL)
        self.assertNothingIsLeft()

    def test_a_program_below_a_script_gets_time_to_save_too(self):
        self.build(LINE[:1], lan=False)
        program = f"trap 'sleep 1; echo saved; exit' TERM; {WAIT}"
        script = ["sh", "-c", 'sh -c "$0" 2>/dev/null; echo never', program]
        for command in (["launch", *self.file], ["run", "-n", 2]):
            job = self.lab.type_in(["rondo", *command, *script])
            for _ in range(2):
                self.assertIn("ready", job.stdout.readline())
            job.terminate()
            self.assertEqual(self.finish(job, 128 + signal.SIGTERM).stdout.count("saved"), 2)
        self.assertNothingIsLeft()

    def test_a_pause_takes_nothing_from_the_time_to_save(self):
        self.build(LINE[:1], lan=False)
        script = f"trap 'until [ -e go ]; do sleep 0.1; done; exit 0' TERM; {WAIT}"
        job = self.launch(*self.file, "--grace", "6s", "sh", "-c", script, ranks=2)
        job.terminate()
        await_line(job, job.stderr, "have 6 s")
        job.send_signal(signal.SIGTSTP)
        self.until(lambda: state(job.pid) == "T")
        time.sleep(6.5)
        for host in (0, 1):
            (self.lab.home(host) / "go").touch()
        job.send_signal(signal.SIGCONT)
        self.finish(job)

    def test_output_that_nobody_reads_does_not_outlast_a_signal(self):
        self.build([])
        job = self.launch("-n", 1, "--grace", "1s", "sh", "-c", "yes ready", ranks=1)
        time.sleep(0.5)
        job.terminate()
        self.assertEqual(job.wait(60), 128 + signal.SIGTERM)


# Rank 2 is slow to exit, as a large program is, so the others' processes end first.
JOB = """import atexit, os, sys, time
atexit.register(time.sleep, 1.5 * (os.environ["RANK"] == "2"))
import rondo
comm = rondo.init()
comm.barrier()
if comm.rank == 2:
    print("loading\\0shard 2")
    {}
comm.barrier()
"""


class Blame(RemoteCase):
    def errors(self, failure, status, *options):
        return self.rondo("launch", *self.file, *options, *PYTHON, "-c", JOB.format(failure),
                          status=status).stderr

    def test_the_rank_that_raised_is_named_and_the_others_are_folded(self):
        self.build(RING, lan=False)
        errors = self.errors("raise ValueError('bad shard')", 1)
        shown, report = errors.split("rondo launch: ", 1)
        self.assertEqual(list(by_label(shown)), ["2"])
        self.assertRegex(report, rf"^rank 2 on {self.names[2]} exited with status 1\..*\n"
                                 r"(  \| .*\n)*  \| ValueError: bad shard\n"
                                 r"rondo launch: ranks 0, 1, 3 then failed .*\n$")
        self.assertIn("  | loading shard 2\n", report)
        errors = self.errors("raise ValueError('bad shard')", 1, "--verbose")
        self.assertEqual(errors.count("PeerFailedError"), 3)
        self.assertIn(f"rank 2 on {self.names[2]} exited", errors)

    def test_a_rank_that_ends_in_any_other_way(self):
        self.build(RING, lan=False)
        culprit = f"rondo launch: rank 2 on {self.names[2]} "
        self.assertIn(culprit + "exited with status 1", self.errors("sys.exit('no data')", 1))
        errors = self.errors("os.kill(os.getpid(), 9)", 137)
        self.assertIn(culprit + "was killed by signal 9", errors)
        self.assertNotIn("Traceback", errors)
        errors = self.errors("sys.exit(0)", 1)
        self.assertIn(culprit + "exited with status 0, perhaps before", errors)
        self.assertEqual(errors.count("] Traceback"), 1)

    def test_restarts_end_when_the_program_cannot_recover(self):
        self.build(RING, lan=False)
        errors = self.errors("raise ValueError('bad shard')", 1, "--restarts", 9)
        self.assertIn("restarts cannot help", errors)
        self.assertIn(f"rank 2 on {self.names[2]} exited", errors.partition("cannot help")[2])
        self.assertNotIn("cannot rejoin", errors)

    def test_a_rank_that_never_joins_is_named(self):
        self.build(LINE[:1], lan=False)
        script = "[ $RANK = 1 ] || RONDO_CONNECT_TIMEOUT=2s example-allreduce"
        for machines in (self.file, ["-n", 2]):
            self.assertRegex(self.rondo("launch", *machines, "sh", "-c", script, status=1).stderr,
                             r"rank 1 on \w+ exited with status 0, perhaps before")

    def test_rondo_run_names_the_same_rank(self):
        self.build([])
        done = self.rondo("run", "-n", 4, *PYTHON, "-c", JOB.format("sys.exit('no data')"),
                          status=1)
        self.assertEqual(re.findall("rondo run: .*", done.stderr),
                         ["rondo run: rank 2 exited with status 1"])

    def test_a_program_on_gloo_is_judged_by_its_exceptions(self):
        self.build(LINE, lan=False)
        script = ("say() { printf 'Traceback (most recent call last):\\n%s\\n' \"$1\" >&2; };"
                  "if [ $RANK = 1 ]; then say 'KeyError: 5'; sleep 1.5;"
                  "else sleep 0.2; say 'RuntimeError: Connection closed by peer'; fi; exit 1")
        errors = self.rondo("launch", *self.file, "sh", "-c", script, status=1).stderr
        self.assertIn(f"rank 1 on {self.names[1]} exited", errors)
        self.assertIn("ranks 0, 2 then failed", errors)
        self.assertNotIn("Connection closed", errors)

    def test_errors_of_a_rank_that_goes_on_are_shown(self):
        self.build(LINE[:1], lan=False)
        script = ("printf 'Traceback (most recent call last):\\nConnection closed by peer\\n' >&2;"
                  "exit $RANK")
        errors = self.rondo("launch", *self.file, "sh", "-c", script, status=1).stderr
        for rank in (0, 1):
            self.assertIn(f"[{rank}] Connection closed by peer\n", errors)


if __name__ == "__main__":
    unittest.main()
