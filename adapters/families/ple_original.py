"""A game of the original `ple` package, as a Gymnasium environment."""

import numbers
import os
from collections.abc import Callable, Mapping
from typing import Any

import cv2
import gymnasium as gym
import numpy as np

from rlathlon.common.errors import SettingsError
from rlathlon.common.seeding import legacy_generator
from rlathlon.envs_custom.ple.game import FPS
from rlathlon.envs_custom.ple.options import pixel_space, shared_problems, state_space


def without_devices() -> None:
    """Before pygame starts: PLE opens a window and a sound device even when it is to show nothing."""
    os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
    os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")


class OriginalGame(gym.Env[np.ndarray, int]):
    """Each episode is a new `PLE` after one `reset_game()`, so nothing is carried over.

    All of PLE's games in a process draw on one surface and read one queue of keys. Here each has a surface of its
    own, and the queue is emptied before it acts. Of the state, the single numbers are observed; lists are left out.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": FPS}  # noqa: RUF012

    def __init__(
        self,
        kind: Callable[..., Any],
        arguments: Mapping[str, Any],
        *,
        observation: str,
        frame_size: int,
        frame_skip: int,
        reward_values: dict[str, float] | None,
        render_mode: str | None,
    ) -> None:
        if problems := shared_problems(observation, frame_size, frame_skip, reward_values):
            raise SettingsError(problems)
        self.render_mode, self._kind, self._arguments = render_mode, kind, arguments
        self._settings = {"frame_skip": frame_skip, "reward_values": reward_values or {}}
        self.metadata = self.metadata | {"render_fps": FPS / frame_skip}
        self._start(np.random.RandomState(0))
        self._keys = self.ple.getActionSet()
        self.action_space = gym.spaces.Discrete(len(self._keys))  # type: ignore[assignment]
        state = (self.ple.game.getGameState() if observation == "state" else None) or {}
        self.observation_names = tuple(name for name, value in state.items() if isinstance(value, numbers.Real))
        if observation == "state" and not self.observation_names:
            raise SettingsError({"observation": "this game has no numbers as its state. Set it to pixels."})
        width, height = self.ple.getScreenDims()
        count = len(self.observation_names)
        self.observation_space = state_space(count) if count else pixel_space(width, height, frame_size)

    def _start(self, random: np.random.RandomState) -> None:
        import ple
        import pygame

        self.ple = ple.PLE(self._kind(**self._arguments), rng=random, **self._settings)
        self.ple.game.screen = self.ple.game.screen.copy()
        self.ple.reset_game()
        self._clear_keys, self._pixels_of = pygame.event.clear, pygame.surfarray.array3d

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._start(legacy_generator(seed, self.np_random))
        self.ple.game.screen.fill((0, 0, 0))  # a game draws only as it steps
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        self._clear_keys()
        reward = float(self.ple.act(self._keys[int(action)]))
        return self._observe(), reward, bool(self.ple.game_over()), False, {}

    def render(self) -> np.ndarray | None:
        return None if self.render_mode is None else self._frame()

    def _frame(self) -> np.ndarray:
        return np.ascontiguousarray(self._pixels_of(self.ple.game.screen).swapaxes(0, 1))

    def _observe(self) -> np.ndarray:
        if self.observation_names:
            state = self.ple.getGameState()
            return np.array([state[name] for name in self.observation_names], np.float64)
        assert self.observation_space.shape is not None
        return cv2.resize(self._frame(), self.observation_space.shape[1::-1], interpolation=cv2.INTER_AREA)
