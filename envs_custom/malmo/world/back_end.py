"""What plays a mission for an environment: the embedded world, or a server."""

from typing import Any, NamedTuple, Protocol

import numpy as np

from rlathlon.envs_custom.malmo.mission.senses import Video
from rlathlon.envs_custom.malmo.world.terrain import Terrain

Observation = dict[str, Any]  # Malmo's JSON


class Reply(NamedTuple):
    observation: Observation
    reward: float
    is_terminated: bool
    is_truncated: bool


class BackEnd(Protocol):
    def start(self, chance: int, terrain: Terrain | None) -> Observation:
        """`chance` is the seed of each maze that the mission leaves to the clock."""

    def step(self, action: str, ticks: int) -> Reply:
        """Each line of `action` is a command."""

    def frame(self, video: Video) -> np.ndarray:
        """The latest, at this size, with its top row first."""

    def close(self) -> None: ...
