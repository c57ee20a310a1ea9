"""Keeps every action of our algorithms within the environment's space, or refuses that space."""

from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn

from rlathlon.common.spaces import PLAIN_SPACES, action_fitter, obstacle_to_stretching, why_not_plain
from rlathlon.common.vec_env import LeanVecEnv


class SpacesError(ValueError):
    """The message says what is wrong with the spaces, and how to mend it."""


def require_plain_spaces(model: BaseAlgorithm) -> None:
    if odd := why_not_plain(model.observation_space, model.action_space):
        raise SpacesError(f"{type(model).__name__} cannot learn here: {odd}. Wrap the environment in {PLAIN_SPACES}.")


def require_real_bounds(model: BaseAlgorithm) -> None:
    """Once it has its policy."""
    has_replay = isinstance(model, OffPolicyAlgorithm)
    if model.policy.squash_output and (obstacle := obstacle_to_stretching(model.action_space, and_back=has_replay)):
        raise SpacesError(f"{type(model).__name__} cannot learn here: {obstacle}.")


def within_bounds(venv: VecEnv) -> VecEnv:
    fit = action_fitter(venv.action_space)
    is_fitted = isinstance(venv, _WithinBounds) or isinstance(venv.unwrapped, LeanVecEnv)
    return venv if fit is None or is_fitted else _WithinBounds(venv, fit)


class _WithinBounds(VecEnvWrapper):
    def __init__(self, venv: VecEnv, fit: Callable[[np.ndarray], np.ndarray]) -> None:
        super().__init__(venv)
        self._fit = fit

    def reset(self) -> VecEnvObs:
        return self.venv.reset()

    def step_async(self, actions: np.ndarray) -> None:
        self.venv.step_async(self._fit(actions))

    def step_wait(self) -> VecEnvStepReturn:
        return self.venv.step_wait()


def has_images(space: gym.Space[Any]) -> bool:
    parts = space.values() if isinstance(space, gym.spaces.Dict) else [space]
    return any(is_image_space(part, normalized_image=True) for part in parts)
