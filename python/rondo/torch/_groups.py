"""Makes PyTorch's groups, with rondo on the devices for which they name it, or name Gloo.

A group in which rondo stands in for Gloo keeps Gloo's name, since programs go by that name.
"""
import functools
import os
import sys
from datetime import timedelta
from typing import Any, Iterable, Sequence

import torch
import torch.distributed as dist

import _rondo_torch_internals as internals

from . import _handles, _kernels, _methods
from ._backend import Backend
from ._kernels import CPU, CUDA, device_backend
from ._methods import Method, group_backend
from ._replacing import has_nccl_built_in, replaced, require_nccl_front
from ._starting import split_backend, start_backend, start_job_for_nccl
from ._store import PrefixStore, Store

_TYPES = dist.ProcessGroup.BackendType


@functools.cache
def _announce(news: str) -> None:
    print(news, file=sys.stderr, flush=True)


def _attach(group: dist.ProcessGroup, backend: Backend, devices: Iterable[torch.device]) -> None:
    """C++ keeps one back end of each type, takes one of Gloo's type for Gloo's class, and keeps a
    group's name in its back ends."""
    has_others = bool(internals.devices_of(group))
    labels = (group.group_name, group.group_desc) if has_others else None
    placeholder = _kernels.new_placeholder(backend)
    kind = _TYPES.UNDEFINED if has_others else _TYPES.CUSTOM
    for device in devices:
        internals.REGISTER_BACKEND.value(group, device, kind, placeholder)
    if labels:
        _label(group, *labels)
    else:
        internals.SET_DEFAULT_BACKEND.value(group, kind)


def _label(group: dist.ProcessGroup, name: str, description: str) -> None:
    internals.SET_GROUP_NAME.value(group, name)
    internals.SET_GROUP_DESCRIPTION.value(group, description)


def _bare_group(store: Store, backend: Backend) -> dist.ProcessGroup:
    comm = backend.communicator
    return dist.ProcessGroup(store, comm.rank, comm.size)


def _global_ranks(arguments: dict[str, Any]) -> list[int]:
    """PyTorch lists none for the default group, nor for a second world with numbers of its own."""
    if arguments["group_desc"] == "default_pg":
        return list(range(arguments["group_size"]))
    return list(arguments["global_ranks_in_group"])


def _make_alone(usual: Method, arguments: dict[str, Any], name: str,
                devices: list[torch.device]) -> Any:
    """PyTorch takes a whole group from a plug-in, and then adds no Gloo group to debug it."""
    def create(options: Any, backend_options: object) -> dist.ProcessGroup:
        backend = start_backend(name, options.store, options.group_rank, options.group_size,
                                _global_ranks(arguments), options.timeout)
        group = _bare_group(options.store, backend)
        if arguments["device_id"]:
            group.bound_device_id = arguments["device_id"]
        _attach(group, backend, devices)
        return group

    dist.Backend.register_backend("rondo", create, extended_api=True, devices=["cpu", "cuda"])
    try:
        return usual(**{**arguments, "backend": "rondo"})
    finally:
        del internals.PLUGINS.value["RONDO"]


def _make_beside(usual: Method, arguments: dict[str, Any], name: str, devices: list[torch.device],
                 others: dict[str, str]) -> Any:
    config = ",".join(f"{device}:{backend}" for device, backend in others.items())
    group, store = usual(**{**arguments, "backend": config})
    if store is not None and not group_backend(group):
        backend = start_backend(name, store, group.rank(), group.size(),
                                _global_ranks(arguments), arguments["timeout"])
        _attach(group, backend, devices)
    return group, store


def _is_world_of_processes(arguments: dict[str, Any]) -> bool:
    """MPI's world has no size yet, and a fake one has no other processes."""
    return (not dist.is_initialized() and arguments["group_size"] > 1
            and "fake" not in arguments["backend"])


def _prepare_nccl(arguments: dict[str, Any]) -> None:
    """Whatever the default group's back end: the program may also call NCCL by itself."""
    require_nccl_front()
    if dist.is_nccl_available() and has_nccl_built_in():
        print("rondo: this PyTorch has NCCL built in, so its own NCCL groups bypass rondo; install "
              "a build that links libnccl.so.2, such as PyPI's", file=sys.stderr, flush=True)
    elif arguments["group_rank"] == 0:
        _announce("rondo stands in for NCCL in this job")
    # The watchdog waits five times this before it ends a failed process, whose stream is held back
    # only for seconds.
    os.environ.setdefault("TORCH_NCCL_WAIT_TIMEOUT_DUMP_MILSEC", "100")
    _methods.install_endings()
    start_job_for_nccl(PrefixStore("rondo-nccl/", arguments["store"]), arguments["group_rank"],
                       arguments["group_size"], arguments["timeout"])


