"""Checks of whether our loops and tapes would do all that a model's own code asks for."""

import inspect
from collections.abc import Sequence
from typing import Any

import torch
from stable_baselines3.common.policies import BaseModel

from rlathlon.common.inputs.sources import is_library, is_library_module
from rlathlon.tape.errors import UnsupportedError

_CONSTRUCTING = ("__init__", "_get_constructor_parameters")


def require_stock(thing: object, stock: type, role: str) -> None:
    """`thing` must behave as `stock` does: a subclass may only bring its own constructor."""
    if not isinstance(thing, stock):
        raise UnsupportedError(f"the {role} is {type(thing).__name__}")
    namespaces = [vars(base) for base in type(thing).__mro__ if base not in stock.__mro__]
    for namespace in (*namespaces, vars(thing)):
        for name, value in namespace.items():
            if name not in _CONSTRUCTING and callable(value) and inspect.isfunction(getattr(stock, name, None)):
                raise UnsupportedError(f"the {role} overrides {name}()")


def require_not_overridden(thing: Any, *methods: str) -> None:
    """For methods that we never call."""
    for name in methods:
        if not is_library(getattr(thing, name)):
            raise UnsupportedError(f"{type(thing).__name__} overrides {name}()")


def passed_over(model: object, methods: Sequence[str]) -> str | None:
    """Our class has its own version of these. A subclass may wrap that, but we would not call a later base's."""
    is_after_ours = False
    for base in type(model).__mro__:
        is_after_ours |= base.__module__.startswith("rlathlon.")
        if is_after_ours and not is_library_module(base.__module__) and (own := vars(base).keys() & set(methods)):
            return f"{base.__name__} overrides {min(own)}()"
    return None


def require_plain_policy(policy: BaseModel) -> None:
    for parameter in policy.parameters():
        if not parameter.is_cpu:
            raise UnsupportedError(f"the policy is on {parameter.device}")
        if parameter.dtype != torch.float32:
            raise UnsupportedError(f"the policy's weights are {parameter.dtype}")
