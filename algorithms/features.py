"""Observations as the float32 rows that an MLP reads."""

from collections.abc import Callable
from functools import partial

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor
from torch import nn

from rlathlon.algorithms.support import UnsupportedError

Encoder = Callable[[np.ndarray], np.ndarray]


def feature_encoder(policy: BaseModel, *extractors: nn.Module) -> Encoder:
    """What SB3's preprocessing and FlattenExtractor do, for any number of leading batch axes."""
    for extractor in extractors:
        if type(extractor) is not FlattenExtractor:
            raise UnsupportedError(f"the features extractor is {type(extractor).__name__}")
    space = policy.observation_space
    if isinstance(space, spaces.Discrete):
        return partial(_one_hot, int(space.n))
    if is_image_space(space):
        raise UnsupportedError("the observations are images")
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return partial(_flatten, int(np.prod(space.shape)))
    raise UnsupportedError(f"the observation space is {type(space).__name__}")


def _flatten(size: int, observations: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(observations, np.float32).reshape(-1, size)


def _one_hot(size: int, observations: np.ndarray) -> np.ndarray:
    indices = np.asarray(observations, np.int64).reshape(-1)
    rows = np.zeros((len(indices), size), np.float32)
    rows[np.arange(len(indices)), indices] = 1
    return rows
