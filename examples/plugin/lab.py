"""A task and an algorithm, which pyproject.toml names as entry points."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from rlathlon.algorithms import PPO


class Corridor(gym.Env[np.ndarray, np.int64]):
    """Each step costs 1, until the right end is reached."""

    def __init__(self, length: int = 10) -> None:
        self._length = length
        self.observation_space, self.action_space = gym.spaces.Box(0, 1, (1,)), gym.spaces.Discrete(2)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        self._place = 0
        return np.zeros(1, np.float32), {}

    def step(self, action: np.int64) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self._place = max(0, self._place + (1 if action else -1))
        has_arrived = self._place == self._length
        return np.array([self._place / self._length], np.float32), -1.0, has_arrived, False, {"is_success": has_arrived}


CORRIDOR = EnvSpec("Corridor-v0", "lab:Corridor", max_episode_steps=100, reward_threshold=-10)


class SteadyPPO(PPO):
    """PPO with a narrow clip range."""

    def __init__(self, *args: Any, clip_range: float = 0.1, **kwargs: Any) -> None:
        super().__init__(*args, clip_range=clip_range, **kwargs)
