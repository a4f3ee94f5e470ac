"""The launchers say when a program's traffic goes past rondo. PyTorch itself is only imitated."""
import subprocess
import unittest

from remote import LINE, RemoteCase
from side_by_side import load_tests  # noqa: F401
from support import BIN, SANITIZED, SOURCE, Case

GLOO, NCCL = "pt_gloo_runloop", "pt_nccl_watchdg"
LACKS = "Python has PyTorch but lacks rondo"
STATS = "the statistics lack the traffic that bypassed rondo:\n"
SYSTEM_PYTHON = "/usr/bin/python3"  # which the lab's user may run


def furnish(folder, has_rondo):
    """Makes `folder/venv`, with a mock of PyTorch, and `folder/train.py`, which runs in it."""
    subprocess.run([SYSTEM_PYTHON, "-m", "venv", "--without-pip", folder / "venv"], check=True)
    [packages] = folder.glob("venv/lib/*/site-packages")
    (packages / "torch").mkdir()
    (packages / "torch/__init__.py").touch()
    (packages / "torch/libtorch_python.so").write_text("never run")
    if has_rondo:
        (packages / "_rondo_autoload.py").touch()
    script = (SOURCE / "tests/system/like_pytorch.py").read_text()
    (folder / "train.py").write_text(f"#!venv/bin/python\n{script}")
    (folder / "train.py").chmod(0o755)


class Run(Case):
    def said(self, *words, has_rondo=True, ranks=2, **settings):
        if not (self.folder / "venv").exists():
            furnish(self.folder, has_rondo)
        return self.rondo("run", "-n", ranks, *words, **settings).stderr

    def test_a_python_that_lacks_rondo_is_the_one_cause(self):
        self.assertRegex(self.said("venv/bin/python", "train.py", GLOO, has_rondo=False),
                         f"^rondo run: on ranks 0-1, {LACKS}, .* Install .*\n$")

    def test_wrappers(self):
        script = """case $RANK in
            0) env X=1 PATH=$PWD/venv/bin python -u train.py ;;
            1) PYTHONPATH=extra ./train.py ;;
            2) PYTHONPATH=extra venv/bin/python -I train.py ;;
            3) venv/bin/python -c 'import os; os.chdir("extra"); exec(open("../train.py").read())'
        esac; true"""
        (self.folder / "extra").mkdir()
        self.write("extra/_rondo_autoload.py", "")
        self.assertRegex(self.said("sh", "-c", script, has_rondo=False, ranks=4),
                         f"^rondo run: on ranks 0, 2-3, {LACKS}.*\n$")

    def test_pytorch_is_told_to_load_no_back_ends(self):
        self.assertRegex(self.said("env", "TORCH_DEVICE_BACKEND_AUTOLOAD=0", "./train.py", GLOO),
                         "^rondo run: on ranks 0-1, TORCH_DEVICE_BACKEND_AUTOLOAD .* Unset .*\n$")

    def test_real_groups(self):
        said = self.said("sh", "-c", f"./train.py {GLOO} $([ $RANK = 0 ] || echo {NCCL})")
        self.assertRegex(said, "^rondo run: on ranks 0-1, the program has made a real Gloo .*\n"
                               "rondo run: on rank 1, the program has made a real NCCL .*\n$")

    @unittest.skipIf(SANITIZED, "a sanitized library needs sanitized programs")
    def test_nccl_is_no_bypass_where_rondo_stands_in_for_it(self):
        self.assertRegex(self.said("--replace", "gloo,nccl", "./train.py", GLOO, NCCL),
                         "^rondo run: on ranks 0-1, the program has made a real Gloo .*\n$")

    @unittest.skipIf(SANITIZED, "likewise")
    def test_with_nccl_alone_gloo_is_meant_but_a_lost_preload_is_not(self):
        self.assertRegex(self.said("--replace", "nccl", "env", "-u", "LD_PRELOAD", "./train.py",
                                   GLOO, NCCL),
                         "^rondo run: on ranks 0-1, the program has made a real NCCL .*\n$")

    def test_statistics_end_with_it(self):
        said = self.said("--stats", "sh", "-c", f"./train.py {GLOO}; {BIN / 'example-allreduce'}")
        self.assertRegex(said, f"(?s)real Gloo.*the job took.*{STATS}  On ranks 0-1, [^\n]*Gloo")

    def test_only_statistics_mention_what_the_user_asked_for(self):
        words = "--replace", "none", "./train.py", GLOO
        self.assertEqual(self.said(*words), "")
        self.assertEqual(self.said("--stats", *words),
                         f"rondo run: {STATS}  On ranks 0-1, the program has made a real Gloo "
                         "group.\n")

    def test_a_program_that_has_rondo_is_left_in_peace(self):
        self.assertEqual(self.said("--stats", "./train.py", "pt_autograd_0", "pt_tcpstore_uv",
                                   RONDO_LIBRARY=self.write("librondo.so.0", "never run")), "")

    def test_ranks_that_make_no_group_work_alone(self):
        self.assertRegex(self.said("./train.py"), "^rondo run: on ranks 0-1, .* works alone.*\n$")

    def test_a_job_that_fails_may_not_have_got_that_far(self):
        self.assertNotIn("alone", self.said("sh", "-c", "./train.py; false", status=1))

    def test_so_are_a_lone_rank_and_a_program_without_pytorch(self):
        self.assertEqual(self.said("./train.py", GLOO, has_rondo=False, ranks=1), "")
        self.assertEqual(self.said("venv/bin/python", "-c", "import time; time.sleep(1)"), "")


class Launch(RemoteCase):
    def test_one_machine_lacks_rondo_and_the_job_hangs(self):
        self.build(LINE, lan=False)
        for host in range(3):
            furnish(self.lab.home(host), has_rondo=host != 1)
            self.lab.give(self.lab.home(host))
        job = self.lab.type_in(["rondo", "launch", "-n", 6, "--per-host", 2, "--stats", "-x",
                                "UNTIL=done", "timeout", 60, "./train.py"])
        ranks = rf"ranks (0-1|2-3|4-5) \({self.names[1]}\), {LACKS}"
        self.assertRegex(job.stderr.readline(), f"^rondo launch: on {ranks}")
        for host in range(3):
            (self.lab.home(host) / "done").touch()
        self.assertRegex(self.finish(job).stderr, f"^rondo launch: {STATS}  On {ranks}.\n$")
        self.assertNothingIsLeft()


if __name__ == "__main__":
    unittest.main()
