"""Proportional prioritised replay (Schaul et al. 2016)."""

from typing import Any

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer

from rlathlon.algorithms.kernels import sum_tree
from rlathlon.common.stored_names import PUBLIC_MODULE

_FLOOR = 1e-6  # so that every transition can still be drawn


class Priorities:
    """One per slot of a replay buffer. A new transition gets the highest priority seen so far."""

    __module__ = PUBLIC_MODULE

    def __init__(self, buffer: ReplayBuffer) -> None:
        self._tree = np.zeros(2 << (buffer.buffer_size * buffer.n_envs - 1).bit_length())
        self._highest = 1.0
        self.renew(np.arange(buffer.size() * buffer.n_envs))

    @classmethod
    def of(cls, buffer: Any) -> "Priorities":
        """They are kept on the buffer, so that they are saved and loaded with it."""
        if not hasattr(buffer, "priorities"):
            buffer.priorities = cls(buffer)
        priorities: Priorities = buffer.priorities
        return priorities

    @staticmethod
    def forget(buffer: Any) -> None:
        """They are then made anew for all that it holds."""
        if hasattr(buffer, "priorities"):
            del buffer.priorities

    def renew(self, slots: np.ndarray) -> None:
        sum_tree.set_leaves(self._tree, slots, np.full(len(slots), self._highest))

    def draw(self, generator: np.random.Generator, size: int, beta: float) -> tuple[np.ndarray, np.ndarray]:
        """Slots, and their importance weights relative to the batch's largest."""
        return sum_tree.draw_leaves(self._tree, generator.random(size), beta)

    def update(self, slots: np.ndarray, errors: np.ndarray, alpha: float) -> None:
        values = (np.abs(errors, dtype=np.float64) + _FLOOR) ** alpha
        self._highest = max(self._highest, float(values.max()))
        sum_tree.set_leaves(self._tree, slots, values)
