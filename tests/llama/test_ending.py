"""However it ends, it says why, and leaves nothing running."""
import os
import signal

from llamas import Cluster, ring
from side_by_side import load_tests  # noqa: F401

# The client's steps, and the words after which it is at that.
LOADING = ("upload", "reseed", "upload", "forever"), "done: reseed"
DECODING = ("sums", "forever"), "done: sums"
IDLE = ("sums", "wait"), "waiting"


class GgmlEnding(Cluster):
    def start_at(self, stage, where=None):
        steps, words = stage
        return self.start(*steps, options=(*(where or self.file), "--cache", 0), until=words)

    def test_a_killed_server(self):
        self.build(ring(4))
        for stage, host in (LOADING, 1), (DECODING, 2), (DECODING, 0), (IDLE, 3):
            with self.subTest(stage[0], host=host):
                job = self.start_at(stage)
                os.kill(self.server(host), signal.SIGKILL)
                self.assertBlames(job, host)

    def test_a_machine_whose_processes_all_die(self):
        self.build(ring(4))
        for stage, host in (LOADING, 2), (DECODING, 3), (IDLE, 1):
            with self.subTest(stage[0], host=host):
                job = self.start_at(stage)
                self.lab.crash(host)
                self.assertBlames(job, host)

    def check_power_cut(self, stage, host, lan):
        self.build(ring(4), lan)
        job = self.start_at(stage, ("-n", 4))
        self.lab.power_off(host)
        self.assertBlames(job, host)

    def test_a_power_cut_while_loading(self):
        self.check_power_cut(LOADING, 1, lan=False)

    def test_a_power_cut_while_decoding(self):
        self.check_power_cut(DECODING, 2, lan=False)

    def test_a_power_cut_while_idle(self):
        self.check_power_cut(IDLE, 2, lan=True)

    def test_a_server_that_stays_stopped(self):
        self.build(ring(3))
        job = self.start_at(IDLE)
        os.kill(self.server(1), signal.SIGSTOP)
        job.wait(60)
        self.assertBlames(job, 1)

    def test_a_pulled_cable(self):
        self.build(ring(3))
        job = self.start_at(DECODING)
        self.lab.set_cable(1, "down")
        self.assertRegex(self.finish(job, 1).stderr, rf"cable .*{self.names[2]}.* is cut")
        self.assertNothingIsLeft()

    def test_a_client_that_is_killed(self):
        self.build(ring(3))
        job = self.start_at(DECODING)
        os.kill(*self.pids(0, self.client), signal.SIGKILL)
        errors = self.finish(job, 128 + signal.SIGKILL).stderr
        self.assertIn("rpc-client was killed by signal 9", errors)
        self.assertNotIn("server on", errors)
        self.assertNothingIsLeft()

    def test_a_signal_to_the_command(self):
        self.build(ring(3))
        for where in self.file, ("-t", "ring:3"):
            for number, stage in ((signal.SIGKILL, IDLE), (signal.SIGKILL, DECODING),
                                  (signal.SIGTERM, LOADING), (signal.SIGHUP, IDLE)):
                with self.subTest(number.name, where=where, steps=stage[0]):
                    job = self.start_at(stage, where)
                    job.send_signal(number)
                    self.assertIn(job.wait(60), (-number, 128 + number))
                    self.assertNothingIsLeft()
