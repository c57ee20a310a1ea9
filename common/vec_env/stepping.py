"""The lean step, for vector environments that users built from SB3's own classes."""

from collections.abc import Callable
from functools import partial

import numpy as np
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from rlathlon.common.vec_env.lean import step_in_turn
from rlathlon.common.vec_env.normalize import has_flat_observations, step_normalized


def is_patched(venv: VecEnv) -> bool:
    """Whether the instance has a way of stepping of its own."""
    return not vars(venv).keys().isdisjoint(("step", "step_async", "step_wait"))


def fastest_step(venv: VecEnv) -> Callable[[np.ndarray], VecEnvStepReturn]:
    """A function that does what `venv.step` does. A subclass or a patched instance keeps its own method."""
    if is_patched(venv):
        return venv.step
    if type(venv) is DummyVecEnv:
        return partial(step_in_turn, venv, None)
    if type(venv) is VecNormalize and has_flat_observations(venv):
        return partial(step_normalized, venv, fastest_step(venv.venv))
    return venv.step
