"""Lets ARS learn from shaped rewards. It ranks its candidates by `info["episode"]`, which has the task's own."""

from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper
from stable_baselines3.common.vec_env.base_vec_env import VecEnvObs, VecEnvStepReturn


class LearnersReturns(VecEnvWrapper):
    """Puts the sum of the rewards that pass it into `info["episode"]`, and keeps the records that it replaces."""

    def __init__(self, venv: VecEnv) -> None:
        super().__init__(venv)
        self._returns = np.zeros(self.num_envs)
        self.tasks_episodes: list[dict[str, Any]] = []

    def reset(self) -> VecEnvObs:
        self._returns[:] = 0
        return self.venv.reset()

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, dones, infos = self.venv.step_wait()
        self._returns += rewards
        for index, info in enumerate(infos):
            if dones[index] and "episode" in info:
                self.tasks_episodes.append(info["episode"])
                info["episode"], self._returns[index] = info["episode"] | {"r": float(self._returns[index])}, 0
        return observations, rewards, dones, infos


class TasksReturns(BaseCallback):
    """Gives the training curve the task's own returns back."""

    def _on_step(self) -> bool:
        return True

    def _on_rollout_end(self) -> None:
        episodes: Any = self.training_env.tasks_episodes  # type: ignore[attr-defined]
        self.model.ep_info_buffer = episodes.copy()
        episodes.clear()
