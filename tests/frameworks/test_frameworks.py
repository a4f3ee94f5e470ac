"""The frameworks' plain scripts give under `rondo launch` what they give under torchrun with Gloo.

The scripts are in scripts/. Every rank reports its losses or tokens, and all are compared.
"""
import atexit
import json
import re
import shutil
import subprocess
import tempfile
import unittest
from functools import cache

from numpy.testing import assert_allclose

from python_lab import HERE, PythonLab
from bare_lab import Lan

SCRIPTS = HERE / "scripts"
# Sums in another order differ in their last bits, and a few steps of training keep that small.
ROUNDING = 1e-5
# DeepSpeed compiles an extension when it starts. All labs share one copy, to save that time.
EXTENSIONS = tempfile.TemporaryDirectory(prefix="rondo-test-")
EXTENSIONS_IN_LAB = "/run/extensions"
atexit.register(EXTENSIONS.cleanup)


class ScriptLab(PythonLab):
    def boot(self):
        super().boot()
        for host in range(self.hosts):
            shutil.copytree(SCRIPTS, self.home(host), dirs_exist_ok=True)
            self.give(self.home(host))
            subprocess.run(self.inside(host, [
                "sh", "-ec", 'mount --mkdir --bind "$0" "$1"; chmod 777 "$1"', EXTENSIONS.name,
                EXTENSIONS_IN_LAB]), check=True)


def results_in(output):
    return {int(rank): json.loads(results)
            for rank, results in re.findall(r"results of (\d+): (.*)", output)}


@cache
def with_gloo(script, ranks):
    """All on one host, since torchrun and Gloo cannot cross the cables."""
    with ScriptLab(2) as lab:
        return results_in(lab.run(
            ["python", "-m", "torch.distributed.run", "--local-addr", "127.0.0.1",
             "--nproc-per-node", ranks, *script.format(machines=1, per_host=ranks).split()],
            GLOO_SOCKET_IFNAME="lo", TORCH_EXTENSIONS_DIR=EXTENSIONS_IN_LAB))


class Framework:
    script = None  # with its arguments

    def launch(self, script, machines, per_host=1, lan=None, options=()):
        """The ranks' results, and the bytes on the cables and on the LAN."""
        with ScriptLab(machines, lan) as lab:
            output = lab.run(["rondo", "launch", "-n", machines * per_host, "--per-host", per_host,
                              "-x", f"TORCH_EXTENSIONS_DIR={EXTENSIONS_IN_LAB}", *options,
                              "--", "python",
                              *script.format(machines=machines, per_host=per_host).split()])
            return results_in(output), *lab.bytes_sent()

    def assertAsWithGloo(self, results, ranks):
        expected = with_gloo(self.script, ranks)
        self.assertCountEqual(results, range(ranks))
        for rank, own in results.items():
            self.assertCountEqual(own, expected[rank])
            for name, values in own.items():
                assert_allclose(values, expected[rank][name], rtol=ROUNDING, equal_nan=False,
                                err_msg=f"{name} on rank {rank}", strict=True)

    def check(self, machines, per_host=1, lan=None):
        results, on_cables, on_lan = self.launch(self.script, machines, per_host, lan)
        self.assertAsWithGloo(results, machines * per_host)
        self.assertLess(on_lan, on_cables / 100)

    def test_on_cables_alone(self):
        self.check(machines=4)

    def test_with_two_ranks_a_machine(self):
        self.check(machines=2, per_host=2)

    def test_beside_a_lan(self):
        self.check(machines=4, lan=Lan())


class Trainer(Framework, unittest.TestCase):
    script = "with_trainer.py"

    def test_with_eight_ranks_beside_a_lan(self):
        self.check(machines=4, per_host=2, lan=Lan())


class Accelerate(Framework, unittest.TestCase):
    script = "with_accelerate.py"

    def test_the_real_gloo_is_seen_on_the_lan(self):
        _, on_cables, on_lan = self.launch(self.script, machines=4, lan=Lan(), options=[
            "--replace", "none", "-x", "GLOO_SOCKET_IFNAME=lan0"])
        self.assertLess(on_cables, on_lan / 100)


class Lightning(Framework, unittest.TestCase):
    script = "with_lightning.py {machines} {per_host}"

    def test_separately_trained_models_do_not_pass(self):
        results, *_ = self.launch(f"separately.py {self.script}", machines=4)
        with self.assertRaisesRegex(AssertionError, "loss on rank"):
            self.assertAsWithGloo(results, 4)


class Fabric(Framework, unittest.TestCase):
    script = "with_fabric.py {machines} {per_host}"


class ZeroStage2(Framework, unittest.TestCase):
    script = "with_deepspeed.py 2"


class ZeroStage3(Framework, unittest.TestCase):
    script = "with_deepspeed.py 3"


class TensorParallel(Framework, unittest.TestCase):
    script = "with_tp_plan.py"


if __name__ == "__main__":
    unittest.main()
