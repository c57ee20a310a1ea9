"""A compiled loop does the work of some methods without calling them, so it must not run where one is overridden."""

from collections.abc import Callable
from typing import Any, TypeVar

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm

Method = TypeVar("Method", bound=Callable[..., Any])
_MIRRORED: set[object] = {
    BaseAlgorithm._update_learning_rate,
    OffPolicyAlgorithm._on_step,
    OffPolicyAlgorithm._store_transition,
}


def mirrored(method: Method) -> Method:
    """Says that the kernels do the same as this method. A change to either needs the other too."""
    _MIRRORED.add(method)
    return method


def are_mirrored(model: object, *names: str) -> bool:
    return all(getattr(getattr(model, name), "__func__", None) in _MIRRORED for name in names)
