"""The NCCL drop-in, under C programs on the stand-in for CUDA's driver.

The scenarios are in tests/nccl/ranks. tests/nccl/test_front.py has larger ones and more seeds."""
import json
import re
import signal
import tempfile
import unittest

from support import BIN, BUILD, RONDO, Case

STAND_IN = BUILD / "lib/stand-in"
RANKS = {"ring:3": 3, "ring:4": 4, "torus:2x3": 6}
UNHANDLED_CUDA_ERROR = 1

ORDER = ["calls_on_several_streams=24", "graphs_on_several_streams=12",
         "groups_on_several_streams=12", "default_streams=12"]
COMMUNICATORS = ["alone", "without_a_context", "subsets", "splits", "inits_in_a_group",
                 "beside_a_capture"]
ABORTS = ["abort_when_idle", "abort_a_receive", "abort_a_full_stream", "abort_a_collective"]

# A failed call holds its stream back for a quarter of this.
SHORT_GRACE = {"RONDO_FAILURE_TIMEOUT": "2s"}


class FrontCase(Case):
    command = RONDO
    # The launcher preloads the drop-in, which then comes before the sanitizer's library.
    settings = {"LD_LIBRARY_PATH": STAND_IN, "ASAN_OPTIONS": "verify_asan_link_order=0"}

    def words(self, topology, scenarios, *options, seconds=100):
        board = tempfile.mkdtemp(dir=self.folder) + "/board"
        return [self.command, "run", "-t", topology, "--replace", "gloo,nccl", *options, "--",
                BIN / "rank-nccl", board, seconds, *scenarios]

    def assertPassed(self, done, scenarios, ranks):
        self.assertEqual(sorted(re.findall(r"passed (\S+)", done.stdout)),
                         sorted(scenarios * ranks), done.stderr)

    def passes(self, topology, transport, *scenarios, seed=1, **settings):
        done = self.call(*self.words(topology, scenarios), RONDO_TRANSPORT=transport,
                         STAND_IN_SEED=seed, **settings)
        self.assertPassed(done, scenarios, RANKS[topology])

    def survivors_pass(self, topology, transport, scenario, seed=1, **settings):
        done = self.call(*self.words(topology, [scenario], "--keep-going"),
                         status=128 + signal.SIGKILL, RONDO_TRANSPORT=transport, STAND_IN_SEED=seed,
                         **settings)
        self.assertPassed(done, [scenario], RANKS[topology] - 1)
        self.assertEqual(len(re.findall(r"^rondo run: rank", done.stderr, re.M)), 1, done.stderr)

    def doctor(self, **options):
        """Each rank's report on the drop-in."""
        done = self.call(self.command, "doctor", "-t", "ring:2", "--nccl", "--json", **options)
        reports = [json.loads(line)["nccl"] for line in done.stdout.splitlines()]
        self.assertTrue(reports, done.stderr)
        return reports


class Results(FrontCase):
    def test_every_collective_type_and_operation(self):
        self.passes("ring:3", "tcp", "every_call=2", "special_8_bit_floats")
        self.passes("torus:2x3", "shm", "every_call=1")

    def test_calls_of_several_pieces(self):
        self.passes("ring:3", "shm", "large_calls=8")

    def test_order_on_streams_and_in_graphs(self):
        self.passes("ring:4", "shm", *ORDER, "replays=100")

    def test_random_programs(self):
        self.passes("ring:4", "tcp", "random_program=100")
        self.passes("torus:2x3", "shm", "random_program=60", seed=2)

    def test_messages(self):
        self.passes("ring:4", "tcp", "messages_in_order=1", "lopsided_groups=10",
                    "many_small_sends=100", "sends_outlive_their_communicator=2",
                    "exit_with_calls_under_way=2")


class Communicators(FrontCase):
    def test_ways_to_make_them(self):
        self.passes("ring:4", "shm", *COMMUNICATORS)

    def test_nothing_leaks(self):
        self.passes("ring:3", "tcp", "no_leaks=10")

    def test_bad_arguments_and_a_second_device(self):
        self.passes("ring:3", "shm", "bad_arguments", "small_services", STAND_IN_GPUS=2)


class Failures(FrontCase):
    def test_a_rank_is_killed_inside_a_replay(self):
        self.survivors_pass("ring:4", "tcp", "killed_in_a_replay=1")
        self.survivors_pass("ring:3", "shm", "killed_in_a_replay=3", **SHORT_GRACE)

    def test_ranks_that_differ(self):
        self.passes("ring:3", "shm", "collectives_differ=5", "messages_differ=3", "inits_differ",
                    **SHORT_GRACE)

    def test_aborts(self):
        self.passes("ring:4", "shm", *ABORTS, **SHORT_GRACE)


class Driver(FrontCase):
    def assertFirstCall(self, result, cause, **settings):
        done = self.rondo("run", "-n", 1, "--replace", "gloo,nccl", "--",
                          BIN / "rank-nccl-first-call", **settings)
        self.assertRegex(done.stdout, f"^{result} .*{cause}")

    def test_it_is_found_at_the_first_communicator(self):
        self.assertFirstCall(0, "")

    def test_it_does_not_load(self):
        self.write("libcuda.so.1", "")  # which also hides a real one
        self.assertFirstCall(UNHANDLED_CUDA_ERROR, "driver.*libcuda.so.1",
                             LD_LIBRARY_PATH=self.folder)

    def test_it_lacks_a_function(self):
        (self.folder / "libcuda.so.1").symlink_to(BUILD / "lib/librondo.so")
        self.assertFirstCall(UNHANDLED_CUDA_ERROR, "lacks cuInit", LD_LIBRARY_PATH=self.folder)

    def test_it_has_no_device(self):
        self.assertFirstCall(UNHANDLED_CUDA_ERROR, "cuInit.*no device", STAND_IN_GPUS=0)


class Doctor(FrontCase):
    def test_it_passes(self):
        for report in self.doctor():
            self.assertTrue(report["passed"], report)
            self.assertEqual({check["fault"] for check in report["checks"]}, {None})
            self.assertIn("Stand-in GPU", report["gpus"][1])
            self.assertGreater(report["allreduce"][0]["replayed_s"], 0)

    def test_it_fails_without_a_device(self):
        for report in self.doctor(status=1, STAND_IN_GPUS=0):
            self.assertFalse(report["passed"])
            self.assertIn("no device", report["gpus"][0])


if __name__ == "__main__":
    unittest.main()
