"""The tests of torch.distributed that come in PyTorch's wheel, with rondo in Gloo's place.

Their three ranks are forks, which spares each the import of PyTorch. Those that need a GPU skip
themselves. The arguments are unittest's, and RONDO_REPLACE=none runs the tests on Gloo itself.
"""
import multiprocessing
import os
import unittest
from unittest import mock

os.environ.update(BACKEND="gloo", WORLD_SIZE="3", OMP_NUM_THREADS="1", GLOO_SOCKET_IFNAME="lo")
IS_RONDO = os.environ.setdefault("RONDO_REPLACE", "gloo") == "gloo"

import torch._dynamo  # noqa: E402, F401
import torch.distributed as dist  # noqa: E402

with mock.patch("torch.testing._internal.common_distributed.skip_if_small_worldsize",
                lambda test: test):  # it wants eight ranks for tests that need three
    from torch.testing._internal.distributed import distributed_test as shipped  # noqa: E402


class Shipped(shipped.TestDistBackend, shipped.DistributedTest._DistTestBase):
    def setUp(self):
        if IS_RONDO and self._testMethodName == "test_ddp_logging_data_cpu":
            self.skipTest("it looks in DDP's log for Gloo's own settings")
        super().setUp()
        self._start_processes(multiprocessing.get_context("fork").Process)

    def run_test(self, *args):
        assert hasattr(dist.group.WORLD, "communicator") == IS_RONDO
        super().run_test(*args)

    def assertRaisesRegex(self, kind, pattern, *args, **kwargs):
        """rondo reports a barrier's timeout in its own words."""
        if IS_RONDO and "barrier" in self._current_test_name():
            pattern = "deadline|did not reach a monitored barrier"
        return super().assertRaisesRegex(kind, pattern, *args, **kwargs)


if __name__ == "__main__":
    unittest.main()
