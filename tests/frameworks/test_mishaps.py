"""PyTorch under rondo launch, when a rank raises, a cable is pulled or a machine restarts."""
import json
import subprocess
import sys
import unittest

from python_lab import PythonLab
from remote import disturb_ring

# With an argument, it trains for that many steps in one process.
TRAINING = """
import os, sys, time, torch

torch.manual_seed(0)
torch.set_default_dtype(torch.float64)
points = torch.rand(480, 2) * 2 - 1
model = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.002, momentum=0.9)

def backward(own):
    (model(own)[:, 0] - own.norm(dim=1)).square().mean().backward()

if sys.argv[1:]:
    for steps in range(1, int(sys.argv[1]) + 1):
        optimizer.zero_grad()
        backward(points)
        optimizer.step()
else:
    import rondo, rondo.torch
    comm, view, stops = rondo.init(), None, torch.zeros(1)
    replicas = rondo.torch.Replicas(comm, model, optimizer)

    def step():
        backward(points[comm.rank::comm.size])
        comm.allreduce(stops.fill_(os.path.exists("stop")))

    while not stops:
        replicas.step(step)
        if view != (view := (comm.size, len(comm.topology.cables))):
            print("view", *view)
        time.sleep(0.1)
    steps = replicas.steps
print("model", [steps, *torch.nn.utils.parameters_to_vector(model.parameters()).tolist()])
"""

RAISING = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(2, 2))
for step in range(100):
    if (step, dist.get_rank()) == (5, 2):
        raise ValueError("bad shard")
    model(torch.ones(2)).sum().backward()
"""


class Mishaps(unittest.TestCase):
    def setUp(self):
        self.lab = self.enterContext(PythonLab(4))

    def test_the_model_is_right_after_every_cable_and_a_restart(self):
        job = self.lab.type_in(["rondo", "launch", "-n", 4, "--restarts", 1, "python", "-c",
                                TRAINING])
        disturb_ring(self.lab, job)
        models = [json.loads(line.partition("model")[2]) for line in job.stdout if "model" in line]
        self.assertEqual(job.wait(), 0, job.stderr.read())
        self.assertEqual(models, [models[0]] * 4)
        alone = subprocess.check_output([sys.executable, "-c", TRAINING, str(models[0][0])])
        for found, right in zip(models[0], json.loads(alone.removeprefix(b"model")), strict=True):
            self.assertAlmostEqual(found, right, places=12)

    def test_the_rank_that_raises_is_named_on_rondo_and_on_gloo(self):
        lan = "-x", "MASTER_ADDR=127.0.0.1", "-x", "GLOO_SOCKET_IFNAME=lo", "--per-host", 4
        for options in (["--replace", "gloo"], ["--replace", "none", *lan]):
            job = self.lab.type_in(["rondo", "launch", "-n", 4, *options, "python", "-c", RAISING])
            errors = job.communicate(timeout=300)[1]
            self.assertEqual(job.returncode, 1, errors)
            self.assertRegex(errors, r"rondo launch: rank 2 on \w+ exited with status 1\..*\n"
                                     r"(  \| .*\n)*  \| .*ValueError: bad shard\n")
            self.assertNotRegex(errors, r"\[[013]\] .*Traceback")


if __name__ == "__main__":
    unittest.main()
