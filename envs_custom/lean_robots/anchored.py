"""The arms and the pendulums, which are fixed to the world."""

import numpy as np
from gymnasium.envs.mujoco import inverted_double_pendulum_v5, inverted_pendulum_v5, pusher_v5, reacher_v5

from rlathlon.envs_custom.lean_robots.base import LeanRobot, Step, all_finite, length, limit_tail, sum_of_squares


class InvertedPendulumEnv(LeanRobot, inverted_pendulum_v5.InvertedPendulumEnv):
    def _take_views(self) -> None:
        self._seen = self._qpos, self._qvel

    def _lean_step(self, action: np.ndarray) -> Step:
        self._advance(action)
        observation = np.concatenate(self._seen)
        state = observation.tolist()
        stands = all_finite(state) and abs(state[1]) <= 0.2
        return observation, int(stands), not stands, False, {"reward_survive": int(stands)}


class InvertedDoublePendulumEnv(LeanRobot, inverted_double_pendulum_v5.InvertedDoublePendulumEnv):
    def _take_views(self) -> None:
        self._tip = self.data.site_xpos[0]
        self._seen = self._qpos[:1], self._qpos[1:], self._qvel, self.data.qfrc_constraint[:1]

    def _lean_step(self, action: np.ndarray) -> Step:
        self._advance(action)
        (cart, angles, qvel, force), tip_x, tip_height = self._seen, self._tip[0], self._tip[2]
        observation = np.concatenate((cart, np.sin(angles), np.cos(angles), qvel, force))
        limit_tail(observation, len(qvel) + 1, 10.0)
        has_fallen = bool(tip_height <= 1)
        survival = self._healthy_reward * (0 if has_fallen else 1)
        straying = 0.01 * tip_x**2 + (tip_height - 2) ** 2
        swinging = 1e-3 * qvel[1] ** 2 + 5e-3 * qvel[2] ** 2
        info = {"reward_survive": survival, "distance_penalty": -straying, "velocity_penalty": -swinging}
        return observation, survival - straying - swinging, has_fallen, False, info


class ReacherEnv(LeanRobot, reacher_v5.ReacherEnv):
    def _take_views(self) -> None:
        self._fingertip, self._target = self.data.body("fingertip").xpos, self.data.body("target").xpos
        self._seen = self._qpos[:2], self._qpos[2:], self._qvel[:2]

    def _lean_step(self, action: np.ndarray) -> Step:
        self._advance(action)
        (angles, target, speeds), gap = self._seen, self._fingertip - self._target
        observation = np.concatenate((np.cos(angles), np.sin(angles), target, speeds, gap[:2]))
        nearness = -length(gap) * self._reward_dist_weight
        thrift = -sum_of_squares(action) * self._reward_control_weight
        return observation, nearness + thrift, False, False, {"reward_dist": nearness, "reward_ctrl": thrift}


class PusherEnv(LeanRobot, pusher_v5.PusherEnv):
    def _take_views(self) -> None:
        bodies = (self.data.body(name).xpos for name in ("tips_arm", "object", "goal"))
        self._seen = self._qpos[:7], self._qvel[:7], *bodies

    def _lean_step(self, action: np.ndarray) -> Step:
        self._advance(action)
        _, _, hand, puck, goal = self._seen
        at_goal = -length(puck - goal) * self._reward_dist_weight
        at_hand = -length(puck - hand) * self._reward_near_weight
        thrift = -sum_of_squares(action) * self._reward_control_weight
        info = {"reward_dist": at_goal, "reward_ctrl": thrift, "reward_near": at_hand}
        return np.concatenate(self._seen), at_goal + thrift + at_hand, False, False, info
