"""Checks of whether the kernels would compute exactly what a model's torch code asks for."""

import inspect
from collections.abc import Iterable, Sequence

import numpy as np
import torch
from stable_baselines3.common.policies import BaseModel
from torch import nn

_CONSTRUCTING = ("__init__", "_get_constructor_parameters")


class UnsupportedError(Exception):
    """The kernels cannot train this model. The message says why, for the user."""


def require_stock(thing: object, stock: type, role: str) -> None:
    """`thing` must behave as `stock` does: a subclass may only bring its own constructor."""
    if not isinstance(thing, stock):
        raise UnsupportedError(f"the {role} is {type(thing).__name__}")
    namespaces = [vars(base) for base in type(thing).__mro__ if base not in stock.__mro__]
    for namespace in (*namespaces, vars(thing)):
        for name, value in namespace.items():
            if name not in _CONSTRUCTING and callable(value) and inspect.isfunction(getattr(stock, name, None)):
                raise UnsupportedError(f"the {role} overrides {name}()")


def require_not_overridden(model: object, hooks: Sequence[str], *, replaced: Sequence[str]) -> None:
    """The kernels never call `hooks`, so nobody may override them.

    Our class has its own version of each `replaced` method. A subclass may wrap that, but a user's class that comes
    after ours among the bases would be passed over.
    """
    packages = [base.__module__.partition(".")[0] for base in type(model).__mro__]
    for position, (base, package) in enumerate(zip(type(model).__mro__, packages, strict=True)):
        if package not in ("rlathlon", "stable_baselines3", "sb3_contrib"):
            for name in [*hooks, *replaced] if "rlathlon" in packages[:position] else hooks:
                if name in vars(base):
                    raise UnsupportedError(f"{base.__name__} overrides {name}()")
    for name in vars(model).keys() & set(hooks):
        raise UnsupportedError(f"the model overrides {name}()")


def layers_of(module: nn.Module) -> list[nn.Module]:
    if type(module) is not nn.Sequential:
        raise UnsupportedError(f"a network is a {type(module).__name__}")
    return list(module)


def require_same_layout(tables: Iterable[np.ndarray], target_tables: Iterable[np.ndarray]) -> None:
    if not all(map(np.array_equal, tables, target_tables)):
        raise UnsupportedError("a target network differs from the network that it follows")


def require_plain_parameters(policy: BaseModel) -> None:
    for parameter in policy.parameters():
        if parameter.device.type != "cpu":
            raise UnsupportedError(f"the policy is on {parameter.device}")
        if parameter.dtype != torch.float32:
            raise UnsupportedError(f"the policy's weights are {parameter.dtype}")
        if not parameter.requires_grad:
            raise UnsupportedError("some weights are frozen")
        if parameter._backward_hooks:
            raise UnsupportedError("a weight has a gradient hook")
    if any(_has_hooks(module) for module in policy.modules()):
        raise UnsupportedError("a layer has a hook")


def _has_hooks(module: nn.Module) -> bool:
    hooks = (module._forward_hooks, module._forward_pre_hooks, module._backward_hooks, module._backward_pre_hooks)
    return any(hooks)
