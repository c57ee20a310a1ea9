"""Rewards for the learner alone. The score stays the task's."""

import math
from dataclasses import asdict, dataclass
from typing import Any

import gymnasium as gym

from rlathlon.adapters.wrappers.wrapping import Env, Step
from rlathlon.common.errors import SettingsError

_VALLEY, _SUMMIT_BONUS = -0.5, 50.0


@dataclass(frozen=True)
class Shaping:
    """The bonus and the penalties are added first. Then comes `scale`, and `clip` last.

    :param step_penalty: Subtracted at every step.
    :param terminal_penalty: Subtracted when an episode terminates, and never at a time limit. A negative one is a
        bonus.
    :param life_loss_penalty: On Atari, subtracted for each lost life.
    :param mountain_car_bonus: On MountainCar, the weight of a bonus of (position + 0.5)² + speed², and of 50 at the
        flag.
    :param scale: A factor on the sum.
    :param clip: A bound on both sides, applied last, or `[low, high]`, of which one may be null.
    """

    step_penalty: float = 0.0
    terminal_penalty: float = 0.0
    life_loss_penalty: float = 0.0
    mountain_car_bonus: float = 0.0
    scale: float = 1.0
    clip: float | list[float | None] | None = None

    def __post_init__(self) -> None:
        problems = {name: "must be finite." for name, value in asdict(self).items() if value in (math.inf, -math.inf)}
        if self.scale <= 0:
            problems["scale"] = "must be above 0."
        ends = self.clip if isinstance(self.clip, list) else []
        are_numbers = all(isinstance(end, int | float | None) for end in ends)
        is_readable = len(ends) in (0, 2) and self.clip != [] and are_numbers
        if not is_readable or self.bounds[0] >= self.bounds[1]:
            problems["clip"] = "must be a number above 0, or [low, high], of which one may be null."
        if problems:
            raise SettingsError(problems)

    @property
    def bounds(self) -> tuple[float, float]:
        low, high = self.clip if isinstance(self.clip, list) else (self.clip and -self.clip, self.clip)
        return -math.inf if low is None else low, math.inf if high is None else high


class Shaped(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, shaping: Shaping) -> None:
        super().__init__(env)
        self._shaping, self._lives = shaping, 0
        self._low, self._high = self._shaping.bounds
        if self._shaping.life_loss_penalty and not hasattr(env.unwrapped, "ale"):
            raise SettingsError({"shaping.life_loss_penalty": "is for Atari, which counts lives. Remove it."})
        if self._shaping.mountain_car_bonus and not hasattr(env.unwrapped, "goal_position"):
            raise SettingsError({"shaping.mountain_car_bonus": "is for MountainCar. Remove it."})

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._lives = info.get("lives", 0)
        return observation, info

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        shaping = self._shaping
        shaped = float(reward) - shaping.step_penalty - (shaping.terminal_penalty if terminated else 0.0)
        if shaping.life_loss_penalty:
            shaped -= shaping.life_loss_penalty * max(0, self._lives - info["lives"])
            self._lives = info["lives"]
        if shaping.mountain_car_bonus:
            position, speed = observation.tolist()
            shaped += shaping.mountain_car_bonus * ((position - _VALLEY) ** 2 + speed**2 + _SUMMIT_BONUS * terminated)
        return observation, min(max(shaping.scale * shaped, self._low), self._high), terminated, truncated, info
