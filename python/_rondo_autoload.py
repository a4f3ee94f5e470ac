"""Makes "rondo" a back end of torch.distributed. PyTorch runs this whenever it is imported.

So it stands outside the package, and loads none of that until a program asks for the back end.
"""
import importlib
import os
from typing import Any, Iterator


def _create(options: Any, backend_options: object) -> object:
    from rondo.torch._starting import create_process_group
    return create_process_group(options)


def _stand_in_for_the_tcp_store() -> None:
    """Without MASTER_ADDR, PyTorch's usual way to meet can only fail. Ranks that know their cables,
    as those of `rondo launch` do, meet over those."""
    handlers = importlib.import_module("torch.distributed.rendezvous")._rendezvous_handlers
    usual = handlers["env"]

    def meet(url: str, **options: object) -> Iterator[tuple[object, int, int]]:
        if os.environ.get("MASTER_ADDR") or not os.environ.get("RONDO_CLUSTER"):
            yield from usual(url, **options)
        else:
            from rondo.torch._starting import join_job
            yield join_job()
    handlers["env"] = meet


def register() -> None:
    import torch.distributed as dist
    if dist.is_available() and "rondo" not in dist.Backend.backend_list:
        dist.Backend.register_backend("rondo", _create, extended_api=True, devices=["cpu", "cuda"])
        _stand_in_for_the_tcp_store()
