"""MinAtar's `Environment` as a Gymnasium environment. Its own wrapper keeps the sticky action across a reset."""

import colorsys
from typing import Any

import gymnasium as gym
import minatar
import numpy as np

from rlathlon.adapters.families.minatar_options import MinAtarOptions
from rlathlon.common.seeding import legacy_generator
from rlathlon.common.simulators import Simulated, Simulator

_ZOOM = 40


class MinAtarGame(Simulated, gym.Env[np.ndarray, int]):
    """Observations are (planes, 10, 10), as convolutions in torch read them."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 15, "channels_order": "first"}  # noqa: RUF012

    def __init__(self, name: str, options: MinAtarOptions, render_mode: str | None = None) -> None:
        self.render_mode, self._is_seeded = render_mode, False
        self.game = minatar.Environment(name, options.sticky_action_prob, options.difficulty_ramping)
        self._actions = range(self.game.num_actions()) if options.full_action_space else self.game.minimal_action_set()
        rows, columns, planes = self.game.state_shape()
        self.action_space = gym.spaces.Discrete(len(self._actions))  # type: ignore[assignment]
        self.observation_space = gym.spaces.Box(0, 1, (planes, rows, columns), np.uint8)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or not self._is_seeded:
            self.game.random = self.game.env.random = legacy_generator(seed, self.np_random)
        self.game.last_action, self._is_seeded = 0, True
        self.game.reset()
        return self._observe(), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        reward, terminated = self.game.act(self._actions[int(action)])
        return self._observe(), float(reward), bool(terminated), False, {}

    def simulator(self) -> Simulator:
        from rlathlon.envs_custom.compiled.minatar.simulator import MinAtarSimulator  # numba takes a while to import

        return MinAtarSimulator(self, self.game, self._actions)

    def render(self) -> np.ndarray | None:
        if self.render_mode is None:
            return None
        planes = self._observe()
        frame = np.full((*planes.shape[1:], 3), 20, np.uint8)
        for index, plane in enumerate(planes):
            frame[plane > 0] = np.multiply(colorsys.hsv_to_rgb(index / len(planes), 0.65, 1), 255)
        return frame.repeat(_ZOOM, 0).repeat(_ZOOM, 1)

    def _observe(self) -> np.ndarray:
        return np.ascontiguousarray(self.game.state().transpose(2, 0, 1), np.uint8)
