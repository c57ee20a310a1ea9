"""One of dm_control's tasks as a Gymnasium environment."""

import math
import sys
from typing import Any

import gymnasium as gym
import numpy as np

from rlathlon.adapters.families.dmc_loading import PhysicsError, load
from rlathlon.adapters.generic.screen import choose_opengl
from rlathlon.common.seeding import legacy_generator

_WIDTH, _HEIGHT = 320, 240
_CAMERAS = {"quadruped": 2}  # its first one shows the whole arena from far away


class ControlEnv(gym.Env[np.ndarray, np.ndarray]):
    """It has no time limit. `reset(seed=s)` starts the episode that dm_control starts first when given `random=s`."""

    def __init__(self, domain: str, task: str, largest_action: float | None, render_mode: str | None = None) -> None:
        self.render_mode, self.simulator = render_mode, load(domain, task)
        self.metadata = {"render_modes": ["rgb_array"], "render_fps": round(1 / self.simulator.control_timestep())}
        actions, bound = self.simulator.action_spec(), largest_action or math.inf
        self.action_space = gym.spaces.Box(*np.clip([actions.minimum, actions.maximum], -bound, bound).astype("f4"))
        size = sum(math.prod(part.shape) for part in self.simulator.observation_spec().values())
        self.observation_space = gym.spaces.Box(-np.inf, np.inf, (size,), np.float32)
        self._observation = np.zeros(size, np.float32)
        self._camera = _CAMERAS.get(domain, 0)
        self._viewer: Any = None

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.simulator.task.random.set_state(legacy_generator(seed, self.np_random).get_state())
        moment = self.simulator.reset()
        if self.simulator.physics.model.nhfield:  # a viewer keeps the terrain that it has first seen
            self.close()
        return self._observe(moment), {}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        try:
            moment = self.simulator.step(action)
        except PhysicsError as error:
            if not np.isfinite(action).all():
                raise
            # A resumed run would meet it again, so raising would lose the run for good.
            print(f"dm_control: the episode is cut off. {error}", file=sys.stderr)
            return self._observation.copy(), 0.0, False, True, {"physics_error": True}
        # With no time limit, dm_control ends an episode only in a terminal state.
        return self._observe(moment), float(moment.reward), moment.last(), False, {"physics_error": False}

    def render(self) -> Any:
        if self.render_mode is None:
            return None
        if self._viewer is None:
            self._viewer = self._open_viewer()
        self._viewer.make_context_current()
        return self._viewer.render("rgb_array", self._camera)

    def close(self) -> None:
        if self._viewer is not None:
            self._viewer.make_context_current()
            self._viewer.con.free()  # while its own OpenGL context is the current one
            self._viewer = None

    def _open_viewer(self) -> Any:
        import mujoco
        from gymnasium.envs.mujoco.mujoco_rendering import OffScreenViewer

        choose_opengl()
        physics, hidden = self.simulator.physics, {mujoco.mjtVisFlag.mjVIS_RANGEFINDER: False}
        return OffScreenViewer(physics.model.ptr, physics.data.ptr, _WIDTH, _HEIGHT, visual_options=hidden)

    def _observe(self, moment: Any) -> np.ndarray:
        self._observation = np.concatenate(list(moment.observation.values()), axis=None, dtype=np.float32)
        return self._observation.copy()
