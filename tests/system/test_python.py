"""The Python package in the build tree. Its back end for PyTorch is tested in tests/pytorch."""
import functools
import json
import re
import signal
import subprocess
import sys
import textwrap
import unittest

import manual
from side_by_side import load_tests  # noqa: F401
from support import BUILD, SOURCE, Case, environment, python_sanitizer_settings


@functools.cache
def python():
    """Debian's NumPy is only for Debian's Python, and the stable ABI lets either load rondo."""
    for candidate in (sys.executable, "/usr/bin/python3"):
        if subprocess.run([candidate, "-c", "import numpy"], capture_output=True).returncode == 0:
            return candidate
    raise RuntimeError("these tests need NumPy; scripts/packages.sh test installs it")


class Python(Case):
    settings = {"PYTHONPATH": BUILD / "python", "PYTHONDONTWRITEBYTECODE": 1,
                "OPENBLAS_NUM_THREADS": 1, **python_sanitizer_settings()}

    def command(self, script):
        return [python(), "-c", "import os, signal, sys, time, rondo\n" + textwrap.dedent(script)]

    def job(self, ranks, script, **expected):
        return self.rondo("run", "-t", f"ring:{ranks}", "--keep-going", "--", *self.command(script),
                          **expected)

    def start(self, rank, script):
        settings = environment(RONDO_RANK=rank, RONDO_SIZE=2, RONDO_JOB=self.folder,
                               **self.settings)
        process = subprocess.Popen(self.command(script), env=settings, text=True,
                                   stdout=subprocess.PIPE, stderr=subprocess.PIPE)
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def test_registered_buffers(self):
        for script in ("registered.py", "registered_arrays.py"):
            done = self.rondo("run", "-n", 2, "--", python(), SOURCE / "tests/python" / script)
            self.assertEqual(done.stderr.count("OK"), 2, done.stderr)

    def test_the_api(self):
        for shape, progress in ((["-t", "ring:4"], "caller"), (["-t", "line:3"], "thread"),
                                (["-n", 1], "caller")):
            done = self.rondo("run", *shape, "--", python(), SOURCE / "tests/python/api.py",
                              RONDO_PROGRESS=progress)
            self.assertRegex(done.stderr, r"Ran \d\d tests")

    def test_the_manuals_programs(self):
        blocks = manual.programs("docs/guides/python.md", "python")
        self.assertGreater(len(blocks), 2)
        self.assertIn("[6. 6. 6. 6.]", self.job(4, "\n".join(blocks)).stdout)

    def test_the_programs_of_an_earlier_manual(self):
        script = (SOURCE / "tests/released/8282b1b/programs/manual.py").read_text()
        self.assertIn("[6. 6. 6. 6.]", self.job(4, script).stdout)

    def test_the_command(self):
        done = self.call(python(), "-m", "rondo", "topology", "-t", "ring:5", "--json")
        self.assertEqual(len(json.loads(done.stdout)["cables"]), 5)

    def test_the_version_and_the_statuses_are_the_librarys(self):
        header = (SOURCE / "include/rondo/status.h").read_text()
        statuses = [int(number) for number in re.findall(r"RONDO_\w+ = (\d+)", header)]
        version = self.rondo("--version").stdout.split()[1]
        done = self.call(*self.command(
            "print(rondo.__version__, [each.status for each in rondo.Error.__subclasses__()])"))
        self.assertEqual(done.stdout, f"{version} {statuses[1:]}\n")

    def test_recovery(self):
        done = self.job(4, """
            comm = rondo.init(failure_timeout="20s", bandwidth=1e9)
            if comm.rank == 1:
                os.kill(os.getpid(), signal.SIGKILL)
            request = None
            try:
                request = comm.iallreduce(bytearray(1))
                request.wait()
            except rondo.PeerFailedError:
                report = comm.recover()
            ranks = bytearray(comm.size)
            comm.allgather(bytes([report.old_rank]), ranks)
            if comm.rank == 2:
                print(report.lost, report.new_ranks, report.resume, list(ranks))
            """, status=128 + signal.SIGKILL)
        self.assertEqual(done.stdout, "[1] [0, -1, 1, 2] 0 [0, 2, 3]\n")

    def test_a_mismatch_and_a_timeout(self):
        done = self.job(3, """
            comm = rondo.init()
            try:
                comm.allreduce(bytearray(1 + comm.rank))
            except rondo.MismatchError:
                comm.recover()
            try:
                comm.barrier()  # a slow rank may still be in here when rank 0 gives up
                comm.timeout = 0.05 if comm.rank == 0 else None
                comm.receive(bytearray(1))
            except rondo.Error as error:
                os.write(1, f"{type(error).__name__} ".encode())
            """)
        self.assertEqual(sorted(done.stdout.split()), ["PeerFailedError"] * 2 + ["TimedOutError"])

    def test_an_uncaught_exception_reaches_the_other_ranks(self):
        for opening in ("comm = rondo.init()\nif True:", "with rondo.init() as comm:"):
            done = self.job(3, opening + "\n  1 / comm.rank\n  comm.barrier()", status=1)
            self.assertEqual(done.stderr.count("rank 0 ended with ZeroDivision"), 2, done.stderr)

    def test_ranks_that_end_early_still_relay(self):
        done = self.job(5, """
            comm = rondo.init()
            if comm.rank == 0:
                time.sleep(0.3)
                comm.send(b"late", 2)
            if comm.rank == 2:
                print(comm.receive(bytearray(4), 0).length)
            """)
        self.assertEqual((done.stdout, done.stderr), ("4\n", ""))

    def test_dropped_requests_for_a_rank_that_has_ended_fail_nothing(self):
        done = self.job(3, """
            comm = rondo.init()
            others = comm.split(comm.rank % 2)
            if comm.rank != 1:
                comm.ireceive(bytearray(1), 1)
                comm.isend(bytes(1 << 20), 1)
                time.sleep(0.3)
                others.iallreduce(total := bytearray([comm.rank])).wait()
                os.write(1, b"%d," % total[0])
            """)
        self.assertEqual((done.stdout, done.stderr), ("2,2,", ""))

    ENDINGS = {"sys.exit()": 0, "sys.exit('no disk')": 1, "1 / 0": 1,
               "threading.Thread(target=group.probe, daemon=True).start(); sys.exit()": 0}

    def test_however_a_rank_ends_it_still_relays(self):
        for ending, status in self.ENDINGS.items():
            with self.subTest(ending):
                done = self.rondo("run", "-t", "line:3", "--", *self.command(f"""
                    import threading
                    comm = rondo.init()
                    group, ends = comm.split(0), comm.split(comm.rank % 2)
                    if comm.rank == 1:
                        {ending}
                    time.sleep(0.3)
                    ends.allreduce(total := bytearray([comm.rank]))
                    os.write(1, b"%d," % total[0])
                    """), status=status)
                self.assertEqual(done.stdout, "2,2,", done.stderr)

    def test_however_a_rank_ends_those_that_wait_for_it_can_recover(self):
        waits = ("comm.barrier()", "comm.probe(1)", "group.barrier()", "comm.grow()")
        for (ending, status), wait in zip(self.ENDINGS.items(), waits):
            with self.subTest(ending):
                done = self.job(3, f"""
                    import threading
                    comm = rondo.init()
                    group = comm.split(0)
                    for root in range(3):  # so that the failure reaches no rank's earlier call
                        comm.reliable_broadcast(bytearray(1), root=root)
                    if comm.rank == 1:
                        time.sleep(0.2)
                        {ending}
                    try:
                        {wait}
                    except rondo.PeerFailedError:
                        os.write(1, b"%a" % comm.recover().lost)
                    comm.barrier()
                    """, status=status)
                self.assertEqual(done.stdout, "[1][1]", done.stderr)
                self.assertNotIn("atexit", done.stderr)

    def test_an_exception_ends_the_waits_of_threads_that_python_would_join(self):
        done = self.job(2, """
            import threading
            comm = rondo.init()
            if comm.rank == 0:
                threading.Thread(target=comm.probe).start()
                1 / 0
            comm.barrier()
            """, status=1)
        self.assertIn("rank 0 ended with ZeroDivisionError", done.stderr)

    def test_a_failed_rank_that_nobody_needs_ends(self):
        failed = self.start(0, "comm = rondo.init(); 1 / 0")
        self.start(1, "comm = rondo.init(); time.sleep(600)")
        self.assertEqual(failed.wait(60), 1)

    def test_a_forked_child_leaves_the_job_alone(self):
        done = self.job(3, """
            comm = rondo.init()
            if os.fork() == 0:
                comm.barrier()
            os.wait()
            comm.barrier()
            """)
        self.assertEqual(done.stderr.count("belongs to the process that forked"), 3)

    def test_ctrl_c_ends_a_wait(self):
        for wait in ("comm.allreduce(bytearray(9))", "comm.ibarrier().wait()", "comm.probe()",
                     "comm.close()"):
            waiter = self.start(0, f"""
                comm = rondo.init()
                signal.signal(signal.SIGALRM, signal.default_int_handler)
                signal.setitimer(signal.ITIMER_REAL, 0.1)
                {wait}""")
            other = self.start(1, "comm = rondo.init(); time.sleep(600)")
            self.assertRegex(waiter.communicate(timeout=60)[1], "KeyboardInterrupt\n$")
            other.kill()
            other.wait()

    def test_ctrl_c_ends_a_wait_for_the_job(self):
        lonely = self.start(0, """
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            signal.setitimer(signal.ITIMER_REAL, 0.1)
            rondo.init(connect_timeout=600)""")
        self.assertRegex(lonely.communicate(timeout=60)[1], "KeyboardInterrupt\n$")

    def test_a_handler_that_returns_lets_the_wait_go_on(self):
        done = self.job(3, """
            comm = rondo.init()
            def handle(_, frame):
                if frame.f_code.co_name != "barrier":
                    return signal.setitimer(signal.ITIMER_REAL, 0.5)
                try:
                    comm.barrier()
                except rondo.InvalidError as error:
                    print(error)
                open("handled", "w").close()
            if comm.rank == 0:
                signal.signal(signal.SIGALRM, handle)
                signal.setitimer(signal.ITIMER_REAL, 0.5)
            while comm.rank > 0 and not os.path.exists("handled"):
                time.sleep(0.01)
            comm.barrier()
            """)
        self.assertIn("may only abort", done.stdout)


if __name__ == "__main__":
    unittest.main()
