"""Gymnasium's classic control tasks."""

import math

from rlathlon.adapters.generic.gymnasium_task import GymnasiumTask, gymnasium_family
from rlathlon.adapters.task import ScoreRange

# With random play's mean over 100 episodes, from `python -m benchmarks.baselines --random-only`.
_TASKS = {
    "Acrobot": ("Acrobot-v1", -497.1),
    "CartPole": ("CartPole-v1", 23.7),
    "MountainCar": ("MountainCar-v0", -200.0),
    "MountainCarContinuous": ("MountainCarContinuous-v0", -33.3),
    "Pendulum": ("Pendulum-v1", -1207.6),
}

_PENDULUMS_WORST_STEP = -(math.pi**2 + 0.1 * 8**2 + 0.001 * 2**2)  # hanging down, at full speed and torque


class ClassicTask(GymnasiumTask):
    def score_range(self) -> ScoreRange:
        steps = self._time_limit()
        return {
            "classic/CartPole": ScoreRange(-1, 0) if self.options.get("sutton_barto_reward") else ScoreRange(1, steps),
            "classic/MountainCarContinuous": ScoreRange(-0.1 * steps, 100),
            "classic/Pendulum": ScoreRange(_PENDULUMS_WORST_STEP * steps, 0),
        }.get(self.id, ScoreRange(-steps, 0))


FAMILY = gymnasium_family("classic", _TASKS, ClassicTask)
