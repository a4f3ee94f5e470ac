"""llama.cpp's own programs, from one command, on cables with no addresses."""
import fcntl
import json
import os
import pty
import re
import select
import shutil
import signal
import termios

from llamas import FIRST_HOSTS_MODELS, MODELS, STOCK, Cluster, ring
from remote import await_line

import manual  # llamas has extended the path

MODEL = "-m", FIRST_HOSTS_MODELS / "smollm2.gguf"
QUESTION = "What is the capital of France?"
REQUEST = """
import sys, urllib.request
print(urllib.request.urlopen("http://127.0.0.1:8080/v1/chat/completions", sys.argv[1].encode())
      .read().decode())
"""


class Server(Cluster):
    client = "llama-server"

    def serve(self, options=None):
        job = self.start(*MODEL, "-c", 512, "--port", 8080, options=options)
        await_line(job, job.stderr, "listening on")
        return job

    def ask(self):
        request = {"messages": [{"role": "user", "content": QUESTION}], "temperature": 0,
                   "max_tokens": 12}
        answer = self.finish(self.lab.type_in(["python3", "-c", REQUEST, json.dumps(request)]))
        return json.loads(answer.stdout)["choices"][0]["message"]["content"]

    def test_it_answers_a_chat_request_and_starts_again_from_the_cache(self):
        self.build(ring(4))
        sent = [0]
        for _ in range(2):
            job = self.serve()
            sent.append(sum(self.lab.bytes_sent()))
            self.assertIn("Paris", self.ask())
            self.assertIn("Paris", self.ask())
            job.terminate()
            self.finish(job)
            self.assertNothingIsLeft()
            sent.append(sum(self.lab.bytes_sent()))
        self.assertLess(sent[3] - sent[2], 0.1 * sent[1])

    def test_a_signal_to_its_group_reaches_it_once(self):
        self.build(ring(2))
        job = self.lab.type_in(self.command(*MODEL, "-c", 512), start_new_session=True)
        await_line(job, job.stderr, "listening on")
        os.killpg(job.pid, signal.SIGTERM)
        self.assertNotIn("second interrupt", self.finish(job).stderr)

    def test_a_machine_dies_while_it_is_idle(self):
        self.build(ring(3))
        job = self.serve()
        self.assertIn("Paris", self.ask())
        self.lab.power_off(2)
        self.assertBlames(job, 2)


class Guide(Cluster):
    def install(self, host):
        """Only the first host has llama.cpp."""
        if host == 0:
            home = self.lab.home(0)
            shutil.copytree(STOCK, home / "llama.cpp/build/bin", symlinks=True)
            shutil.copy(MODELS / "smollm2.gguf", home / "model.gguf")
            self.lab.give(home)

    def test_its_commands(self):
        self.build(ring(4))
        pages = manual.steps("llama")
        (copy, _), (serve, (line,)), (ask, _) = pages.pop("llama")
        self.assertEqual(pages, {"README": [(serve, [])]})
        self.finish(self.lab.type_in(["sh", "-c", copy]))
        job = self.lab.type_in(["sh", "-c", f"exec {serve}"])
        self.assertIn(line.partition(" on ")[0], await_line(job, job.stderr, "listening on"))
        self.assertIn("Paris", self.finish(self.lab.type_in(["sh", "-c", ask])).stdout)
        job.send_signal(signal.SIGINT)
        self.finish(job)
        self.assertNothingIsLeft()


class Completion(Cluster):
    client = "llama-completion"

    def test_a_machine_dies_while_it_decodes(self):
        self.build(ring(3))
        job = self.start(*MODEL, "-c", 4096, "-p", "One\nTwo\n", "--ignore-eos", "-no-cnv",
                         until="Two")
        job.stdout.read(10)
        self.lab.power_off(1)
        self.assertBlames(job, 1)

    def test_a_server_is_killed_while_it_loads(self):
        self.build(ring(3), mbit=100)
        job = self.start(*MODEL, "-c", 256, "-p", "One", "-no-cnv")
        self.until(lambda: sum(self.lab.bytes_sent()) > 20e6)
        os.kill(self.server(2), signal.SIGKILL)
        self.assertBlames(job, 2)


class Bench(Cluster):
    client = "llama-bench"

    def test_it_makes_a_communicator_for_each_measurement(self):
        self.build(ring(3))
        done = self.finish(self.start(*MODEL, "-p", 16, "-n", 4, "-r", 1, "-o", "json"))
        self.assertEqual([(row["n_gen"], row["split_mode"], row["devices"])
                          for row in json.loads(done.stdout)],
                         [(tokens, "tensor", "RPC0/RPC1/RPC2") for tokens in (0, 4)])
        self.assertNotIn("through the client", done.stderr)


class Chat(Cluster):
    client = "llama-cli"

    def at_terminal(self, options):
        self.terminal, slave = pty.openpty()
        self.addCleanup(os.close, self.terminal)
        job = self.lab.type_in(self.command(*MODEL, "-c", 4096, "--temp", 0, options=options),
                               stdin=slave, stdout=slave, stderr=slave, start_new_session=True,
                               preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY))
        os.close(slave)
        return job

    def converse(self, keys, expected):
        os.write(self.terminal, keys.encode())
        shown = b""
        while not re.search(expected.encode(), shown, re.S):
            self.assertTrue(select.select([self.terminal], [], [], 120)[0], shown)
            shown += os.read(self.terminal, 4096)

    def check_ctrl_c(self, *options):
        job = self.at_terminal(options)
        self.converse("", "\n> ")
        self.converse("Write a very long story about a cat.\n", " the ")
        self.converse("\3", "\n> ")
        self.converse("/clear\n", "cleared.*\n> ")
        self.converse(f"{QUESTION}\n", "Paris.*\n> ")
        os.write(self.terminal, b"/exit\n")
        self.assertEqual(job.wait(60), 0)
        self.assertNothingIsLeft()

    def test_ctrl_c_ends_only_the_answer(self):
        self.build(ring(3))
        self.check_ctrl_c("-n", 3)

    def test_likewise_in_a_rehearsal(self):
        self.build(ring(2))
        self.check_ctrl_c("-t", "ring:3")
