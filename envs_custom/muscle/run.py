"""The task of the NIPS 2017 "Learning to Run" challenge (Kidzinski et al. 2018), with a pelvis-centred state."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlathlon.common.errors import SettingsError
from rlathlon.envs_custom.muscle.base import require_one_of
from rlathlon.envs_custom.muscle.footsteps import Footsteps
from rlathlon.envs_custom.muscle.model_files import RUN_MODEL
from rlathlon.envs_custom.muscle.opensim_body import OpenSimEnv, components, opensim

_FALLEN_BELOW, _LIMIT_COST = 0.65, 1e-7
_NEAR_OBSTACLES, _MOST_OBSTACLES, _SIGHT = 3, 20, 10.0
_FEET = ("r_heel", "l_heel", "r_toe", "l_toe")
_JOINTS = [f"{joint}_{side}" for side in "rl" for joint in ("hip_flexion", "knee_angle", "ankle_angle")]
_LIMITS = [f"{joint}Limit_{side}" for side in "rl" for joint in ("Hip", "Knee", "Ankle")]
_BODIES = ("head", "torso", "toes_l", "toes_r", "talus_l", "talus_r")
_PSOAS = ("iliopsoas_l", "iliopsoas_r")
_VALUES, _SPEEDS = ["pelvis_tilt", "pelvis_ty"], ["pelvis_tilt", "pelvis_tx", "pelvis_ty"]
_OBSERVATIONS = [
    *_VALUES,
    *(f"{name}.speed" for name in _SPEEDS),
    *_JOINTS,
    *(f"{name}.speed" for name in _JOINTS),
    *(f"mass_centre.{part}" for part in ("x", "y", "vx", "vy")),
    *(f"{body}.{axis}" for body in _BODIES for axis in "xy"),
    *(f"{muscle}.strength" for muscle in _PSOAS),
    *(f"obstacle.{part}" for part in ("distance", "height", "radius", "present")),
]


@dataclass(kw_only=True, eq=False)
class Run(OpenSimEnv):
    """The reward is the pelvis's way forward in metres, less a little for forcing a joint past its limit.

    :param difficulty: 0 is flat ground, 1 adds obstacles, and 2 also draws the strength of each psoas.
    :param max_obstacles: The first three lie within 5 m, and the others beyond.
    """

    failure_reward = -500.0

    difficulty: int = 2
    max_obstacles: int = _NEAR_OBSTACLES

    @classmethod
    def model_file(cls, options: dict[str, Any]) -> str:
        return RUN_MODEL

    def _connect(self) -> None:
        require_one_of("difficulty", self.difficulty, (0, 1, 2))
        if not 0 <= self.max_obstacles <= _MOST_OBSTACLES:
            raise SettingsError({"max_obstacles": f"must be from 0 to {_MOST_OBSTACLES}."})
        self._full_strengths = [self._body.muscles[name].getMaxIsometricForce() for name in _PSOAS]
        self._declare(_OBSERVATIONS, list(self._body.muscles), flipped=())

    def _start(self) -> None:
        body, random = self._body, self.np_random
        self.obstacles = self._draw_obstacles() if self.difficulty else []
        self._strengths = np.maximum(0.5, random.normal(1, 0.1, 2)).tolist() if self.difficulty == 2 else [1.0, 1.0]
        for name, full, share in zip(_PSOAS, self._full_strengths, self._strengths, strict=True):
            body.muscles[name].setMaxIsometricForce(full * share)
        if self.difficulty:
            body.place_spheres(self.obstacles, _FEET)
        body.reset(equilibrate=False)
        forces = body.model.getForceSet()
        self._limits = [opensim().CoordinateLimitForce.safeDownCast(forces.get(name)) for name in _LIMITS]
        self._x = self._start_x = self._value("pelvis_tx")
        self._footsteps = Footsteps()

    def _draw_obstacles(self) -> list[tuple[float, float, float]]:
        random, near = self.np_random, min(self.max_obstacles, _NEAR_OBSTACLES)
        far = self.max_obstacles - near
        places = np.concatenate([random.uniform(1, 5, near), 5 + np.cumsum(random.uniform(2, 4, far))])
        heights = np.concatenate([random.uniform(-0.25, 0.25, near), random.uniform(-0.05, 0.25, far)])
        radii = 0.05 + random.exponential(0.05, near + far)
        return sorted(zip(places.tolist(), (heights * radii).tolist(), radii.tolist(), strict=True))

    def _value(self, coordinate: str) -> float:
        return float(self._body.coordinates[coordinate].getValue(self._body.state))

    def _advance(self) -> tuple[float, bool]:
        self._body.advance()
        before, self._x = self._x, self._value("pelvis_tx")
        strain = math.hypot(*(limit.calcLimitForce(self._body.state) for limit in self._limits))
        return self._x - before - _LIMIT_COST * strain, self._value("pelvis_ty") < _FALLEN_BELOW

    def _observe(self) -> list[float]:
        body, state, x = self._body, self._body.state, self._x
        values = []
        for positions, speeds in ((_VALUES, _SPEEDS), (_JOINTS, _JOINTS)):
            values += [*map(self._value, positions), *(body.coordinates[name].getSpeedValue(state) for name in speeds)]
        centre = components(body.model.calcMassCenterPosition(state))
        values += [centre[0] - x, centre[1], *components(body.model.calcMassCenterVelocity(state), 2)]
        for place in map(body.position, _BODIES):
            values += [place[0] - x, place[1]]
        ahead = ([min(at - x, _SIGHT), y, radius, 1.0] for at, y, radius in self.obstacles if at + radius >= x)
        return values + self._strengths + next(ahead, [-1.0, 0.0, 0.0, 0.0])

    def _facts(self) -> dict[str, Any]:
        self._footsteps.see(self._body.position("talus_l")[0], self._body.position("talus_r")[0])
        return {"distance": self._x - self._start_x, "footsteps": self._footsteps.count}

    def _picture(self) -> np.ndarray:
        return self._body.draw(self.obstacles).pixels
