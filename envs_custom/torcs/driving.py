"""The parts of driving that are not the agent's: gears, a throttle for steering alone, and the stopwatch."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from rlathlon.envs_custom.torcs.sensors import SPEED, WHEEL_SPINS, Reading

_SHIFT_SPEEDS = (50, 80, 110, 140, 170)  # km/h


def automatic_gear(speed: float) -> int:
    return 1 + bisect_left(_SHIFT_SPEEDS, speed)


def cruising_throttle(throttle: float, sensors: Sequence[float], steer: float, target_speed: float) -> float:
    """The next frame's, by gym_torcs's rule. As there, the car goes slower while it steers left."""
    speed, spins = sensors[SPEED], sensors[WHEEL_SPINS]
    throttle = min(throttle + (0.01 if speed < target_speed - 50 * steer else -0.01), 0.2)
    if speed < 10:
        throttle += 1 / (max(speed, 0.0) + 0.1)
    if spins[2] + spins[3] - spins[0] - spins[1] > 5:
        throttle -= 0.2
    return min(max(throttle, 0.0), 1.0)


class Stopwatch:
    """A lap is the track's length, from where the agent took over."""

    def __init__(self, first: Reading) -> None:
        self._first, self._lap_began, self._lap_times = first, first.time, dict[str, float]()
        self.laps = 0

    def follow(self, reading: Reading, lap_length: float) -> None:
        if reading.distance - self._first.distance >= (self.laps + 1) * lap_length:
            last, self._lap_began, self.laps = reading.time - self._lap_began, reading.time, self.laps + 1
            best = min(last, self._lap_times.get("best_lap_time", last))
            self._lap_times = {"last_lap_time": last, "best_lap_time": best}

    def facts(self, reading: Reading) -> dict[str, Any]:
        return {
            "distance": reading.distance - self._first.distance,
            "laps": self.laps,
            "lap_time": reading.time - self._lap_began,
            "time": reading.time - self._first.time,
            "is_success": self.laps > 0,
            **self._lap_times,
        }
