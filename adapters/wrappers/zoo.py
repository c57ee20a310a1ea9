"""Wrappers that RL Zoo's settings name, so that those files need no RL Zoo. They take the same arguments."""

from collections.abc import Sequence
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces

Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]


class FrameSkip(gym.Wrapper[Any, Any, Any, Any]):
    """Repeats each action `skip` times, and adds the rewards up."""

    def __init__(self, env: gym.Env[Any, Any], skip: int = 4) -> None:
        if skip < 1:
            raise ValueError("skip must be at least 1")
        super().__init__(env)
        self._skip = skip

    def step(self, action: Any) -> Step:
        results = [self.env.step(action)]
        while len(results) < self._skip and not any(results[-1][2:4]):
            results.append(self.env.step(action))
        observation, _, terminated, truncated, info = results[-1]
        return observation, sum(float(result[1]) for result in results), terminated, truncated, info


class Resize(gym.wrappers.ResizeObservation[Any, Any]):
    def __init__(self, env: gym.Env[Any, Any], shape: Sequence[int]) -> None:
        height, width = shape
        super().__init__(env, (height, width))


class History(gym.Wrapper[Any, Any, Any, Any]):
    """Shows the last `horizon` observations and then the last `horizon` actions, oldest first, zero before the start.

    Of a dictionary, it does that to the entry `observation`.
    """

    def __init__(self, env: gym.Env[Any, Any], horizon: int = 2) -> None:
        super().__init__(env)
        whole = env.observation_space
        seen, done = whole["observation"] if isinstance(whole, spaces.Dict) else whole, env.action_space
        if not (isinstance(seen, spaces.Box) and isinstance(done, spaces.Box) and len(seen.shape + done.shape) == 2):
            raise ValueError("a history needs vectors as observations and as actions")
        low = np.concatenate([seen.low] * horizon + [done.low] * horizon)
        high = np.concatenate([seen.high] * horizon + [done.high] * horizon)
        history = spaces.Box(low, high, dtype=seen.dtype.type)
        self.observation_space = (
            spaces.Dict(whole.spaces | {"observation": history}) if isinstance(whole, spaces.Dict) else history
        )
        self._seen, self._done = (np.zeros((horizon, *space.shape), space.dtype) for space in (seen, done))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._seen[:], self._done[:] = 0, 0
        observation, info = self.env.reset(seed=seed, options=options)
        return self._remember(observation, 0), info

    def step(self, action: Any) -> Step:
        observation, *rest = self.env.step(action)
        return self._remember(observation, action), *rest  # type: ignore[return-value]

    def _remember(self, observation: Any, action: Any) -> Any:
        is_dict = isinstance(observation, dict)
        seen = observation["observation"] if is_dict else observation
        for rows, newest in ((self._seen, seen), (self._done, action)):
            rows[:-1] = rows[1:]
            rows[-1] = newest
        history = np.concatenate([self._seen.ravel(), self._done.ravel()])
        return observation | {"observation": history} if is_dict else history
