"""The memory through which observations reach a tape."""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.preprocessing import get_obs_shape, is_image_space

from rlathlon.tape.tracing.trace import Rules

# SB3's distributions keep the latest forward pass, and spaces never change.
POLICY_RULES = Rules(scratch=(Distribution,), fixed=(spaces.Space,))
_LARGE = 4096  # numbers


def parts_of(observations: Any) -> dict[str | None, Any]:
    """Of a space or of observations. None stands for the whole."""
    return dict(observations.items()) if isinstance(observations, dict | spaces.Dict) else {None: observations}


def whole_of(parts: dict[str | None, Any]) -> Any:
    return parts.get(None, parts)


def is_whole(space: spaces.Space[Any]) -> bool:
    return isinstance(space, spaces.Discrete | spaces.MultiDiscrete)


def is_large(space: spaces.Space[Any]) -> bool:
    """Whether copying an observation takes longer than a step's Python."""
    return sum(math.prod(part.shape or ()) for part in parts_of(space).values()) >= _LARGE


def type_on_tape(space: spaces.Space[Any]) -> type[np.generic]:
    """Numbers that the policy would take as float32 are kept as that. Pictures would grow fourfold, so they are not."""
    return np.int64 if is_whole(space) else np.uint8 if is_image_space(space) else np.float32


class Observations:
    """`tensors` shares its memory with `arrays`."""

    def __init__(self, space: spaces.Space[Any], rows: int, *, as_stored: bool = False) -> None:
        """`as_stored`: in the shapes of SB3's buffers, where a Discrete observation is a vector."""
        self.arrays = {
            key: np.zeros((rows, *(get_obs_shape(part) if as_stored else part.shape)), type_on_tape(part))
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
