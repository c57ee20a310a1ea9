"""SB3-compatible learners. Each subclasses its SB3 namesake and trains in compiled kernels where it can."""

import importlib
from typing import TYPE_CHECKING, Any

from rlathlon.algorithms.catalogue import ALGORITHMS

if TYPE_CHECKING:
    from rlathlon.algorithms.ppo import PPO

__all__ = ["PPO"]


def __getattr__(name: str) -> Any:
    # Imported on demand: listing the algorithms must not wait for torch.
    for algorithm in ALGORITHMS.values():
        if algorithm.class_name == name:
            return getattr(importlib.import_module(algorithm.module), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
