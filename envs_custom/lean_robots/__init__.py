"""Gymnasium's v5 robots with less Python around `mj_step`, and the same results, bit for bit and type for type.

On arrays this small, `np.sum`, `np.all`, `np.clip` and `np.linalg.norm` cost several times their arithmetic, and
Gymnasium works some things out twice. Each class here replaces only `step`. Its numbers stay numpy's scalars, and its
sums keep their order, because a float32 action's cost is rounded otherwise than a float64 one's.
"""

from typing import Any

import gymnasium as gym

from rlathlon.envs_custom.lean_robots import anchored, planar, spatial
from rlathlon.envs_custom.lean_robots.base import LeanRobot

_ROBOTS: tuple[type[LeanRobot], ...] = (
    anchored.InvertedDoublePendulumEnv,
    anchored.InvertedPendulumEnv,
    anchored.PusherEnv,
    anchored.ReacherEnv,
    planar.HalfCheetahEnv,
    planar.HopperEnv,
    planar.SwimmerEnv,
    planar.Walker2dEnv,
    spatial.AntEnv,
    spatial.HumanoidEnv,
    spatial.HumanoidStandupEnv,
)
_BY_STOCK_CLASS = {robot.__bases__[-1]: robot for robot in _ROBOTS}


def make_lean(robot: gym.Env[Any, Any]) -> None:
    """In place, so that its `spec` stays Gymnasium's: a recorded dataset names that. Other classes are left alone."""
    robot.__class__ = _BY_STOCK_CLASS.get(type(robot), type(robot))
