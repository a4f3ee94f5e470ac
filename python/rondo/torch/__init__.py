"""The "rondo" back end of torch.distributed.

    torch.distributed.init_process_group("rondo")    # where PyTorch's ranks can reach rank 0
    rondo.torch.init_process_group()                 # where they cannot
"""
from datetime import timedelta

import torch.distributed as dist

import _rondo_autoload

from ._process_group import ProcessGroup
from ._replicas import Replicas
from ._starting import init_process_group

__all__ = ["ProcessGroup", "Replicas", "init_process_group", "monitored_barrier"]

_rondo_autoload.register()


def monitored_barrier(group: dist.ProcessGroup | None = None,
                      timeout: timedelta | None = None) -> None:
    """As torch.distributed.monitored_barrier, which refuses every back end but Gloo.

    If some ranks do not come in time, the job fails with an error that names them.
    """
    group = group or dist.group.WORLD
    if not isinstance(group, ProcessGroup):
        raise ValueError("monitored_barrier needs a group of the rondo back end")
    group.monitored_barrier(timeout)
