"""Lets rondo take over torch.distributed's groups and store. PyTorch runs this on every import.

So it stands outside the package, and loads none of that until a program needs it. A program needs
it only if it names the back end "rondo", or if a RONDO_ variable asks for it.
"""
import atexit
import functools
import inspect
import os
from typing import Any, Callable, Iterator

import torch.distributed as dist

import _rondo_torch_internals as internals

Function = Callable[..., Any]

# These run after the program's own exit handlers, which may still use its groups.
exit_handlers: list[Callable[[], None]] = []


def _may_concern_rondo(backend: object) -> bool:
    replaced = os.environ.get("RONDO_REPLACE", "").strip().lower()
    return replaced not in ("", "none") or "rondo" in str(backend).lower()


def _offering_groups(usual: Function) -> Function:
    def new_group(*args: Any, **kwargs: Any) -> Any:
        call = inspect.signature(usual).bind(*args, **kwargs)
        if not _may_concern_rondo(call.arguments.get("backend", "rondo")):
            return usual(*args, **kwargs)
        internals.check()
        from rondo.torch._groups import make_group
        call.apply_defaults()
        return make_group(usual, call.arguments)
    return new_group


def _offering_store(usual: Function) -> Function:
    def meet(url: str, **options: Any) -> Iterator[Any]:
        if os.environ.get("RONDO_JOB") or os.environ.get("RONDO_CLUSTER"):
            from rondo.torch._rendezvous import meet_over_cables
            if meeting := meet_over_cables(url, options.get("timeout")):
                yield meeting
                return
        yield from usual(url, **options)
    return meet


def _refuse_to_start(error: Exception) -> None:
    """Without its hooks rondo would never hear of a group, and the program would run on Gloo."""
    usual = dist.init_process_group

    @functools.wraps(usual)
    def init_process_group(backend: str | None = None, *args: Any, **kwargs: Any) -> None:
        if _may_concern_rondo(backend):
            raise error
        usual(backend, *args, **kwargs)
    dist.init_process_group = dist.distributed_c10d.init_process_group = init_process_group


@functools.cache
def register() -> None:
    if not dist.is_available():
        return
    atexit.register(lambda: [handler() for handler in exit_handlers])
    try:
        handlers, plugins = internals.RENDEZVOUS_HANDLERS.value, internals.PLUGINS.value
        internals.NEW_GROUP.wrap(_offering_groups)
    except internals.UnsupportedVersionError as error:
        _refuse_to_start(error)
        return
    for scheme in ("env", "tcp"):
        handlers[scheme] = _offering_store(handlers[scheme])
    # PyTorch learns just the name. While it knows of any plug-in, it sets up Gloo's groups wrongly.
    dist.Backend.register_backend("rondo", None, devices=["cpu", "cuda"])
    del plugins["RONDO"]
