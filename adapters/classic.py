"""Gymnasium's classic control tasks."""

from rlathlon.adapters.gymnasium_task import GymnasiumTask, gymnasium_family

GYMNASIUM_IDS = {
    "Acrobot": "Acrobot-v1",
    "CartPole": "CartPole-v1",
    "MountainCar": "MountainCar-v0",
    "MountainCarContinuous": "MountainCarContinuous-v0",
    "Pendulum": "Pendulum-v1",
}
# Means of 100 episodes, from `python -m benchmarks.baselines --random-only`.
_RANDOM_SCORES = {
    "Acrobot": -497.1,
    "CartPole": 23.7,
    "MountainCar": -200.0,
    "MountainCarContinuous": -33.3,
    "Pendulum": -1207.6,
}

FAMILY = gymnasium_family("classic", GYMNASIUM_IDS, _RANDOM_SCORES, GymnasiumTask)
