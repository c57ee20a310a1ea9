"""A copy of TD3's actor that takes its weights as one vector."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.td3.policies import Actor
from torch import nn

from rlathlon.algorithms.binding.acting import Forward, action_bounds, copy_for_acting
from rlathlon.tape.errors import UnsupportedError

_NORMALISING = (nn.LayerNorm, nn.GroupNorm, nn.RMSNorm, nn.modules.batchnorm._NormBase)


def weights_of(actor: nn.Module) -> np.ndarray:
    """Parameters and buffers. float64 holds them all without loss."""
    return np.concatenate([part.cpu().numpy().ravel() for part in actor.state_dict().values()], dtype=np.float64)


def load_weights(actor: nn.Module, weights: np.ndarray) -> None:
    start = 0
    for part in actor.state_dict().values():
        part.copy_(torch.from_numpy(weights[start : start + part.numel()].reshape(part.shape)))
        start += part.numel()


class ActorCopy:
    """On the CPU. `act` gives rows within [-1, 1] for a batch of observations."""

    def __init__(self, actor: Actor) -> None:
        self._actor = copy_for_acting(actor).cpu().eval()
        space: Any = actor.action_space
        self._low, self._high = action_bounds(space)
        self.action_size = len(self._low)
        normalising = [layer for layer in self._actor.modules() if isinstance(layer, _NORMALISING)]
        fixed = {id(part) for layer in normalising for part in layer.parameters()}
        parts = self._actor.state_dict(keep_vars=True).values()
        is_free = [isinstance(part, nn.Parameter) and id(part) not in fixed for part in parts]
        self.takes_noise = np.repeat(is_free, [part.numel() for part in parts])
        try:
            self.act = self._compile()
        except UnsupportedError:
            self.act = self._act_in_torch

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._actor,)

    def load(self, weights: np.ndarray) -> None:
        load_weights(self._actor, weights)

    def stretch(self, rows: np.ndarray) -> np.ndarray:
        """As the environment takes them."""
        actions: np.ndarray = np.clip(self._low + (rows + 1) / 2 * (self._high - self._low), self._low, self._high)
        return actions.reshape(-1, *(self._actor.action_space.shape or ()))

    def _compile(self) -> Callable[[Any], np.ndarray]:
        forward = Forward(self._actor, lambda actor, observations: actor(observations))
        return lambda observations: forward(observations).copy()

    def _act_in_torch(self, observations: Any) -> np.ndarray:
        with torch.no_grad():
            return np.asarray(self._actor(self._actor.obs_to_tensor(observations)[0]))
