"""Keeps a part of the observation from the agent."""

from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np


class Hiding(gym.ObservationWrapper[Any, Any, Any], gym.utils.RecordConstructorArgs):
    """Shows 0 at the `places` of a vector. Its shape stays, so the same networks fit."""

    def __init__(self, env: gym.Env[Any, Any], places: Sequence[int]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self, places=places)
        gym.ObservationWrapper.__init__(self, env)
        self._places = np.array(places)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        shown = observation.copy()
        shown[self._places] = 0
        return shown
