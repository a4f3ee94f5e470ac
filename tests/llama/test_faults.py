"""A server that fails without dying is named, with the cause."""
import os
import signal
import subprocess
import time

from llamas import MODELS, STOCK, Rehearsal
from support import BIN

FAULTS = STOCK / "libfaults.so"
CLIENT = STOCK / "rpc-client"


class GgmlFaults(Rehearsal):
    def test_a_wrapper_of_bind_does_not_get_in_the_way(self):
        self.llama("ring:2", CLIENT, "sums", LD_PRELOAD=FAULTS, timeout=60)

    def test_a_device_that_does_not_start(self):
        done = self.llama("ring:3", CLIENT, "sums", LD_PRELOAD=FAULTS, FAULT="no device", status=1,
                          timeout=60)
        self.assertIn("server 1: Failed to create backend", done.stderr)
        self.assertIn("(rank 1) has stopped serving", done.stderr)

    def start(self, fault, *steps, **options):
        job = self.enterContext(subprocess.Popen(
            [BIN / "rondo", "llama", "-t", "ring:2", "--", CLIENT, *steps], text=True,
            env={**os.environ, "LD_PRELOAD": FAULTS, "FAULT": fault}, stderr=subprocess.PIPE,
            stdout=subprocess.DEVNULL, **options))
        self.addCleanup(job.kill)
        return job

    def test_a_server_that_drops_its_client(self):
        job = self.start("refuses", "upload", "verify")
        self.assertRegex(job.communicate(timeout=60)[1], "server 1: .*out of buffer bounds")
        self.assertNotEqual(job.returncode, 0)

    def test_one_signal_ends_a_start_in_a_scripts_background(self):
        job = self.start("slow start", "sums",
                         preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_IGN))
        time.sleep(1)
        job.terminate()
        job.communicate(timeout=60)  # which waits for all that have the pipe
        self.assertIn(job.returncode, (-signal.SIGTERM, 128 + signal.SIGTERM))


class Memory(Rehearsal):
    def test_a_lack_of_it_is_no_refusal(self):
        for split, status in ("tensor", 128 + signal.SIGABRT), ("layer", 1):
            done = self.llama("ring:3", STOCK / "llama-completion", "-m", MODELS / "smollm2.gguf",
                              "-sm", split, "-c", 256, LD_PRELOAD=FAULTS, FAULT="no memory",
                              status=status)
            self.assertIn("(rank 1) has too little memory", done.stderr)
            self.assertNotIn("refuses", done.stderr)
