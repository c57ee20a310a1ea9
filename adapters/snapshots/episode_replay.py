"""Saves any deterministic environment's state as the way to get there again."""

import copy
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium.utils.env_checker import data_equivalence

from rlathlon.common.simulators import SeeThrough, Steps


class EpisodeReplay(SeeThrough, gym.Wrapper[Any, Any, Any, Any]):
    """Remembers how the episode was reset and each action since. `restore` plays them again and checks the outcome.

    Pickling a Box2D or MuJoCo environment silently rebuilds it from its arguments, and partial snapshots drift.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self._start: dict[str, Any] | None = None
        self._actions: list[Any] = []
        self._observation: Any = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._start = {"seed": seed, "options": options, "generator": self._generator_state()}
        self._actions = []
        self._observation, info = self.env.reset(seed=seed, options=options)
        return self._observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        self._actions.append(action.copy() if type(action) is np.ndarray else action)
        result = self.env.step(action)
        self._observation = result[0]
        return result

    def catch_up(self, steps: Steps) -> None:
        self._actions.extend(steps.actions)
        self._observation = steps.observation

    def state(self) -> dict[str, Any]:
        return {
            "start": self._start,
            "actions": np.array(self._actions),
            "observation": copy.deepcopy(self._observation),
            "generator": self._generator_state(),
        }

    def restore(self, state: dict[str, Any]) -> bool:
        start = state["start"]
        if start is None:
            return True
        self.np_random.bit_generator.state = start["generator"]
        self.reset(seed=start["seed"], options=start["options"])
        for action in state["actions"]:
            _, _, terminated, truncated, _ = self.step(action)
            if terminated or truncated:
                return False
        same_generator = data_equivalence(self._generator_state(), state["generator"], exact=True)
        return bool(same_generator and data_equivalence(self._observation, state["observation"], exact=True))

    def _generator_state(self) -> Any:
        return self.np_random.bit_generator.state


class CountingEpisodeReplay(EpisodeReplay):
    """For an environment whose episodes depend on their number, which its reset counts up in `episode`."""

    def state(self) -> dict[str, Any]:
        return super().state() | {"episode": self.get_wrapper_attr("episode")}

    def restore(self, state: dict[str, Any]) -> bool:
        self.set_wrapper_attr("episode", max(0, state["episode"] - 1))
        return super().restore(state)
