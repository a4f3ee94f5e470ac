"""rondo run: environment, exit status, signals, and nothing left behind."""
import os
import signal
import subprocess
import time
import unittest

from support import BIN, BUILD, RONDO, Case, environment, python_sanitizer_settings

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

    def start(self, script, *options):
        job = subprocess.Popen([RONDO, "run", "-n", "3", *options, "sh", "-c", script], text=True,
                               env=environment(), stdout=subprocess.PIPE, stderr=subprocess.PIPE)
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

    def variables(self, *options, **settings):
        """Each rank's environment."""
        self.shell("env -0 > env$RONDO_RANK", *options, **settings)
        return [dict(entry.split("=", 1)
                     for entry in (self.folder / f"env{rank}").read_text().split("\0")[:-1])
                for rank in range(3)]

    def test_the_variables_of_torchrun(self):
        stale = dict.fromkeys(("RANK", "GROUP_RANK", "ROLE_NAME", "MASTER_ADDR", "MASTER_PORT",
                               "TORCHELASTIC_RUN_ID", "TORCHELASTIC_USE_AGENT_STORE",
                               "TORCHELASTIC_ERROR_FILE", "TORCHELASTIC_RESTART_COUNT"), 7)
        ranks = self.variables("--restarts", 2, **stale)
        self.assertRegex(ranks[0]["MASTER_PORT"], r"^\d{4,5}$")
        for rank, found in enumerate(ranks):
            expected = {
                "RANK": rank, "LOCAL_RANK": rank, "ROLE_RANK": rank, "GROUP_RANK": 0,
                "WORLD_SIZE": 3, "LOCAL_WORLD_SIZE": 3, "ROLE_WORLD_SIZE": 3, "GROUP_WORLD_SIZE": 1,
                "ROLE_NAME": "default", "MASTER_ADDR": "127.0.0.1",
                "MASTER_PORT": ranks[0]["MASTER_PORT"], "TORCHELASTIC_RUN_ID": found["RONDO_JOB"],
                "TORCHELASTIC_RESTART_COUNT": 0, "TORCHELASTIC_MAX_RESTARTS": 2,
                "TORCHELASTIC_USE_AGENT_STORE": False, "TORCHELASTIC_ERROR_FILE": None}
            self.assertEqual({name: str(found.get(name)) for name in expected},
                             {name: str(value) for name, value in expected.items()})

    def test_a_rank_that_is_started_again_sees_the_count(self):
        done = self.shell("[ $RANK = 1 ] || until [ -e up ]; do sleep 0.01; done; "
                          "[ $RANK$TORCHELASTIC_RESTART_COUNT != 10 ] || exit 1; "
                          "touch up; echo $RANK:$TORCHELASTIC_RESTART_COUNT:$RONDO_REJOIN",
                          "--restarts", 1)
        self.assertEqual(sorted(done.stdout.split()), ["0:0:", "1:1:1", "2:0:"])

    def test_what_rondo_stands_in_for(self):
        for options, variable, expected in (([], "", "gloo"), ([], " None", "none"),
                                            (["--replace", "GLOO, gloo "], "none", "gloo"),
                                            (["--replace=none"], "nonsense", "none")):
            self.assertEqual(self.variables(*options, RONDO_REPLACE=variable)[2]["RONDO_REPLACE"],
                             expected)
        for text in ("", ",", "glo", "gloo,none", "gloo;mpi", "nccl,none"):
            self.assertRefused(["run", "-n", 1, "--replace", text, "true"],
                               f"--replace must be gloo, nccl, gloo,nccl or none, not '{text}'")

    def test_only_a_job_that_asks_for_it_gets_the_stand_in_for_nccl(self):
        front = str((BUILD / "lib/rondo/libnccl.so.2").resolve())
        names = "RONDO_REPLACE", "LD_PRELOAD", "VLLM_NCCL_SO_PATH", "SGLANG_NCCL_SO_PATH"
        first = python_sanitizer_settings().get("LD_PRELOAD", "libm.so.6")
        for asked, expected in (("Nccl, gloo", ["gloo,nccl", f"{first}:{front}", front, front]),
                                ("nccl", ["nccl", f"{first}:{front}", front, front]),
                                ("gloo", ["gloo", first, None, None])):
            got = self.variables(RONDO_REPLACE=asked, LD_PRELOAD=first)[2]
            self.assertEqual([got.get(name) for name in names], expected)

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
                                + WITH_CHILD + "wait", "--grace", "2s")
            job.terminate()
            self.assertEqual(job.wait(), status)
        self.assertIn("killing the ranks that are still running after 2 s", job.stderr.read())

    def test_a_second_ctrl_c_ends_the_ranks_at_once(self):
        job, pids = self.start("trap '' INT; " + WITH_CHILD + "wait", "--grace", "900s")
        job.send_signal(signal.SIGINT)
        self.assertIn("the ranks have 900 s to end", job.stderr.readline())
        job.send_signal(signal.SIGINT)
        self.assertEqual(job.wait(), 128 + signal.SIGKILL)
        self.assertGone(pids)

    def test_killing_the_command_kills_everything(self):
        job, pids = self.start(WITH_CHILD + "wait")
        os.kill(job.pid, signal.SIGKILL)
        self.assertGone(pids)

    def test_bad_usage(self):
        self.assertRefused(["run", "-n", 2], "usage")
        self.assertRefused(["run", "-n", 1, "--grace", "long", "true"], "--grace takes a time")
        self.assertRefused(["run", "true"], "how many ranks")
        self.assertRefused(["run", "-n", 0, "true"], "from 1 to")
        self.assertRefused(["run", "-n", 3, "-t", "ring:4", "true"], "4 nodes")
        self.assertRefused(["run", "-n", 2, "./no-such-program"], "no-such-program")


if __name__ == "__main__":
    unittest.main()
