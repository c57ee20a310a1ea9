"""gSDE's noise matrices (Raffin et al. 2021), kept in one place in memory so that a tape can read them."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import torch

from rlathlon.tape.taped import Taped
from rlathlon.tape.tracing.trace import Function

Result = TypeVar("Result")
Matrices = tuple[torch.Tensor, torch.Tensor]  # the one for any batch, and one for each environment


class Exploration:
    """`owner` is the policy or the actor that has `reset_noise`."""

    def __init__(self, owner: Any, n_envs: int, new_tape: Callable[[Function], Taped]) -> None:
        self._distribution, shape = owner.action_dist, owner.action_dist.exploration_mat.shape
        self._matrices = torch.zeros(shape), torch.zeros(n_envs, *shape)
        self._drawing = new_tape(partial(_draw, owner, self._matrices))

    def acting(self, function: Callable[[], Result]) -> Callable[[], Result]:
        """The function for a tape that acts with this noise."""
        return partial(_with_noise, self._distribution, self._matrices, function)

    def before_step(self, step: int, every: int, generator: np.random.Generator) -> None:
        """`step` counts within the rollout. As in SB3, a callback may have drawn other noise in between."""
        distribution = self._distribution
        if step == 0 or (every > 0 and step % every == 0):
            self._drawing(generator)
        elif distribution.exploration_matrices is not self._matrices[1]:
            one, many = distribution.exploration_mat.detach(), distribution.exploration_matrices.detach()
            self._matrices[0].copy_(one)
            self._matrices[1].copy_(many if many.shape == self._matrices[1].shape else one)
        distribution.exploration_mat, distribution.exploration_matrices = self._matrices


@torch.no_grad()
def _draw(owner: Any, matrices: Matrices) -> dict[str, torch.Tensor]:
    owner.reset_noise(len(matrices[1]))
    matrices[0].copy_(owner.action_dist.exploration_mat)
    matrices[1].copy_(owner.action_dist.exploration_matrices)
    return {}


def _with_noise(distribution: Any, matrices: Matrices, function: Callable[[], Result]) -> Result:
    distribution.exploration_mat, distribution.exploration_matrices = matrices
    return function()
