"""All that a replica must have in common with the others, as values that can be sent to them."""
import gc
import hashlib
from typing import Any, Mapping, Protocol, Sequence

import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import LRScheduler

import rondo

from ._serializing import is_data


class Stateful(Protocol):
    def state_dict(self) -> Mapping[str, Any]: ...

    def load_state_dict(self, state: Any, /) -> object: ...


def _data_in(fields: Mapping[str, Any]) -> dict[str, Any]:
    """The rest, such as a function, is part of the program, and each rank has its own."""
    return {name: value for name, value in fields.items() if name != "params" and is_data(value)}


def _exact_text(value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"[{', '.join(map(_exact_text, value))}]"
    if hasattr(value, "tolist"):
        return f"{value.dtype} {value.tolist()}"
    return repr(value)


def _form(tensor: Tensor) -> tuple[object, ...]:
    return tensor.shape, tensor.dtype, tensor.device, tensor.layout


def is_same(old: Tensor, new: Tensor) -> bool:
    if _form(old) != _form(new):
        return False
    if old.layout is not torch.strided:  # which torch.equal refuses
        return not (old - new).to_sparse().coalesce().values().any()
    return torch.equal(old, new)


def _replace(tensor: Tensor, value: Tensor) -> Tensor:
    """Writes in place where it can, since the program may hold views of the tensor."""
    value = value.to(tensor.device)
    if is_same(tensor, value):
        return tensor
    if _form(tensor) != _form(value) or tensor.layout is not torch.strided:
        return value.clone()
    with torch.inference_mode():
        tensor.data.copy_(value)
    return tensor


class TrainingState:
    """A model, its optimiser, the optimiser's schedulers, and whatever else the program names."""

    def __init__(self, model: nn.Module, optimizer: torch.optim.Optimizer,
                 extras: Sequence[Stateful]) -> None:
        self.model = model
        self.optimizer = optimizer
        self._extras = list(extras)
        self._schedulers: list[LRScheduler] = []
        self.find_schedulers()

    # ---- Tensors ----

    def _optimized(self) -> list[Tensor]:
        return [each for group in self.optimizer.param_groups for each in group["params"]]

    def parameters(self) -> list[Tensor]:
        """The optimiser may have more than the model, such as the temperature of a loss."""
        return list(dict.fromkeys([*self.model.parameters(), *self._optimized()]))

    def buffers(self) -> dict[str, Tensor]:
        return dict(self.model.named_buffers())

    def owner_of(self, buffer_name: str) -> tuple[nn.Module, str]:
        path, _, name = buffer_name.rpartition(".")
        return self.model.get_submodule(path), name

    def set_buffers(self, values: Mapping[str, Tensor], *, are_own: bool = False) -> None:
        """A buffer that is not persistent and has another shape is a cache, sized for its rank."""
        for full_name, value in values.items():
            module, name = self.owner_of(full_name)
            old = getattr(module, name, None)
            is_persistent = name not in module._non_persistent_buffers_set
            if not (are_own or is_persistent or (old is not None and old.shape == value.shape)):
                continue
            new = value.to(self.parameters()[0].device) if old is None else _replace(old, value)
            if new is not old:
                module.register_buffer(name, new, persistent=is_persistent)

    # ---- The optimiser ----

    def hyperparameters(self) -> list[dict[str, Any]]:
        return list(map(_data_in, self.optimizer.param_groups))

    def hyperparameter_digest(self) -> str:
        text = _exact_text([sorted(group.items()) for group in self.hyperparameters()])
        return hashlib.blake2b(text.encode(), digest_size=8).hexdigest()

    def set_hyperparameters(self, groups: Sequence[Mapping[str, Any]]) -> None:
        for group, values in zip(self.optimizer.param_groups, groups, strict=True):
            for name, value in values.items():
                if isinstance(value, Tensor) and isinstance(old := group.get(name), Tensor):
                    value = _replace(old, value)
                group[name] = value

    def find_schedulers(self) -> None:
        """An optimiser does not know its schedulers, so this looks among all objects.

        Ranks must list them in one order. That of their classes and their states serves, since
        each rank finds one before any step, and before it is sent another rank's state for it.
        """
        gc.collect()
        found = [each for each in gc.get_objects() if issubclass(type(each), LRScheduler)
                 and getattr(each, "optimizer", None) is self.optimizer
                 and each not in self._schedulers]
        self._schedulers += sorted(found, key=lambda each: (
            type(each).__qualname__, _exact_text(sorted(_data_in(vars(each)).items()))))

    def _save_optimizer(self) -> dict[str, Any]:
        saved = self.optimizer.state_dict()
        return {**saved, "param_groups": [{**_data_in(group), "params": group["params"]}
                                          for group in saved["param_groups"]]}

    def _group_members(self) -> list[list[int]]:
        indices = {parameter: index for index, parameter in enumerate(self.parameters())}
        return [[indices[each] for each in group["params"]]
                for group in self.optimizer.param_groups]

    def _add_missing_groups(self, saved: Mapping[str, Any]) -> None:
        """The others may have called add_param_group since the start, to unfreeze layers."""
        parameters = self.parameters()
        if len(parameters) != len(saved["parameters"]):
            raise rondo.MismatchError(
                f"this rank has {len(parameters)} parameters, and another has "
                f"{len(saved['parameters'])}; one that the optimiser gets later must be part of "
                "the model from the start")
        groups = list(zip(saved["optimizer"]["param_groups"], saved["members"], strict=True))
        for group, indices in groups[len(self.optimizer.param_groups):]:
            members: list[Any] = [parameters[index] for index in indices]
            if "param_names" in group:
                members = list(zip(group["param_names"], members, strict=True))
            self.optimizer.add_param_group({**group, "params": members})

    def _load_optimizer(self, saved: dict[str, Any]) -> None:
        groups = [{**own, **group} for own, group
                  in zip(self.optimizer.param_groups, saved["param_groups"], strict=True)]
        self.optimizer.load_state_dict({**saved, "param_groups": groups})
        # That has cast the state to its parameter's type, which the other ranks' need not have.
        for index, parameter in enumerate(self._optimized()):
            for name, value in saved["state"].get(index, {}).items():
                loaded = self.optimizer.state[parameter].get(name)
                if isinstance(loaded, Tensor) and loaded.dtype != value.dtype:
                    self.optimizer.state[parameter][name] = value.to(loaded.device)

    # ---- The whole ----

    def save(self, *, with_gradients: bool) -> dict[str, Any]:
        """torch.save writes a tensor once, however often it is listed."""
        return {
            "model": self.model.state_dict(),
            "modes": [module.training for module in self.model.modules()],
            "buffers": self.buffers(),
            "parameters": [(each.detach(), each.requires_grad,
                            each.grad if with_gradients else None) for each in self.parameters()],
            "optimizer": self._save_optimizer(),
            "members": self._group_members(),
            "schedulers": [(type(each).__qualname__, _data_in(vars(each)))
                           for each in self._schedulers],
            "extras": [each.state_dict() for each in self._extras]}

    def load(self, saved: Mapping[str, Any]) -> None:
        self._add_missing_groups(saved)
        self.set_buffers(saved["buffers"])
        self.model.load_state_dict(saved["model"])
        for module, is_training in zip(self.model.modules(), saved["modes"], strict=True):
            module.training = is_training
        for parameter, (value, requires_grad, gradient) in zip(self.parameters(),
                                                               saved["parameters"], strict=True):
            parameter.requires_grad_(requires_grad).detach().copy_(value)
            parameter.grad = None if gradient is None else gradient.to(parameter.device)
        self._load_optimizer(saved["optimizer"])
        # The program may make more of them before its first step, when the rank is sent all again.
        for scheduler, (kind, fields) in zip(self._schedulers, saved["schedulers"]):
            if type(scheduler).__qualname__ == kind:
                vars(scheduler).update(fields)
        for extra, state in zip(self._extras, saved["extras"], strict=True):
            extra.load_state_dict(state)
