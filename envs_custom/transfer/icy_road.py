"""A transfer task so small that its density ratio and its best policies are known in closed form."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from rlathlon.common.errors import require_one_of
from rlathlon.envs_custom.canvas import Canvas

_DOMAINS = ("target", "source")
_MOST_ICE, _SPREAD = 2.0, 0.5


@dataclass(kw_only=True, eq=False)
class IcyRoad(gym.Env[np.ndarray, np.ndarray]):
    """An observation has the ice ahead, from 0 to 2, and the last move. The action is the throttle, from 0 to 1.

    A move is Gaussian with the deviation 0.5, and it is the reward. Its mean is `throttle - ice * throttle^2` in the
    target. The source does not know that wheels slip, so there the mean is the throttle.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    domain: str = "target"
    render_mode: str | None = None

    def __post_init__(self) -> None:
        require_one_of(_DOMAINS, "domain", self.domain)
        low, high = np.array([[0, -np.inf], [_MOST_ICE, np.inf]], np.float32)
        self.observation_space, self.action_space = gym.spaces.Box(low, high), gym.spaces.Box(0.0, 1.0, (1,))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._distance = 0.0
        return self._look_ahead(0.0), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        throttle = min(max(float(action[0]), 0.0), 1.0)
        slip = self._ice * throttle**2 if self.domain == "target" else 0.0
        move = throttle - slip + _SPREAD * self.np_random.standard_normal()
        self._distance += move
        return self._look_ahead(move), move, False, False, {}

    def _look_ahead(self, move: float) -> np.ndarray:
        self._ice = _MOST_ICE * self.np_random.random()
        return np.array([self._ice, move], np.float32)

    def render(self) -> np.ndarray | None:
        """The road is the whiter, the more ice there is ahead."""
        if self.render_mode is None:
            return None
        canvas, shade = Canvas(30, 10, 200, 600), round(70 + 90 * self._ice)
        canvas.fill((150, 190, 230))
        canvas.rectangle(0, 7, 30, 3, (shade, shade, shade))
        canvas.rectangle((self._distance + 4) % 28, 6, 2, 1, (200, 40, 40))
        return canvas.pixels
