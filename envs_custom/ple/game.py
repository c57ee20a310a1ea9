"""What the five games share: options, seeding, frames, and pygame's rule for overlapping boxes."""

from dataclasses import dataclass
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from rlathlon.common.errors import SettingsError
from rlathlon.common.seeding import legacy_generator
from rlathlon.envs_custom.canvas import Canvas
from rlathlon.envs_custom.ple.options import DEFAULT_REWARDS, FRAME_SIZE, pixel_space, shared_problems, state_space

FPS = 30
MILLISECONDS = 1000 / FPS
SECONDS = MILLISECONDS / 1000
_SMALLEST_PICTURE, _LARGEST_SIDE = 384, 4096


def overlap(centre: float, size: int, other_centre: float, other_size: int) -> bool:
    """Along one axis. pygame-ce cuts a centre towards zero, and boxes that only touch do not overlap."""
    start, other_start = int(centre) - size // 2, int(other_centre) - other_size // 2
    return start < other_start + other_size and other_start < start + size


@dataclass(kw_only=True, eq=False)
class Game(gym.Env[np.ndarray, int]):
    """`reset(seed=s)` starts the episode that a new `PLE(game, rng=s)` gives after one `reset_game()`.

    :param observation: "state" for the values named in `observation_names`, or "pixels" for an RGB frame.
    :param frame_size: With pixels, a longer side is shrunk to this.
    :param frame_skip: Frames for each action. Their rewards are added up.
    :param reward_values: In place of any of `positive`, `negative`, `tick`, `loss` and `win`.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": FPS}  # noqa: RUF012
    action_names: ClassVar[tuple[str, ...]]
    observation_names: ClassVar[tuple[str, ...]]
    smallest_side: ClassVar[int] = 32  # below it some part has no size, or no place to go

    width: int
    height: int
    observation: str = "state"
    frame_size: int = FRAME_SIZE
    frame_skip: int = 1
    reward_values: dict[str, float] | None = None
    render_mode: str | None = None

    def __post_init__(self) -> None:
        problems = shared_problems(self.observation, self.frame_size, self.frame_skip, self.reward_values)
        for name, side in (("width", self.width), ("height", self.height)):
            if not self.smallest_side <= side <= _LARGEST_SIDE:
                problems[name] = f"must be from {self.smallest_side} to {_LARGEST_SIDE}."
        if problems := problems or self._lay_out():
            raise SettingsError(problems)
        self._pay = DEFAULT_REWARDS | (self.reward_values or {})
        self.metadata = self.metadata | {"render_fps": FPS / self.frame_skip}
        self.action_space = gym.spaces.Discrete(len(self.action_names))  # type: ignore[assignment]
        if self.observation == "pixels":
            self.observation_space = pixel_space(self.width, self.height, self.frame_size)
        else:
            self.observation_space = state_space(len(self.observation_names))
        self._is_built = self._over = False

    def _lay_out(self) -> dict[str, str]:
        """Work out the sizes and speeds. Returns the problem with each option that allows no game."""
        raise NotImplementedError

    def _build(self) -> None:
        """Draw what the original draws as it is constructed."""
        self._start()

    def _start(self) -> None:
        raise NotImplementedError

    def _advance(self, action: int) -> float:
        """One frame's reward, without the tick. It sets `_over`."""
        raise NotImplementedError

    def _state(self) -> tuple[float, ...]:
        raise NotImplementedError

    def _counts(self) -> dict[str, Any]:
        raise NotImplementedError

    def _draw(self, canvas: Canvas) -> None:
        raise NotImplementedError

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or not self._is_built:
            self._random = legacy_generator(seed, self.np_random)
            self._build()
        self._is_built, self._over = True, False
        self._start()
        return self._observe(), self._counts()

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        action, reward = int(action), 0.0
        if not 0 <= action < len(self.action_names):
            raise ValueError(f"there is no action {action}. They are, from 0: {', '.join(self.action_names)}.")
        for _ in range(self.frame_skip):
            if not self._over:
                reward += self._pay["tick"] + self._advance(action)
        return self._observe(), reward, self._over, False, self._counts()

    def render(self) -> np.ndarray | None:
        if self.render_mode is None:
            return None
        zoom = -(-_SMALLEST_PICTURE // self.height)
        return self._picture(zoom * self.height, zoom * self.width)

    def get_action_meanings(self) -> list[str]:
        return list(self.action_names)

    def _observe(self) -> np.ndarray:
        if self.observation == "state":
            return np.array(self._state(), np.float64)
        return self._picture(min(self.height, self.frame_size), min(self.width, self.frame_size))

    def _picture(self, rows: int, columns: int) -> np.ndarray:
        self._draw(canvas := Canvas(self.width, self.height, rows, columns))
        return canvas.pixels

    def _pick(self, choices: range) -> int:
        return choices[self._random.randint(0, len(choices))]
