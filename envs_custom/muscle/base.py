"""What the muscle tasks share: excitations, frames of 10 ms, and the end of an episode."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np

from rlathlon.common.errors import DivergedError, SettingsError
from rlathlon.common.symmetry import Mirror, Symmetry
from rlathlon.envs_custom.rebuilt import RebuiltFromOptions

FRAME_SECONDS = 0.01


class IntegratorError(RuntimeError):
    """The simulator did not reach the end of a frame."""


def require_one_of(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise SettingsError({name: f"there is no {value!r}. Choose from: {', '.join(map(str, choices))}."})


@dataclass(kw_only=True, eq=False)
class MuscleEnv(RebuiltFromOptions, gym.Env[np.ndarray, np.ndarray]):
    """An action has an excitation from 0 to 1 for each of `muscle_names`.

    :param frame_skip: Frames for each action. Their rewards are added up.
    :param max_frames: In place of the task's own time limit.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 1 / FRAME_SECONDS}  # noqa: RUF012
    failure_reward: ClassVar[float] = 0.0

    frame_skip: int = 5
    max_frames: int | None = None
    render_mode: str | None = None

    def __post_init__(self) -> None:
        if self.frame_skip < 1:
            raise SettingsError({"frame_skip": "must be at least 1."})
        self.metadata = self.metadata | {"render_fps": 1 / (FRAME_SECONDS * self.frame_skip)}
        self._frame_limit = self.max_frames or self.usual_frames(vars(self))
        self._build()

    @classmethod
    def usual_frames(cls, options: dict[str, Any]) -> int:
        """The task's own time limit."""
        return 1000

    def _build(self) -> None:
        """Check the options, load the model, and call `_declare`."""
        raise NotImplementedError

    def _start(self) -> None:
        raise NotImplementedError

    def _excite(self, excitations: np.ndarray) -> None:
        raise NotImplementedError

    def _advance(self) -> tuple[float, bool]:
        """One frame's reward, and whether the body has fallen. Raises IntegratorError."""
        raise NotImplementedError

    def _observe(self) -> Sequence[float]:
        raise NotImplementedError

    def _facts(self) -> dict[str, Any]:
        raise NotImplementedError

    def _picture(self) -> np.ndarray:
        raise NotImplementedError

    def _declare(
        self, observations: Sequence[str], muscles: Sequence[str], flipped: Collection[str] | None = None
    ) -> None:
        """`flipped` are the observations that change their sign in a mirror. None: the body is not symmetric."""
        self.observation_names, self.muscle_names = tuple(observations), tuple(muscles)
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (len(observations),), np.float64)
        self.action_space = gym.spaces.Box(0.0, 1.0, (len(muscles),), np.float32)
        self.symmetry = None
        if flipped is not None:
            self.symmetry = Symmetry(Mirror.of_names(observations, flipped), Mirror.of_names(muscles))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._frames = self._failures = 0
        self._start()
        return self._report(look=True)

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        excitations = np.clip(np.asarray(action, np.float64), 0.0, 1.0)
        if excitations.shape != self.action_space.shape:
            raise ValueError(f"an action needs {len(self.muscle_names)} excitations, not {excitations.shape}.")
        if np.isnan(excitations).any():
            raise DivergedError("an excitation is NaN. Give numbers from 0 to 1.")
        total, has_ended = 0.0, bool(self._failures)
        last_frame = min(self._frames + self.frame_skip, max(self._frame_limit, self._frames + 1))
        self._excite(excitations)
        while not has_ended and self._frames < last_frame:
            self._frames += 1
            try:
                reward, has_ended = self._advance()
            except IntegratorError:
                reward, has_ended, self._failures = self.failure_reward, True, 1
            total += reward
        observation, info = self._report(look=not self._failures)
        return observation, total, has_ended, self._frames >= self._frame_limit, info

    def _report(self, *, look: bool) -> tuple[np.ndarray, dict[str, Any]]:
        """After a failure the simulator's state means nothing, so the last sound one stands."""
        if look:
            self._seen = np.array(self._observe(), np.float64), self._facts()
        return self._seen[0].copy(), self._seen[1] | {"integrator_failures": self._failures}

    def render(self) -> np.ndarray | None:
        if self.render_mode is None:
            return None
        if not (self._failures and hasattr(self, "_last_picture")):
            self._last_picture = self._picture()
        return self._last_picture
