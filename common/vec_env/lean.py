"""A DummyVecEnv with Monitor's episode statistics built in."""

import copy
import time
from collections.abc import Callable, Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from rlathlon.common.info_keys import ACTION_MASK, EPISODE_CONTINUES, TASK_REWARD
from rlathlon.common.seeding import Role, derive_seed
from rlathlon.common.spaces import action_fitter

_FLOAT32, _BOOL = np.dtype(np.float32), np.dtype(np.bool_)
_NUMBER_TYPES = (int, float, np.integer, np.floating, np.bool_)


class LeanVecEnv(DummyVecEnv):
    """Steps its environments in turn. At the end of an episode, `info["episode"]` holds the task's own return."""

    def __init__(self, env_fns: list[Callable[[], gym.Env[Any, Any]]]) -> None:
        super().__init__(env_fns)
        self.totals = EpisodeTotals(self.num_envs)
        self._fit = action_fitter(self.action_space)

    def seed(self, seed: int | None = None) -> Sequence[int | None]:
        if seed is None:
            return super().seed(None)
        return self.seed_each([derive_seed(seed, Role.TRAINING_ENV, index) for index in range(self.num_envs)])

    def seed_each(self, seeds: Sequence[int]) -> Sequence[int | None]:
        """Set the seed that each environment gets at the next `reset()`."""
        self._seeds = list(seeds)
        return self._seeds

    def reset(self) -> VecEnvObs:
        self.totals = EpisodeTotals(self.num_envs)
        return super().reset()

    def step(self, actions: np.ndarray) -> VecEnvStepReturn:
        return step_in_turn(self, self.totals, actions if self._fit is None else self._fit(actions))

    def step_wait(self) -> VecEnvStepReturn:
        return self.step(self.actions)

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        # SB3's evaluate_policy asks this before it trusts info["episode"].
        if wrapper_class is Monitor:
            return [True for _ in self._get_indices(indices)]
        return super().env_is_wrapped(wrapper_class, indices)


class EpisodeTotals:
    """The return and length so far of each environment's episode."""

    def __init__(self, n_envs: int) -> None:
        self.returns = [0.0] * n_envs
        self.lengths = [0] * n_envs
        self.start_time = time.time()
        self.latest: dict[str, Any] = {}  # the last episode that ended, out of reach of any wrapper

    def close_episode(self, index: int, info: dict[str, Any]) -> None:
        public = ((key, value) for key, value in info.items() if key not in (TASK_REWARD, EPISODE_CONTINUES))
        numbers = {str(key): float(value) for key, value in public if isinstance(value, _NUMBER_TYPES)}
        elapsed = time.time() - self.start_time
        info["episode"] = {"r": self.returns[index], "l": self.lengths[index], "t": elapsed, "info": numbers}
        self.latest = dict(info["episode"])
        self.returns[index], self.lengths[index] = 0.0, 0


def step_in_turn(venv: DummyVecEnv, totals: EpisodeTotals | None, actions: np.ndarray) -> VecEnvStepReturn:
    """What `DummyVecEnv.step` returns, without its deep copies. Every array is new, so callers may keep it."""
    single_array = venv.buf_obs.get(None)  # type: ignore[call-overload]
    observations = None if single_array is None else np.empty(single_array.shape, single_array.dtype)
    rewards, dones = np.empty(venv.num_envs, _FLOAT32), np.zeros(venv.num_envs, _BOOL)
    infos = []
    for index, env in enumerate(venv.envs):
        observation, reward, terminated, truncated, info = env.step(actions[index])
        info = {**info}  # some environments reuse one dictionary
        rewards[index] = reward
        if totals is not None:
            totals.returns[index] += float(info.get(TASK_REWARD, reward))
            totals.lengths[index] += 1
        if terminated or truncated:
            dones[index] = True
            observation = next_episode(venv, totals, index, observation, info, truncated=truncated)
        info["TimeLimit.truncated"] = truncated and not terminated
        infos.append(info)
        if observations is None:
            venv._save_obs(index, observation)
        else:
            observations[index] = observation
    return venv._obs_from_buf() if observations is None else observations, rewards, dones, infos


def next_episode(
    venv: DummyVecEnv, totals: EpisodeTotals | None, index: int, final: Any, info: dict[str, Any], *, truncated: bool
) -> Any:
    """Its first observation. `info`, which is of the step that ended the last one, gets what SB3 expects there."""
    env = venv.envs[index]
    if totals is not None and not info.get(EPISODE_CONTINUES):
        totals.close_episode(index, info)
    if truncated and ACTION_MASK not in info and env.has_wrapper_attr("action_masks"):
        info[ACTION_MASK] = np.array(env.get_wrapper_attr("action_masks")())  # DQN bootstraps from here
    info["terminal_observation"] = final.copy() if type(final) is np.ndarray else copy.deepcopy(final)
    observation, venv.reset_infos[index] = env.reset()
    return observation
