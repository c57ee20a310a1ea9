"""Gymnasium-Robotics' environments, mended where drawing would change an episode or a reward would be wrong."""

import copy
import dataclasses
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import gymnasium as gym
import mujoco
import numpy as np

from rlathlon.adapters.families.robotics_loading import load
from rlathlon.adapters.generic.screen import choose_opengl
from rlathlon.envs_custom.mujoco_warnings import keep_mujoco_out_of_the_folder
from rlathlon.envs_custom.transfer.physics import Physics

Env = gym.Env[Any, Any]
_ROBOT_IN_MAZE = {"Point": "point_env", "Ant": "ant_env"}  # the attribute that has the simulation


def make_goal_env(
    gymnasium_id: str, arguments: Mapping[str, Any], scales: Mapping[str, float], render_mode: str | None
) -> Env:
    load()
    keep_mujoco_out_of_the_folder()
    if render_mode is not None:
        choose_opengl()
    spec = dataclasses.replace(gym.spec(gymnasium_id), order_enforce=False)
    env = gym.make(spec, disable_env_checker=True, render_mode=render_mode, **arguments)
    if any(scale != 1 for scale in scales.values()):
        env = ScaledPhysics(env, scales, _ROBOT_IN_MAZE.get(gymnasium_id.partition("Maze")[0]))
    if "Maze" in gymnasium_id:
        world: Any = env.unwrapped
        Path(world.tmp_xml_file_path).unlink(missing_ok=True)  # it would leave one behind for each environment
        if gymnasium_id.startswith("Ant"):
            _look_from_above(world.ant_env, world.maze)
        return env
    return HarmlessDrawing(PenRewards(env) if "ManipulatePen" in gymnasium_id else env)


def _look_from_above(ant: Any, maze: Any) -> None:
    """The ant's own camera stays in the middle of the maze, and faces a wall."""
    side = maze.maze_size_scaling * max(maze.map_length, maze.map_width)
    ant.mujoco_renderer.default_cam_config = {"lookat": np.zeros(3), "elevation": -90, "distance": 1.2 * side}


class ScaledPhysics(gym.Wrapper[Any, Any, Any, Any]):
    def __init__(self, env: Env, scales: Mapping[str, float], robot_attribute: str | None) -> None:
        super().__init__(env)
        self._scales, self._robot_attribute = dict(scales), robot_attribute
        self._scale()

    def __setstate__(self, state: dict[str, Any]) -> None:
        """A copy of the package's environment is built anew, with the stock physics."""
        vars(self).update(state)
        self._scale()

    def _scale(self) -> None:
        robot: Any = self.unwrapped if self._robot_attribute is None else getattr(self.unwrapped, self._robot_attribute)
        model = robot.model
        unchanged, welds = {"gravity": -model.opt.gravity[2], "wind": 0.0}, model.eq_data.copy()
        Physics(model, always_in_air=False, recompute_mass=False).set(unchanged | self._scales)
        model.eq_data[:] = welds  # MuJoCo has derived them anew, which would tie Fetch's gripper far from its handle


class HarmlessDrawing(gym.Wrapper[Any, Any, Any, Any]):
    """Drawing moves the goal's marker and recomputes positions, so a filmed episode would not be the scored one."""

    def render(self) -> Any:
        robot: Any = self.unwrapped
        before = copy.copy(robot.data)
        try:
            return self.env.render()
        finally:
            mujoco.mj_copyData(robot.data, robot.model, before)


class PenRewards(gym.Wrapper[Any, Any, Any, Any]):
    """The pen's turn about its own axis does not count.

    The package leaves it out by overwriting item 2 of the angles. In a batch, as hindsight replay asks for, that is the
    third goal and not the third angle. So it is left out here, and the package measures the rest.
    """

    def compute_reward(self, achieved_goal: np.ndarray, desired_goal: np.ndarray, info: Any) -> Any:
        from gymnasium_robotics.utils.rotations import euler2quat, quat2euler

        angles = quat2euler(achieved_goal[..., 3:])
        angles[..., 2] = quat2euler(desired_goal[..., 3:])[..., 2]
        turned = np.concatenate([achieved_goal[..., :3], euler2quat(angles)], axis=-1)
        hand: Any = self.unwrapped
        hand.ignore_z_target_rotation = False
        try:
            return hand.compute_reward(turned, desired_goal, info)
        finally:
            hand.ignore_z_target_rotation = True
