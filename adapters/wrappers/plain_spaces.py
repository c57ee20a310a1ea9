"""Translates between spaces that SB3's policies misread and ones that they understand."""

from collections.abc import Callable
from typing import Any, NamedTuple, SupportsFloat

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class _Translation(NamedTuple):
    plain: spaces.Space[Any]
    convert: Callable[[Any], Any]


class PlainSpaces(gym.Wrapper[Any, Any, Any, Any]):
    """Translates the spaces that SB3's policies misread.

    Discrete spaces start at 0, a single number becomes a vector, and actions that must be whole numbers are rounded.
    """

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.observation_space, self._observe = _observations(env.observation_space)
        self.action_space, self._act = _actions(env.action_space)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        return self._observe(observation), info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(self._act(action))
        return self._observe(observation), reward, terminated, truncated, info

    def state(self) -> None:
        """Return what a checkpoint keeps of it, which is nothing."""

    def restore(self, state: None) -> None:
        """Go back to what `state` returned."""


def _from_zero(space: spaces.Discrete | spaces.MultiDiscrete) -> spaces.Space[Any]:
    return spaces.Discrete(space.n) if isinstance(space, spaces.Discrete) else spaces.MultiDiscrete(space.nvec)


def _observations(space: spaces.Space[Any]) -> _Translation:
    if isinstance(space, spaces.Dict):
        parts = {key: _observations(part) for key, part in space.items()}
        plain = spaces.Dict([(key, part.plain) for key, part in parts.items()])
        return _Translation(plain, lambda seen: {key: part.convert(seen[key]) for key, part in parts.items()})
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return _Translation(_from_zero(space), lambda seen: np.asarray(seen, np.int64)[()] - space.start)
    if isinstance(space, spaces.Box) and space.shape == ():
        vector = spaces.Box(space.low[None], space.high[None], dtype=space.dtype.type)
        return _Translation(vector, lambda seen: np.array([seen], space.dtype))
    return _Translation(space, lambda seen: seen)


def _actions(space: spaces.Space[Any]) -> _Translation:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return _Translation(_from_zero(space), lambda action: np.asarray(action + space.start, space.dtype)[()])
    if not isinstance(space, spaces.Box):
        return _Translation(space, lambda action: action)
    is_whole = not np.issubdtype(space.dtype, np.floating)
    kind = np.float32 if is_whole else space.dtype.type
    plain = spaces.Box(np.atleast_1d(space.low).astype(kind), np.atleast_1d(space.high).astype(kind), dtype=kind)

    def convert(action: Any) -> np.ndarray:
        fitted = np.reshape(np.rint(np.float64(action)) if is_whole else action, space.shape)
        return np.asarray(np.clip(fitted, space.low, space.high), space.dtype)

    return _Translation(plain, convert)
