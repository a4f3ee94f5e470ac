"""Runs a script with a DDP that keeps each rank's gradients to itself: SCRIPT ARGUMENT..."""
import runpy
import sys

from torch.distributed.algorithms.ddp_comm_hooks.debugging_hooks import noop_hook
from torch.nn.parallel import DistributedDataParallel

usual = DistributedDataParallel.__init__


def without_averaging(self, *arguments, **options):
    usual(self, *arguments, **options)
    self.register_comm_hook(None, noop_hook)


DistributedDataParallel.__init__ = without_averaging
del sys.argv[0]
runpy.run_path(sys.argv[0], run_name="__main__")
