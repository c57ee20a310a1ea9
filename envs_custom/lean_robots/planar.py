"""The robots that move in a plane."""

from typing import Any

import numpy as np
from gymnasium.envs.mujoco import half_cheetah_v5, hopper_v5, swimmer_v5, walker2d_v5

from rlathlon.envs_custom.lean_robots.base import LeanRobot, Step, length, limit_tail, paid_if, sum_of_squares

_TOP_SPEED = 10.0  # of a joint, in Hopper's and Walker2d's observations


class HalfCheetahEnv(LeanRobot, half_cheetah_v5.HalfCheetahEnv):
    def _take_views(self) -> None:
        self._seen = self._qpos[1 if self._exclude_current_positions_from_observation else 0 :], self._qvel

    def _lean_step(self, action: np.ndarray) -> Step:
        qpos = self._qpos
        start = qpos[0]
        seconds = self._advance(action)
        x = qpos[0]
        speed = (x - start) / seconds
        progress, effort = self._forward_reward_weight * speed, self._ctrl_cost_weight * sum_of_squares(action)
        info = {"x_position": x, "x_velocity": speed, "reward_forward": progress, "reward_ctrl": -effort}
        return np.concatenate(self._seen), progress - effort, False, False, info


class SwimmerEnv(LeanRobot, swimmer_v5.SwimmerEnv):
    def _take_views(self) -> None:
        self._seen = self._qpos[2 if self._exclude_current_positions_from_observation else 0 :], self._qvel

    def _lean_step(self, action: np.ndarray) -> Step:
        qpos = self._qpos
        start_x, start_y = qpos[0], qpos[1]
        seconds = self._advance(action)
        x, y = qpos[0], qpos[1]
        speed = (x - start_x) / seconds
        progress, effort = self._forward_reward_weight * speed, self._ctrl_cost_weight * sum_of_squares(action)
        info = {
            "x_position": x,
            "y_position": y,
            "distance_from_origin": length(qpos[:2]),
            "x_velocity": speed,
            "y_velocity": (y - start_y) / seconds,
            "reward_forward": progress,
            "reward_ctrl": -effort,
        }
        return np.concatenate(self._seen), progress - effort, False, False, info


class _Upright(LeanRobot):
    """Hopper and Walker2d, which differ in what counts as a fall."""

    _forward_reward_weight: float
    _ctrl_cost_weight: float
    _healthy_reward: float
    _healthy_z_range: tuple[float, float]
    _healthy_angle_range: tuple[float, float]
    _terminate_when_unhealthy: bool
    _exclude_current_positions_from_observation: bool

    def _take_views(self) -> None:
        self._seen = self._qpos[1 if self._exclude_current_positions_from_observation else 0 :], self._qvel

    def _health(self, is_upright: np.bool_) -> tuple[bool | np.bool_, Any]:
        """Whether it is healthy, and its reward for that."""
        raise NotImplementedError

    def _lean_step(self, action: np.ndarray) -> Step:
        qpos = self._qpos
        start = qpos[0]
        seconds = self._advance(action)
        x, height = qpos[0], qpos[1]
        speed = (x - start) / seconds
        (lowest, highest), (backmost, foremost) = self._healthy_z_range, self._healthy_angle_range
        is_healthy, survival = self._health(lowest < height < highest and backmost < qpos[2] < foremost)
        progress, effort = self._forward_reward_weight * speed, self._ctrl_cost_weight * sum_of_squares(action)
        observation = np.concatenate(self._seen)
        limit_tail(observation, len(self._qvel), _TOP_SPEED)
        info = {
            "x_position": x,
            "z_distance_from_origin": height - self.init_qpos[1],
            "x_velocity": speed,
            "reward_forward": progress,
            "reward_ctrl": -effort,
            "reward_survive": survival,
        }
        has_ended = not is_healthy and self._terminate_when_unhealthy
        return observation, progress + survival - effort, has_ended, False, info


class HopperEnv(_Upright, hopper_v5.HopperEnv):
    def _health(self, is_upright: np.bool_) -> tuple[bool, Any]:
        is_healthy = bool(is_upright) and self._is_within_state_range()
        return is_healthy, is_healthy * self._healthy_reward

    def _is_within_state_range(self) -> bool:
        low, high = self._healthy_state_range
        if type(low) is not float or type(high) is not float:  # such as a bound for each number
            return bool(self.is_healthy)
        for value in self._qpos.tolist()[2:] + self._qvel.tolist():  # noqa: SIM110 (`all` takes twice as long)
            if not low < value < high:
                return False
        return True


class Walker2dEnv(_Upright, walker2d_v5.Walker2dEnv):
    def _health(self, is_upright: np.bool_) -> tuple[np.bool_, Any]:
        return is_upright, paid_if(is_upright, self._healthy_reward)
