"""A symmetric task that loads at once, for helper processes, and the ways in which a simulator lets one down."""

import os
import signal
import time
from pathlib import Path

import gymnasium as gym
import numpy as np

from rlathlon.common.symmetry import Mirror, Symmetry


class Slider(gym.Env):
    """Two muscles pull a point left and right, and it should be at 0. It shows its place, the step and its process."""

    observation_space, action_space = gym.spaces.Box(-np.inf, np.inf, (2,)), gym.spaces.Box(0, 1, (2,))
    symmetry = Symmetry(Mirror([0, 1], [-1, 1]), Mirror([1, 0]))

    def __init__(self, starts=(-1, 1)):
        self._starts, self._episodes = starts, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._place, self._steps = self.np_random.uniform(*self._starts), 0
        return np.float32([self._place, 0]), {}

    def step(self, action):
        self._place, self._steps = self._place + 0.3 * float(action[1] - action[0]), self._steps + 1
        self._episodes += self._steps == 10
        info = {"pid": os.getpid(), "episodes": self._episodes}
        return np.float32([self._place, self._steps / 10]), -abs(self._place), False, self._steps == 10, info


class Faulty(Slider):
    """In the middle of its second episode, it takes a file from `tickets` if one is left, and does what that says."""

    def __init__(self, tickets, after=1):
        super().__init__()
        self._tickets, self._after = Path(tickets).absolute(), after

    def step(self, action):
        if (self._episodes, self._steps) == (self._after, 5):
            for ticket in sorted(self._tickets.iterdir())[:1]:
                ticket.unlink()
                self._fail(ticket.stem)
        return super().step(action)

    def _fail(self, way):
        if way == "crash":
            os.kill(os.getpid(), signal.SIGSEGV)
        if way == "hang":
            time.sleep(600)
        raise OSError("out of order")
