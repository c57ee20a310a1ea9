"""Keeps a part of the observation from the agent."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from rlathlon.common.simulators import SeeThrough


class Hiding(SeeThrough, gym.ObservationWrapper[Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Shows 0 at the `places` of a vector. Its shape stays, so the same networks fit."""

    def __init__(self, env: gym.Env[Any, Any], places: Sequence[int]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, places=places)
        gym.ObservationWrapper.__init__(self, env)
        self.hidden = list(places)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        shown = observation.copy()
        shown[self.hidden] = 0
        return shown
