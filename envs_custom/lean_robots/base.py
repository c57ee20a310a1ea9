"""What all lean robots share, above all the choice between their own step and Gymnasium's."""

import math
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv

Step = tuple[np.ndarray, Any, bool, bool, dict[str, Any]]

# The tests compare with these. Any other release may have corrected a reward, and so takes its own steps.
COVERED_VERSIONS = ("1.4.0",)
# What Gymnasium's steps call and ours do not.
_BYPASSED = (
    *("do_simulation", "_step_mujoco_simulation", "state_vector", "get_body_com", "_get_obs", "_get_rew"),
    *("control_cost", "dt", "is_healthy", "healthy_reward", "contact_forces", "contact_cost"),
)


class LeanRobot(MujocoEnv):
    """Goes just before Gymnasium's class in the list of bases.

    Each reset decides whose step runs. Gymnasium's does if a subclass or a wrapper has replaced one of its methods,
    and also for the rest of an episode in which any attribute is set, because ours may hold a stale view by then.
    """

    _is_lean = False
    _seen: tuple[np.ndarray, ...]  # views of the simulator's memory, which make up an observation

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__("_is_lean", False)
        super().__setattr__(name, value)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        result: tuple[Any, dict[str, Any]] = super().reset(seed=seed, options=options)
        if not self._is_covered():
            self._is_lean = False
        elif not self._is_lean:
            data = self.data
            self._qpos, self._qvel, self._ctrl, self._physics_options = data.qpos, data.qvel, data.ctrl, self.model.opt
            self._take_views()
            self._is_lean = True
        return result

    def _is_covered(self) -> bool:
        if gym.__version__ not in COVERED_VERSIONS or self.render_mode == "human":
            return False
        members = [super().step, *(getattr(type(self), name, None) for name in _BYPASSED)]
        return vars(self).keys().isdisjoint(_BYPASSED) and all(map(_is_gymnasiums, filter(None, members)))

    def step(self, action: Any) -> Step:
        if self._is_lean and type(action) is np.ndarray and action.shape == self._ctrl.shape:
            return self._lean_step(action)
        return super().step(action)

    def _take_views(self) -> None:
        """Looking an array or a body up in MuJoCo takes longer than using it."""
        raise NotImplementedError

    def _lean_step(self, action: np.ndarray) -> Step:
        raise NotImplementedError

    def _advance(self, action: np.ndarray) -> float:
        """Returns the simulated seconds."""
        self._ctrl[...] = action
        mujoco.mj_step(self.model, self.data, self.frame_skip)
        mujoco.mj_rnePostConstraint(self.model, self.data)  # the contact forces, which a wrapper may read on any robot
        seconds: float = self._physics_options.timestep * self.frame_skip
        return seconds


def _is_gymnasiums(member: Any) -> bool:
    """By where it was defined, because `functools.wraps` copies `__module__`."""
    function = member.fget if isinstance(member, property) else member
    return str(getattr(function, "__globals__", {}).get("__name__")).startswith("gymnasium.envs.mujoco.")


def sum_of_squares(values: np.ndarray) -> Any:
    return np.add.reduce(np.square(values), None)


def length(vector: np.ndarray) -> np.float64:
    """`np.linalg.norm` takes the same dot product, which BLAS may round otherwise than a plain sum."""
    return np.float64(math.sqrt(vector.dot(vector)))


def all_finite(values: list[float]) -> bool:
    return all(map(math.isfinite, values))


def paid_if(is_earned: bool | np.bool_, reward: Any) -> Any:
    """numpy's truth value times `reward`. That product takes a slow way, and the option is nearly always a float."""
    return np.float64(reward * bool(is_earned)) if type(reward) is float else np.bool_(is_earned) * reward


def clipped(value: np.float64, low: Any, high: Any) -> Any:
    is_inside = type(low) is float and type(high) is float and low < value < high
    return value if is_inside else np.clip(value, low, high)


def limit_tail(observation: np.ndarray, count: int, limit: float) -> None:
    """Clips its last `count` numbers, in place."""
    for index, value in enumerate(observation.tolist()[-count:], -count):
        if value > limit:
            observation[index] = limit
        elif value < -limit:
            observation[index] = -limit