def make_group(usual: Method, arguments: dict[str, Any]) -> Any:
    """Stands in for the function by which PyTorch makes every group. All ranks call it."""
    if "nccl" in replaced() and _is_world_of_processes(arguments):
        _prepare_nccl(arguments)
    taken = {"rondo"} | (replaced() & {"gloo"})
    config = internals.BACKEND_CONFIG.value(arguments["backend"])
    wanted = config.get_device_backend_map()
    others = {device: backend for device, backend in wanted.items() if backend not in taken}
    devices = [torch.device(device) for device in wanted if device not in others]
    if not devices:
        return usual(**arguments)
    if not set(devices) <= {CPU, CUDA}:
        raise ValueError(f"rondo takes tensors only from cpu and cuda, not {str(config)!r}")
    name = "gloo" if "gloo" in taken & set(wanted.values()) else "rondo"
    if name == "gloo" and (dist.get_rank() if dist.is_initialized() else
                           arguments["group_rank"]) == 0:
        _announce("rondo stands in for Gloo in this job; RONDO_REPLACE=none turns that off")
    _install()
    known = set(internals.GROUP_BACKENDS.value)  # PyTorch hands out an old group for a known tag
    group, store = (_make_beside(usual, arguments, name, devices, others) if others else
                    _make_alone(usual, arguments, name, devices))
    if store is not None and group not in known:
        internals.GROUP_BACKENDS.value[group] = arguments["backend"], store
        internals.GROUP_CONFIGS.value[group] = str(config)
    return group, store


def _only_for(devices: list[torch.device], group: dist.ProcessGroup) -> dist.ProcessGroup:
    """A group with those devices' back ends, so that C++ does not meet the placeholder."""
    part = dist.ProcessGroup(group.get_group_store(), group.rank(), group.size())
    part.bound_device_id = group.bound_device_id
    for device in devices:
        backend = internals.GET_BACKEND.value(group, device)
        kind = dist.Backend.backend_type_map.get(backend.name(), _TYPES.CUSTOM)
        internals.REGISTER_BACKEND.value(part, device, kind, backend)
        internals.SET_DEFAULT_BACKEND.value(part, kind)
    _label(part, group.group_name, group.group_desc)
    return part


def _splitting(usual: Method) -> Method:
    def split_group(parent: dist.ProcessGroup, ranks: Sequence[int],
                    timeout: timedelta | None = None, opts: object = None,
                    group_name: str | None = None, group_desc: str | None = None,
                    device_types: Sequence[torch.device] | None = None) -> dist.ProcessGroup | None:
        """All of the parent's ranks call it, and those that are not among `ranks` get None."""
        wanted = device_types or internals.devices_of(parent)
        own = [device for device in wanted if device_backend(parent, device)]
        others = [device for device in wanted if device not in own]
        group = (usual(_only_for(others, parent), ranks, timeout, opts, group_name, group_desc)
                 if others else None)
        backend = group_backend(parent)
        if not own or not backend or parent.rank() not in ranks:
            return group
        part = split_backend(backend, ranks, timeout or backend.timeout)
        name = group_name or f"{parent.group_name}:split:{list(ranks)}"
        group = group or _bare_group(PrefixStore(f"{name}/", parent.get_group_store()), part)
        _attach(group, part, own)
        if not others:
            _label(group, name, group_desc or f"{parent.group_desc}:split")
        return group

    def choose(parent: dist.ProcessGroup, *args: Any, **kwargs: Any) -> Any:
        return (split_group if group_backend(parent) else usual)(parent, *args, **kwargs)
    return choose


def _never_rondo(usual: Method) -> Method:
    """A new group may be split from the default group's back end, but only from one in C++."""
    def split_source(*args: object) -> object:
        source = usual(*args)
        return None if isinstance(source, internals.BackendView) else source
    return split_source


def monitored_barrier(group: dist.ProcessGroup | None = None, timeout: timedelta | None = None,
                      wait_all_ranks: bool = False) -> None:
    """As torch.distributed.monitored_barrier, which up to 2.13 refuses every name but Gloo's.

    If some ranks do not come in time, every rank gets an error that names them.
    """
    group = group or dist.group.WORLD
    if isinstance(group, dist.ProcessGroup) and dist.get_backend(group) != "gloo" \
            and (backend := device_backend(group, CPU)):
        group.monitored_barrier(  # type: ignore[attr-defined]
            backend.timeout if timeout is None else timeout, wait_all_ranks)
    else:
        dist.distributed_c10d.monitored_barrier(group, timeout, wait_all_ranks)


def _naming_the_backend(usual: Method) -> Method:
    """DDP's C++ goes by the placeholder's type."""
    def logged_data(model: Any) -> Any:
        return {**usual(model), "backend_name": model.process_group.name()}
    return logged_data


@functools.cache
def _install() -> None:
    """Until a program has a group on rondo, PyTorch's classes and kernels stay as they are."""
    _kernels.install()
    _handles.install()
    _methods.install()
    internals.wrap(dist.ProcessGroup, "split_group", _splitting)
    internals.SPLIT_SOURCE.wrap(_never_rondo)
    internals.DDP_LOGGED_DATA.wrap(_naming_the_backend)
    dist.monitored_barrier = monitored_barrier
