"""Observations as the float32 rows that an MLP reads."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import FlattenExtractor
from torch import nn

from rlathlon.algorithms.binding.limits import UnsupportedError
from rlathlon.algorithms.kernels.replay import NO_SCALING, Scaling, scale_rows
from rlathlon.algorithms.layers import RunningInputs

Encoder = Callable[[Any], np.ndarray]


def feature_encoder(policy: BaseModel, *extractors: nn.Module) -> Encoder:
    """What SB3's preprocessing and the extractor do, for any number of leading batch axes."""
    for extractor in extractors:
        if type(extractor) not in (FlattenExtractor, RunningInputs):
            raise UnsupportedError(f"the features extractor is {type(extractor).__name__}")
    if any(type(extractor) is RunningInputs for extractor in extractors):
        if len(set(extractors)) > 1:
            raise UnsupportedError("the networks scale their inputs differently")
        scaling = input_scaling(extractors[0])
        return lambda observations: scale_rows(observations.astype(np.float64).reshape(-1, len(scaling.mean)), scaling)
    space = policy.observation_space
    if isinstance(space, spaces.Discrete):
        return partial(_one_hot, int(space.n))
    if is_image_space(space):
        raise UnsupportedError("the observations are images")
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        return partial(_flatten, int(np.prod(space.shape)))
    raise UnsupportedError(f"the observation space is {type(space).__name__}")


def input_scaling(extractor: nn.Module) -> Scaling:
    """It follows the extractor's moments as they change."""
    if not isinstance(extractor, RunningInputs):
        return NO_SCALING
    if extractor.mean.device.type != "cpu":
        raise UnsupportedError(f"the policy is on {extractor.mean.device}")
    return Scaling(extractor.mean.numpy(), extractor.variance.numpy(), extractor.EPSILON, extractor.CLIP)


def _flatten(size: int, observations: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(observations, np.float32).reshape(-1, size)


def _one_hot(size: int, observations: np.ndarray) -> np.ndarray:
    indices = np.asarray(observations, np.int64).reshape(-1)
    if not all(0 <= index < size for index in indices.tolist()):
        raise ValueError("an observation lies outside the observation space")
    rows = np.zeros((len(indices), size), np.float32)
    rows[np.arange(len(indices)), indices] = 1
    return rows
