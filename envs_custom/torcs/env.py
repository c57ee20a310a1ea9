"""TORCS as a Gymnasium environment."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

import gymnasium as gym
import numpy as np

from rlathlon.common.errors import DivergedError, SettingsError, suggest
from rlathlon.envs_custom.rebuilt import RebuiltFromOptions
from rlathlon.envs_custom.seats import read_addresses
from rlathlon.envs_custom.torcs import sensors
from rlathlon.envs_custom.torcs.drawn_tracks import DrawnTracks
from rlathlon.envs_custom.torcs.driving import Stopwatch, automatic_gear, cruising_throttle
from rlathlon.envs_custom.torcs.race_folder import MOST_OPPONENTS
from rlathlon.envs_custom.torcs.scr import ScrTorcs
from rlathlon.envs_custom.torcs.sensors import ANGLE, SPEED, TRACK_POSITION, BackEnd, Command, Reading
from rlathlon.envs_custom.torcs.stock import StockTorcs

SCR_PORT = 3001
_CHOICES = {"observation": ("sensors", "pixels"), "reward": ("progress", "centred"), "start": ("grid", "anywhere")}
_LEAST = {"frame_skip": 1, "laps": 1, "relaunch_every": 1, "opponents": 0, "opening_frames": 0, "slow_after": 0}
_FRAMES_PER_SECOND, _MOST_VIEWS, _VIEW_SIDE = 50, 3, 64
_OPENING_STEER, _OPENING_THROTTLE, _WRECKED = 0.3, 0.5, 10_000


def usual_frame_skip(observation: str | None) -> int:
    return _MOST_VIEWS if observation == "pixels" else 1


@dataclass(kw_only=True, eq=False)
class Torcs(RebuiltFromOptions, gym.Env[np.ndarray, np.ndarray]):
    """A frame is 20 or 22 ms, and speeds are in km/h.

    :param track: Its name, or a list of names from which one is drawn for each episode.
    :param observation: The 29 `sensors`, or `pixels`: up to three 64x64 views from the frames of a step.
    :param pedals: Actions are steering, throttle and brake. Without, steering alone, at about `target_speed`.
    :param frame_skip: Frames for each action. Their rewards are added up. 1 with sensors and 3 with pixels.
    :param angles: Of the 19 range finders, in degrees, negative to the left.
    :param opponents: How many. With any, 36 more sensors give the distance to them.
    :param start: On the `grid`, or `anywhere` on the track.
    :param opening_frames: Driven with a random steering angle before the agent takes over.
    :param reward: `progress` is v cos(angle). `centred` takes off |v sin(angle)| and v |track position|.
    :param penalty: The reward of a frame that adds damage, or that ends the episode off the track.
    :param slow_speed: Less progress than this, after `slow_after` frames, ends the episode. None: it does not.
    :param laps: That many truncate the episode.
    :param address: host:port of an SCR server, or a list of them, in place of Debian's TORCS.
    :param timeout: Seconds without an answer, after which TORCS counts as stalled.
    :param relaunch_every: Episodes.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": _FRAMES_PER_SECOND}  # noqa: RUF012

    track: str | list[str] = "g-track-1"
    observation: str = "sensors"
    pedals: bool = True
    target_speed: float = 50.0
    frame_skip: int | None = None
    angles: list[float] | None = None
    opponents: int = 0
    start: str = "grid"
    opening_frames: int = 75
    reward: str = "progress"
    penalty: float = -1.0
    ends_off_track: bool = True
    ends_backwards: bool = True
    ends_on_damage: bool = False
    slow_speed: float | None = 5.0
    slow_after: int = 500
    laps: int | None = None
    address: str | int | list[str | int] | None = None
    timeout: float = 30.0
    relaunch_every: int | None = None
    render_mode: str | None = None

    def __post_init__(self) -> None:
        if problems := self._problems():
            raise SettingsError(problems)
        self.frames_per_step = skip = self.frame_skip or usual_frame_skip(self.observation)
        self.metadata = self.metadata | {"render_fps": _FRAMES_PER_SECOND / skip}
        low = np.array([-1, 0, 0] if self.pedals else [-1], np.float32)
        self.action_space = gym.spaces.Box(low, np.ones_like(low))
        self._scales = np.append(sensors.SCALES, [sensors.RANGE] * sensors.SECTORS if self.opponents else [])
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, self._scales.shape, np.float32)
        self._viewed_frames: list[int] = []
        if self.observation == "pixels":
            views = min(skip, _MOST_VIEWS)
            self._viewed_frames = [skip * view // views - 1 for view in range(1, views + 1)]
            self.observation_space = gym.spaces.Box(0, 255, (_VIEW_SIDE, _VIEW_SIDE, 3 * views), np.uint8)
        self.back_end = self._choose_back_end(self.angles or sensors.ANGLES)

    def _problems(self) -> dict[str, str]:
        problems = {}
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                problems[name] = f"there is no '{value}'. {suggest(value, choices)}"
        for name, least in _LEAST.items():
            if (value := getattr(self, name)) is not None and value < least:
                problems[name] = f"must be at least {least}."
        for name in ("timeout", "target_speed"):
            if not 0 < getattr(self, name) < 1e6:
                problems[name] = "must be above 0, and below a million."
        for name in ("penalty", "slow_speed"):
            if not math.isfinite(getattr(self, name) or 0):
                problems[name] = "must be a finite number."
        angles = sensors.ANGLES if self.angles is None else self.angles
        are_angles = all(isinstance(each, Real) and -90 <= float(each) <= 90 for each in angles)
        if len(angles) != len(sensors.ANGLES) or not are_angles:
            problems["angles"] = "give 19 angles from -90 to 90."
        if self.address is None and self.opponents > MOST_OPPONENTS:
            problems["opponents"] = f"must be at most {MOST_OPPONENTS}."
        if not isinstance(self.track, str) and (self.address is not None or not self.track):
            problems["track"] = (
                "a list needs at least one name, and cannot be combined with `address`, whose race is yours."
            )
        if self.address is not None and self.start == "anywhere":
            problems["start"] = "an SCR server always starts on its grid. Remove it; opening_frames gives variety."
        if self.address is not None and self.relaunch_every is not None:
            problems["relaunch_every"] = "the TORCS at `address` is yours, and is never relaunched. Remove it."
        return problems

    def _choose_back_end(self, angles: Sequence[float]) -> BackEnd:
        if not isinstance(self.track, str):
            return DrawnTracks([self._stock_back_end(track, angles) for track in self.track])
        if self.address is not None:
            return ScrTorcs(self.track, angles, read_addresses(self.address, SCR_PORT), self.timeout)
        return self._stock_back_end(self.track, angles)

    def _stock_back_end(self, track: str, angles: Sequence[float]) -> BackEnd:
        return StockTorcs(
            track,
            angles,
            opponents=self.opponents,
            starts_anywhere=self.start == "anywhere",
            timeout=self.timeout,
            relaunch_every=self.relaunch_every,
        )

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        steer, reading = self.np_random.uniform(-_OPENING_STEER, _OPENING_STEER), self.back_end.start(self.np_random)
        for _ in range(self.opening_frames):
            command = Command(steer, _OPENING_THROTTLE, 0.0, automatic_gear(reading.sensors[SPEED]))
            reading = self.back_end.step(command) or reading
        self.reading, self._stopwatch, self._frames, self._throttle = reading, Stopwatch(reading), 0, 0.2
        return self._observe([]), self._facts()

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        wishes = np.asarray(action, np.float64).ravel().tolist()
        if len(wishes) != (3 if self.pedals else 1):
            raise ValueError(f"an action needs {'steering, throttle and brake' if self.pedals else 'only steering'}.")
        if any(map(math.isnan, wishes)):
            raise DivergedError("an action is NaN.")
        total, terminated, truncated, views = 0.0, False, False, []
        for frame in range(self.frames_per_step):
            before, reading = self.reading, self.back_end.step(self._command(wishes))
            if reading is None:
                truncated = True
                break
            self.reading, self._frames = reading, self._frames + 1
            reward, terminated = self._judge(before, reading)
            total += reward
            self._stopwatch.follow(reading, self.back_end.lap_length)
            truncated = self.laps is not None and self._stopwatch.laps >= self.laps
            if terminated or truncated:
                break
            if frame in self._viewed_frames:
                views.append(self.back_end.view())
        return self._observe(views), total, terminated, truncated, self._facts()

    def _command(self, wishes: list[float]) -> Command:
        steer, seen = min(max(wishes[0], -1.0), 1.0), self.reading.sensors
        if self.pedals:
            throttle, brake = min(max(wishes[1], 0.0), 1.0), min(max(wishes[2], 0.0), 1.0)
        else:
            throttle, brake = cruising_throttle(self._throttle, seen, steer, self.target_speed), 0.0
            self._throttle = throttle
        return Command(steer, throttle, brake, automatic_gear(seen[SPEED]))

    def _judge(self, before: Reading, now: Reading) -> tuple[float, bool]:
        """A frame's reward, and whether it ends the episode."""
        speed, angle, offset = now.sensors[SPEED], now.sensors[ANGLE], abs(now.sensors[TRACK_POSITION])
        reward = progress = speed * (ahead := math.cos(angle))
        if self.reward == "centred":
            reward -= abs(speed * math.sin(angle)) + speed * offset
        is_hurt, has_left = now.damage > before.damage, self.ends_off_track and offset > 1
        is_slow = self.slow_speed is not None and self._frames > self.slow_after and progress < self.slow_speed
        is_wrecked = now.damage >= _WRECKED or (is_hurt and self.ends_on_damage)
        has_ended = has_left or is_slow or is_wrecked or (self.ends_backwards and ahead < 0)
        return float(self.penalty) if is_hurt or has_left else reward, has_ended

    def _observe(self, views: list[np.ndarray]) -> np.ndarray:
        if self._viewed_frames:
            missing = len(self._viewed_frames) - len(views)
            return np.concatenate(views + [self.back_end.view()] * missing if missing else views, axis=2)
        values = self.reading.sensors
        if self.opponents:
            values = [*values, *self.back_end.opponent_ranges()]
        return (np.array(values) / self._scales).astype(np.float32)  # type: ignore[no-any-return]

    def _facts(self) -> dict[str, Any]:
        facts = self._stopwatch.facts(self.reading)
        facts["damage"], facts["simulator_failures"] = self.reading.damage, self.back_end.failures
        if self.opponents:
            facts["rank"] = self.reading.rank
        return facts

    def render(self) -> np.ndarray | None:
        if self.render_mode is None:
            return None
        from rlathlon.envs_custom.torcs.camera import with_caption

        facts = self._facts()
        caption = f"{self.reading.sensors[SPEED]:.0f} km/h   {facts['distance']:.0f} m   lap {facts['laps'] + 1}"
        return with_caption(self.back_end.picture(), f"{caption}   {facts['lap_time']:.1f} s")

    def close(self) -> None:
        self.back_end.close()
