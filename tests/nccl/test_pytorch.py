"""PyTorch's CUDA wheel, with backend="nccl"."""
import re
import shutil
import signal
import sys
import unittest

from clients import DRIVER, HERE, PROGRAMS, RUNTIME, ClientCase, OnEachShape, passed

sys.path.append(str(HERE.parent / "frameworks"))
from python_lab import PythonLab  # noqa: E402
from ssh_lab import HOME  # noqa: E402


class TorchCalls(OnEachShape, ClientCase):
    def check(self, shape, size, furthest):
        self.assertPasses(size, shape, "torch_calls.py", furthest)


class TorchLosesARank(OnEachShape, ClientCase):
    def check(self, shape, size, furthest):
        self.assertServesNoFailedResult(shape, size, "pytorch")


class TorchHandlesTheLoss(OnEachShape, ClientCase):
    def lose(self, shape, size, sign, timeout):
        done = self.job(shape, "losing.py", sign, options=["--keep-going"],
                        status=128 + signal.SIGKILL, RONDO_FAILURE_TIMEOUT=timeout,
                        TORCH_NCCL_ASYNC_ERROR_HANDLING=0)
        errors = dict(re.findall(r"rank (\d+) got (.*)", done.stdout))
        self.assertCountEqual(map(int, errors), set(range(size)) - {1}, done.stderr)
        for error in errors.values():
            self.assertRegex(error, r"ncclRemoteError.*Last error:.*rank 1\b")
        self.assertNotIn("Traceback", done.stderr)

    def check(self, shape, size, furthest):
        """The job's own time is up long before the failure timeout."""
        self.lose(shape, size, "SIGKILL", "1000s")

    def test_a_frozen_one(self):
        self.lose("ring:4", 4, "SIGSTOP", "4s")


class TorchEndings(ClientCase):
    def test_the_last_checkpoint_survives_another_ranks_exception(self):
        """With --keep-going, so that the watchdog alone has to stop the loop."""
        done = self.job("ring:3", "saving.py", "checkpoint", options=["--keep-going"], status=1)
        last_two = ["9.0\n", "12.0\n"]  # since the failure may overtake the last good call
        self.assertIn((self.folder / "checkpoint").read_text(), last_two, done.stderr)

    def test_an_abort_releases_no_failed_output(self):
        """Under torchrun the watchdog aborts too, before it ends the process."""
        done = self.job("ring:2", "cutting_short.py", "abort", status=1)
        self.assertRegex(done.stderr, "this process ends .* has been destroyed or aborted")
        self.assertNotIn("reads", done.stdout)

    def test_a_failed_replay_does_not_hide_the_exception_before_it(self):
        done = self.job("ring:2", "cutting_short.py", "exception", status=1)
        self.assertRegex(done.stderr, "(?s)ValueError: the true cause.*this process ends")

    def test_a_replay_that_the_exit_fails_leaves_the_status_alone(self):
        self.job("ring:2", "cutting_short.py", "exit", status=3)

    def test_a_rank_stays_for_its_last_collective(self):
        self.assertPasses(3, "ring:3", "leaving.py", "after_its_last_call")

    def test_a_rank_that_ends_before_the_first_communicator_is_named(self):
        done = self.job("ring:3", "leaving.py", "before_any_call", status=1)
        self.assertIn("waits for rank 1, which has ended", done.stderr)


class TorchLaunched(unittest.TestCase):
    def launch(self, *words):
        """As docs/guides/nccl.md does, but for the stand-ins for CUDA."""
        lab = self.enterContext(PythonLab(4))
        for host in range(lab.hosts):
            for folder in DRIVER, RUNTIME, PROGRAMS:
                shutil.copytree(folder, lab.home(host), dirs_exist_ok=True)
            lab.give(lab.home(host))
        return lab.run(["rondo", "launch", "-n", 4, "-x", f"LD_LIBRARY_PATH=/run/python/lib:{HOME}",
                        "-x", f"LD_PRELOAD={HOME}/libcudart.so.13", *words])

    def test_the_doctor(self):
        """Its status also judges the cables' speed, which here depends on the machine's load."""
        output = self.launch("--", "sh", "-c", "rondo doctor --nccl || true")
        self.assertIn("[0] nccl: passed", output)

    def test_on_cables_with_no_routes(self):
        output = self.launch("--replace", "gloo,nccl", "--", "python", "summing.py")
        self.assertEqual(passed(output), [0, 1, 2, 3], output)
        self.assertNotIn("real NCCL", output)


if __name__ == "__main__":
    unittest.main()
