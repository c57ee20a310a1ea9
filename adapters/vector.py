"""A task's environments as one SB3 VecEnv, and that VecEnv's state."""

import copy
from collections.abc import Callable, Iterator, Mapping
from typing import Any, cast

import gymnasium as gym
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecFrameStack, VecNormalize

from rlathlon.adapters.task import Resumable
from rlathlon.common.vec_env import LeanVecEnv, LeanVecNormalize

_NORMALIZER_STATE = ("obs_rms", "ret_rms", "returns", "old_obs", "old_reward")


def vectorize(
    make_env: Callable[[], gym.Env[Any, Any]],
    n_envs: int,
    *,
    normalize: Mapping[str, Any] | None = None,
    frame_stack: int = 1,
) -> VecEnv:
    """`normalize` holds VecNormalize's arguments. Frames are stacked after normalising, as in RL Zoo."""
    venv: VecEnv = LeanVecEnv([make_env] * n_envs)
    if normalize is not None:
        venv = LeanVecNormalize(venv, **normalize)
    return VecFrameStack(venv, frame_stack) if frame_stack > 1 else venv


def vec_env_state(venv: VecEnv) -> dict[str, Any]:
    """The state of `vectorize(task.make_training, ...)`, with any stateless wrappers that SB3 has added."""
    lean = cast(LeanVecEnv, venv.unwrapped)
    wrappers = [
        {name: vars(wrapper)[name] for name in names if name in vars(wrapper)} for wrapper, names in _stateful(venv)
    ]
    return {
        "envs": [cast(Resumable, env).state() for env in lean.envs],
        "totals": copy.deepcopy(lean.totals),
        "wrappers": copy.deepcopy(wrappers),
    }


def restore_vec_env(venv: VecEnv, state: dict[str, Any]) -> bool:
    """False when a simulator could not be brought back exactly. The caller must then reset."""
    lean = cast(LeanVecEnv, venv.unwrapped)
    lean.totals = copy.deepcopy(state["totals"])
    lean._reset_seeds()  # or a later reset() would start the run's first episodes again
    for (wrapper, _), saved in zip(_stateful(venv), state["wrappers"], strict=True):
        vars(wrapper).update(copy.deepcopy(saved))
    restored = [cast(Resumable, env).restore(saved) for env, saved in zip(lean.envs, state["envs"], strict=True)]
    return all(restored)


def _stateful(venv: VecEnv) -> Iterator[tuple[VecEnv, tuple[str, ...]]]:
    while isinstance(venv, VecEnvWrapper):
        if isinstance(venv, VecNormalize):
            yield venv, _NORMALIZER_STATE
        elif isinstance(venv, VecFrameStack):
            yield venv, ("stacked_obs",)
        venv = venv.venv
