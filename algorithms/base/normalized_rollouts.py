"""Mends SB3's rollout buffer for observations of whole numbers under VecNormalize."""

from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm


def store_rollouts_as_floats(model: BaseAlgorithm) -> None:
    """The buffer takes the space's dtype, and would store a normalised -1.5 as 255."""
    buffer, normalizer = getattr(model, "rollout_buffer", None), model.get_vec_normalize_env()
    if buffer is not None and normalizer is not None and normalizer.norm_obs:
        buffer.observation_space = _with_floats(buffer.observation_space)


def _with_floats(space: spaces.Space[Any]) -> spaces.Space[Any]:
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, _with_floats(part)) for key, part in space.items()])
    is_whole = isinstance(space, spaces.Box) and not np.issubdtype(space.dtype, np.floating)
    return spaces.Box(-np.inf, np.inf, space.shape, np.float32) if is_whole else space
