"""Makes a run's environments and its model."""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise, NormalActionNoise, OrnsteinUhlenbeckActionNoise
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import VecEnv

from rlathlon.adapters.vector import vectorize
from rlathlon.common.seeding import Role, derive_seed
from rlathlon.training.settings import Settings


def build_vec_env(make_env: Callable[[], gym.Env[Any, Any]], settings: Settings) -> VecEnv:
    return vectorize(make_env, settings.runner.n_envs, settings.wrapping, settings.normalizer_arguments())


def build_callbacks(settings: Settings) -> list[BaseCallback]:
    return [part() for part in settings.runner.callback]


def build_model(settings: Settings, venv: VecEnv, seed: int) -> BaseAlgorithm:
    algorithm_seed = derive_seed(seed, Role.ALGORITHM)
    set_random_seed(algorithm_seed)  # a user's constructor may draw before SB3 seeds, or take no seed
    arguments = copy.deepcopy(settings.arguments)  # SB3 adds to policy_kwargs
    accepted = inspect.signature(settings.algorithm_class).parameters
    if "seed" in accepted or settings.signature.takes_anything:
        arguments["seed"] = algorithm_seed
    if "device" in settings.signature.parameters and not has_images(venv.observation_space):
        arguments.setdefault("device", "cpu")  # a GPU only slows an MLP down
    if settings.runner.noise_type is not None:
        arguments["action_noise"] = _action_noise(settings, venv)
    model = settings.algorithm_class(settings.policy_for(venv.observation_space), venv, **arguments)
    # Every algorithm meets the same environments under the same seed, so their scores can be paired.
    venv.seed(seed)
    model.action_space.seed(algorithm_seed)
    return model


def backend_of(model: BaseAlgorithm) -> str:
    return str(getattr(model, "backend", "torch"))


def has_images(space: gym.Space[Any]) -> bool:
    parts = space.values() if isinstance(space, gym.spaces.Dict) else [space]
    return any(is_image_space(part, normalized_image=True) for part in parts)


def _action_noise(settings: Settings, venv: VecEnv) -> ActionNoise:
    kind = NormalActionNoise if settings.runner.noise_type == "normal" else OrnsteinUhlenbeckActionNoise
    shape = venv.action_space.shape or ()
    return kind(np.zeros(shape), np.full(shape, settings.runner.noise_std))
