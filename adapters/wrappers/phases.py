"""A training environment that moves on to another task between two episodes."""

from collections.abc import Sequence
from typing import Any, cast

import gymnasium as gym

from rlathlon.adapters.task import Resumable, Task
from rlathlon.adapters.wrappers.wrapping import Step
from rlathlon.common.info_keys import EPISODE_CONTINUES, PHASE


class Phased(gym.Wrapper[Any, Any, Any, Any]):
    """It plays `tasks[phase]`, and takes up `wanted` at its next reset. It is `Resumable`."""

    def __init__(self, tasks: Sequence[Task]) -> None:
        super().__init__(tasks[0].make_training())
        self._tasks, self._is_mid_game = tasks, False
        self.phase = self.wanted = 0
        if self.env.has_wrapper_attr("action_masks"):  # learners keep hold of this function
            self.action_masks = lambda: self.env.get_wrapper_attr("action_masks")()

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        if self.wanted != self.phase and not self._is_mid_game:
            seed = int(self.env.np_random.integers(2**31)) if seed is None else seed
            self._enter(self.wanted)
        self._is_mid_game = False
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if terminated or truncated:
            info, self._is_mid_game = info | {PHASE: self.phase}, bool(info.get(EPISODE_CONTINUES))
        return observation, reward, terminated, truncated, info

    def state(self) -> dict[str, Any]:
        return {"phase": self.phase, "wanted": self.wanted, "task": cast(Resumable, self.env).state()}

    def restore(self, state: dict[str, Any]) -> bool:
        if state["phase"] != self.phase:
            self._enter(state["phase"])
        self.wanted = state["wanted"]
        return cast(Resumable, self.env).restore(state["task"])

    def _enter(self, phase: int) -> None:
        self.env.close()
        self.env, self.phase = self._tasks[phase].make_training(), phase
