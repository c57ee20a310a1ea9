"""The options that every PLE game takes, whether ours or the original."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from rlathlon.common.errors import suggest

DEFAULT_REWARDS = {"positive": 1.0, "negative": -1.0, "tick": 0.0, "loss": -5.0, "win": 5.0}
FRAME_SIZE = 84
_OBSERVATIONS = ("state", "pixels")


def shared_problems(
    observation: str, frame_size: int, frame_skip: int, reward_values: Mapping[str, Any] | None
) -> dict[str, str]:
    problems = {}
    if observation not in _OBSERVATIONS:
        problems["observation"] = f"there is no '{observation}'. {suggest(observation, _OBSERVATIONS)}"
    if frame_size < 8:
        problems["frame_size"] = "must be at least 8."
    if frame_skip < 1:
        problems["frame_skip"] = "must be at least 1."
    for name, value in (reward_values or {}).items():
        if name not in DEFAULT_REWARDS:
            problems[f"reward_values.{name}"] = f"no such reward. {suggest(name, DEFAULT_REWARDS)}"
        elif isinstance(value, bool) or not isinstance(value, int | float) or not math.isfinite(value):
            problems[f"reward_values.{name}"] = f"{value!r} does not fit. Give a number."
    return problems


def pixel_space(width: int, height: int, frame_size: int) -> spaces.Box:
    return spaces.Box(0, 255, (min(height, frame_size), min(width, frame_size), 3), np.uint8)


def state_space(size: int) -> spaces.Box:
    """In doubles, as the games compute."""
    return spaces.Box(-np.inf, np.inf, (size,), np.float64)
