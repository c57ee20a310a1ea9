"""The robots that move freely in space. Row 0 of each table of bodies is the world's."""

import numpy as np
from gymnasium.envs.mujoco import ant_v5, humanoid_v5, humanoidstandup_v5

from rlathlon.envs_custom.lean_robots.base import LeanRobot, Step, all_finite, clipped, length, paid_if, sum_of_squares


class AntEnv(LeanRobot, ant_v5.AntEnv):
    def _take_views(self) -> None:
        self._torso, self._forces = self.data.body(self._main_body).xpos, self.data.cfrc_ext
        self._seen = self._qpos[2 if self._exclude_current_positions_from_observation else 0 :], self._qvel

    def _lean_step(self, action: np.ndarray) -> Step:
        qpos, torso = self._qpos, self._torso
        start_x, start_y = torso[0], torso[1]
        seconds = self._advance(action)
        speed = (torso[0] - start_x) / seconds
        (lowest, highest), (weakest, strongest) = self._healthy_z_range, self._contact_force_range
        is_healthy = all_finite(qpos.tolist() + self._qvel.tolist()) and lowest <= qpos[2] <= highest
        forces = self._forces.clip(weakest, strongest)
        progress, survival = self._forward_reward_weight * speed, paid_if(is_healthy, self._healthy_reward)
        effort = self._ctrl_cost_weight * sum_of_squares(action)
        impact = self._contact_cost_weight * sum_of_squares(forces)
        parts = (*self._seen, forces[1:].ravel()) if self._include_cfrc_ext_in_observation else self._seen
        info = {
            "x_position": qpos[0],
            "y_position": qpos[1],
            "distance_from_origin": length(qpos[:2]),
            "x_velocity": speed,
            "y_velocity": (torso[1] - start_y) / seconds,
            "reward_forward": progress,
            "reward_ctrl": -effort,
            "reward_contact": -impact,
            "reward_survive": survival,
        }
        has_ended = not is_healthy and self._terminate_when_unhealthy
        return np.concatenate(parts), (progress + survival) - (effort + impact), has_ended, False, info


class _Human(LeanRobot):
    _exclude_current_positions_from_observation: bool
    _include_cinert_in_observation: bool
    _include_cvel_in_observation: bool
    _include_qfrc_actuator_in_observation: bool
    _include_cfrc_ext_in_observation: bool

    def _take_views(self) -> None:
        """As in Gymnasium, only True itself includes a part."""
        data = self.data
        parts = [data.qpos[2:] if self._exclude_current_positions_from_observation else data.qpos, data.qvel]
        if self._include_cinert_in_observation is True:
            parts.append(data.cinert[1:].ravel())
        if self._include_cvel_in_observation is True:
            parts.append(data.cvel[1:].ravel())
        if self._include_qfrc_actuator_in_observation is True:
            parts.append(data.qfrc_actuator[6:])  # no motor drives the root
        if self._include_cfrc_ext_in_observation is True:
            parts.append(data.cfrc_ext[1:].ravel())
        self._seen, self._forces, self._tendons = tuple(parts), data.cfrc_ext, (data.ten_length, data.ten_velocity)


class HumanoidEnv(_Human, humanoid_v5.HumanoidEnv):
    def _lean_step(self, action: np.ndarray) -> Step:
        qpos, centres, masses = self._qpos, self.data.xipos, self.model.body_mass
        mass = np.add.reduce(masses)
        # A matrix product would be quicker, and would round otherwise.
        before = np.einsum("b,bj->j", masses, centres)
        seconds = self._advance(action)
        after = np.einsum("b,bj->j", masses, centres)
        speed = (after[0] / mass - before[0] / mass) / seconds
        lowest, highest = self._healthy_z_range
        is_healthy = lowest < qpos[2] < highest
        progress, survival = self._forward_reward_weight * speed, paid_if(is_healthy, self._healthy_reward)
        effort = self._ctrl_cost_weight * sum_of_squares(self._ctrl)
        impact = clipped(self._contact_cost_weight * sum_of_squares(self._forces), *self._contact_cost_range)
        info = {
            "x_position": qpos[0],
            "y_position": qpos[1],
            "tendon_length": self._tendons[0].copy(),
            "tendon_velocity": self._tendons[1].copy(),
            "distance_from_origin": length(qpos[:2]),
            "x_velocity": speed,
            "y_velocity": (after[1] / mass - before[1] / mass) / seconds,
            "reward_survive": survival,
            "reward_forward": progress,
            "reward_ctrl": -effort,
            "reward_contact": -impact,
        }
        has_ended = not is_healthy and self._terminate_when_unhealthy
        return np.concatenate(self._seen), (progress + survival) - (effort + impact), has_ended, False, info


class HumanoidStandupEnv(_Human, humanoidstandup_v5.HumanoidStandupEnv):
    def _lean_step(self, action: np.ndarray) -> Step:
        self._advance(action)
        qpos = self._qpos
        lift = qpos[2] / self._physics_options.timestep  # Gymnasium does not apply `uph_cost_weight`
        effort = self._ctrl_cost_weight * sum_of_squares(self._ctrl)
        impact = clipped(self._impact_cost_weight * sum_of_squares(self._forces), *self._impact_cost_range)
        info = {
            "x_position": qpos[0],
            "y_position": qpos[1],
            "z_distance_from_origin": qpos[2] - self.init_qpos[2],
            "tendon_length": self._tendons[0].copy(),
            "tendon_velocity": self._tendons[1].copy(),
            "reward_linup": lift,
            "reward_quadctrl": -effort,
            "reward_impact": -impact,
        }
        return np.concatenate(self._seen), lift - effort - impact + 1, False, False, info
