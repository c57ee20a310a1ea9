"""MiniGrid's environments, with observations that a policy can read. Their own hold the mission as text."""

import re
from functools import cache
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
from minigrid.core.constants import COLOR_TO_IDX, OBJECT_TO_IDX
from minigrid.wrappers import FlatObsWrapper, FullyObsWrapper, RGBImgPartialObsWrapper

from rlathlon.adapters.families.minigrid_options import MiniGridOptions

Env = gym.Env[Any, Any]

_THINGS, _COLOURS, _DIRECTIONS = len(OBJECT_TO_IDX), len(COLOR_TO_IDX), 4
_STATES = 4  # a door is open, closed or locked. In the full grid, the agent's cell has its direction there
_CELL = _THINGS + _COLOURS + _STATES
# The words that set one mission apart from another, and how many of each kind a mission has at most.
_MISSION_WORDS = ((tuple(COLOR_TO_IDX), 3), (("key", "ball", "box", "door"), 2))
_MISSION = sum(len(words) * most for words, most in _MISSION_WORDS)
_FRAME_HEIGHT = 400


def make_level(gymnasium_id: str, options: MiniGridOptions, render_mode: str | None) -> Env:
    env = gym.make(gymnasium_id, max_steps=options.max_episode_steps, render_mode=render_mode).unwrapped
    level: Env = Level(env)
    if options.observation == "pixels":
        return Pixels(RGBImgPartialObsWrapper(level))
    if options.observation == "full":
        level = FullyObsWrapper(level)
    if options.encoding == "flat":
        return FlatObsWrapper(level)  # type: ignore[no-any-return]
    return OneHot(level, shows_load=options.observation == "full")


class Level(gym.Wrapper[Any, Any, Any, Any]):
    """Reports success, which is the only thing that MiniGrid pays for, and enlarges small frames."""

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        return observation, float(reward), terminated, truncated, info | {"is_success": float(reward) > 0}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        frame = np.asarray(self.env.render())
        zoom = max(1, _FRAME_HEIGHT // len(frame))
        return frame.repeat(zoom, 0).repeat(zoom, 1)


class OneHot(gym.ObservationWrapper[Any, Any, Any]):
    """A vector of 0 and 1: each cell's thing, colour and state; the agent's direction; and the mission.

    The agent's view has what it carries in its own cell. The full grid does not, so `shows_load` adds a cell for that.
    """

    def __init__(self, env: Env, *, shows_load: bool) -> None:
        super().__init__(env)
        whole: Any = env.observation_space
        columns, rows, _ = whole["image"].shape
        self._shows_load, cells = shows_load, columns * rows + shows_load
        self._starts = _CELL * np.arange(cells)[:, None] + [0, _THINGS, _THINGS + _COLOURS]
        self._size = _CELL * cells + _DIRECTIONS + _MISSION
        self.observation_space = gym.spaces.Box(0, 1, (self._size,), np.uint8)

    def observation(self, observation: dict[str, Any]) -> np.ndarray:
        cells = observation["image"].reshape(-1, 3)
        if self._shows_load:
            load = self.get_wrapper_attr("carrying")
            cells = np.vstack([cells, (OBJECT_TO_IDX["empty"], 0, 0) if load is None else load.encode()])
        shown = np.zeros(self._size, np.uint8)
        shown[self._starts + cells] = 1
        shown[observation["direction"] - _DIRECTIONS - _MISSION] = 1
        shown[-_MISSION:] = _encode_mission(observation["mission"])
        return shown


class Pixels(gym.ObservationWrapper[Any, Any, Any]):
    """The picture alone. Where the mission varies, a dictionary of `image` and `mission`."""

    def __init__(self, env: Env) -> None:
        super().__init__(env)
        whole: Any = env.observation_space
        self._has_mission = whole["mission"].ordered_placeholders is not None
        both = gym.spaces.Dict(image=whole["image"], mission=gym.spaces.Box(0, 1, (_MISSION,), np.uint8))
        self.observation_space = both if self._has_mission else whole["image"]

    def observation(self, observation: dict[str, Any]) -> Any:
        if not self._has_mission:
            return observation["image"]
        return {"image": observation["image"], "mission": _encode_mission(observation["mission"]).copy()}


@cache
def _encode_mission(mission: str) -> np.ndarray:
    """Its colours and then its things, one-hot, in the order in which it names them."""
    parts = []
    for known, most in _MISSION_WORDS:
        named = [known.index(word) for word in re.findall(r"[a-z]+", mission) if word in known]
        part = np.zeros((most, len(known)), np.uint8)
        part[range(len(named)), named] = 1
        parts.append(part)
    return np.concatenate(parts, axis=None)
