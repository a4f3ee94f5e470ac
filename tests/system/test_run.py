"""rondo run: environment, exit status, signals, and nothing left behind."""
import os
import signal
import subprocess
import time
import unittest

from support import BIN, RONDO, Case, environment

# Each rank prints its own process id and that of a child that it leaves running.
WITH_CHILD = "sleep 600 & echo $$ $!; "


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return stat.read().rpartition(") ")[2][0] != "Z"
    except (FileNotFoundError, ProcessLookupError):
        return False


class Run(Case):
    def shell(self, script, *options, **expected):
        return self.rondo("run", "-n", 3, *options, "--", "sh", "-c", script, **expected)

    def start(self, script):
        job = subprocess.Popen([RONDO, "run", "-n", "3", "sh", "-c", script], text=True,
                               env=environment(), stdout=subprocess.PIPE)
        self.addCleanup(job.__exit__, None, None, None)
        self.addCleanup(job.kill)
        return job, [pid for _ in range(3) for pid in job.stdout.readline().split()]

    def assertGone(self, pids):
        self.assertEqual(len(pids), 6)
        for _ in range(1000):
            if not any(map(is_running, pids)):
                return
            time.sleep(0.01)
        self.fail("processes were left behind")

    def test_ranks_and_topology(self):
        done = self.shell("echo $RONDO_RANK/$RONDO_SIZE/$RONDO_TOPOLOGY", "-t", "ring:3")
        self.assertEqual(sorted(done.stdout.split()), [f"{r}/3/ring:3" for r in range(3)])

    def test_the_variables_of_torch_scripts(self):
        done = self.shell("echo $RANK/$LOCAL_RANK/$WORLD_SIZE/$LOCAL_WORLD_SIZE "
                          "$MASTER_ADDR:$MASTER_PORT", RANK=7, MASTER_PORT=1)
        ranks, stores = zip(*map(str.split, done.stdout.splitlines()))
        self.assertEqual(sorted(ranks), [f"{r}/{r}/3/3" for r in range(3)])
        self.assertEqual(len(set(stores)), 1)
        self.assertRegex(stores[0], r"^127\.0\.0\.1:\d{4,5}$")

    def test_a_rank_may_make_itself_a_job_of_one(self):
        done = self.shell("RONDO_JOB=$RONDO_JOB-$RANK RONDO_RANK=0 RONDO_SIZE=1 "
                          f"exec {BIN / 'example-allreduce'}")
        self.assertEqual(done.stdout, "1 ranks, whose numbers add up to 0\n" * 3)

    def test_64_ranks(self):
        done = self.rondo("run", "-n", 64, BIN / "example-allreduce")
        self.assertEqual(done.stdout, "64 ranks, whose numbers add up to 2016\n")

    def test_a_failure_ends_the_rest(self):
        done = self.shell(WITH_CHILD + "touch up$RONDO_RANK; [ $RONDO_RANK = 1 ] || wait; "
                          "until [ -e up0 ] && [ -e up2 ]; do sleep 0.01; done; exit 7", status=7)
        self.assertIn("rank 1 exited with status 7", done.stderr)
        self.assertGone(done.stdout.split())

    def test_a_crash_outranks_the_errors_that_it_causes(self):
        done = self.shell("[ $RONDO_RANK = 2 ] || exit 1; kill -KILL $$", "--keep-going",
                          status=128 + signal.SIGKILL)
        self.assertIn("rank 2 was killed by signal 9", done.stderr)

    def test_keep_going(self):
        done = self.shell("[ $RONDO_RANK = 0 ] && exit 3; sleep 1.3; echo on", "--keep-going",
                          status=3)
        self.assertEqual(done.stdout, "on\non\n")

    def test_success_leaves_nothing_behind(self):
        self.assertGone(self.shell(WITH_CHILD).stdout.split())

    def test_signals_are_passed_on(self):
        job, pids = self.start("trap 'echo got; exit 5' TERM; " + WITH_CHILD + "wait")
        job.terminate()
        self.assertEqual(job.stdout.read(), "got\n" * 3)
        self.assertEqual(job.wait(), 5)
        self.assertGone(pids)

    def test_a_signal_outranks_the_errors_that_it_causes(self):
        for others, status in (("sleep 0.3; exit 143", 143), ("sleep 60", 1)):
            job, _ = self.start(f"trap '[ $RONDO_RANK = 0 ] && exit 1; {others}' TERM; "
                                + WITH_CHILD + "wait")
            job.terminate()
            self.assertEqual(job.wait(), status)

    def test_killing_the_command_kills_everything(self):
        job, pids = self.start(WITH_CHILD + "wait")
        os.kill(job.pid, signal.SIGKILL)
        self.assertGone(pids)

    def test_bad_usage(self):
        self.assertRefused(["run", "-n", 2], "usage")
        self.assertRefused(["run", "true"], "how many ranks")
        self.assertRefused(["run", "-n", 0, "true"], "from 1 to")
        self.assertRefused(["run", "-n", 3, "-t", "ring:4", "true"], "4 nodes")
        self.assertRefused(["run", "-n", 2, "./no-such-program"], "no-such-program")


if __name__ == "__main__":
    unittest.main()
