"""Gymnasium's classic control tasks."""

from rlathlon.adapters.gymnasium_task import GymnasiumTask, gymnasium_family

GYMNASIUM_IDS = {
    "Acrobot": "Acrobot-v1",
    "CartPole": "CartPole-v1",
    "MountainCar": "MountainCar-v0",
    "MountainCarContinuous": "MountainCarContinuous-v0",
    "Pendulum": "Pendulum-v1",
}
# From `python -m benchmarks.baselines`.
_RANDOM_SCORES = {}

FAMILY = gymnasium_family("classic", GYMNASIUM_IDS, _RANDOM_SCORES, GymnasiumTask)
