"""The memory through which observations reach a tape."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.preprocessing import get_obs_shape

from rlathlon.tape.tracing.trace import Rules

# SB3's distributions keep the latest forward pass, and spaces never change.
POLICY_RULES = Rules(scratch=(Distribution,), fixed=(spaces.Space,))


def parts_of(observations: Any) -> dict[str | None, Any]:
    """Of a space or of observations. None stands for the whole."""
    return dict(observations.items()) if isinstance(observations, dict | spaces.Dict) else {None: observations}


def whole_of(parts: dict[str | None, Any]) -> Any:
    return parts.get(None, parts)


def is_whole(space: spaces.Space[Any]) -> bool:
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete)


class Observations:
    """`tensors` shares its memory with `arrays`. Numbers that the policy would take as float32 are kept as that."""

    def __init__(self, space: spaces.Space[Any], rows: int, *, as_stored: bool = False) -> None:
        """`as_stored`: in the shapes of SB3's buffers, where a Discrete observation is a vector."""
        self.arrays = {
            key: np.zeros((rows, *(get_obs_shape(part) if as_stored else part.shape)), "i8" if is_whole(part) else "f4")
            for key, part in parts_of(space).items()
        }
        self.tensors = whole_of({key: torch.from_numpy(array) for key, array in self.arrays.items()})
        self._only = None if is_whole(space) else self.arrays.get(None)

    def put(self, observations: Any) -> None:
        if self._only is not None:
            self._only[...] = observations
        else:
            for key, array in self.arrays.items():
                array[...] = np.reshape(observations if key is None else observations[key], array.shape)
