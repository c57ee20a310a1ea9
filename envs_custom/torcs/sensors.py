"""What both ways of reaching TORCS report, in the units of the Simulated Car Racing (SCR) competition."""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

RANGE = 200.0
SECTORS = 36
# Degrees, negative to the left. They are gym_torcs's.
ANGLES = (-45, -19, -12, -7, -4, -2.5, -1.7, -1, -0.5, 0, 0.5, 1, 1.7, 2.5, 4, 7, 12, 19, 45)

# SCR's name for each group of the 29 sensors, its size, and what it is divided by in an observation.
GROUPS = (
    ("angle", 1, math.pi),
    ("track", 19, RANGE),
    ("trackPos", 1, 1.0),
    ("speedX", 1, 300.0),
    ("speedY", 1, 300.0),
    ("speedZ", 1, 300.0),
    ("wheelSpinVel", 4, 100.0),
    ("rpm", 1, 10_000.0),
)
SCALES = np.array([scale for _, size, scale in GROUPS for _ in range(size)])
ANGLE, RANGES, TRACK_POSITION, SPEED, WHEEL_SPINS = 0, slice(1, 20), 20, 21, slice(24, 28)


class Reading(NamedTuple):
    sensors: Sequence[float]
    time: float  # seconds since the start
    distance: float  # metres along the track since the start
    damage: float
    rank: float


class Command(NamedTuple):
    steer: float  # positive to the left
    throttle: float
    brake: float
    gear: int


class BackEnd(Protocol):
    @property
    def failures(self) -> int:
        """In this episode."""

    @property
    def lap_length(self) -> float:
        """Infinite while it is not known."""

    def start(self, generator: np.random.Generator) -> Reading: ...

    def step(self, command: Command) -> Reading | None:
        """None if the episode broke off."""

    def opponent_ranges(self) -> Sequence[float]: ...

    def view(self) -> np.ndarray:
        """The driver's, as (64, 64, 3) bytes."""

    def picture(self) -> np.ndarray: ...

    def close(self) -> None: ...


def sector_ranges(cars: np.ndarray) -> list[float]:
    """The nearest other car in each ten degrees, clockwise from behind. Rows are x, y, z and yaw; ours is first."""
    ranges, ((x, y, _, yaw), *others) = [RANGE] * SECTORS, cars.tolist()
    for other_x, other_y, _, _ in others:
        bearing = math.degrees(yaw - math.atan2(other_y - y, other_x - x))
        sector = int((180 + bearing) // 10) % SECTORS
        ranges[sector] = min(ranges[sector], math.hypot(other_x - x, other_y - y))
    return ranges
