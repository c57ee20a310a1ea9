"""The task of the NeurIPS 2018 "AI for Prosthetics" challenge (Kidzinski et al. 2019)."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlathlon.envs_custom.muscle.base import require_one_of
from rlathlon.envs_custom.muscle.model_files import PROSTHETICS_MODELS
from rlathlon.envs_custom.muscle.opensim_body import OpenSimEnv, components

_FALLEN_BELOW = 0.6
_STEADY_SPEED, _FIRST_SPEED, _MEAN_FRAMES_BETWEEN_CHANGES = 3.0, 1.25, 300
_MOTION = ("x", "y", "vx", "vy", "ax", "ay", "rz", "vrz", "arz")
_BODIES = ("head", "torso", "toes_l", "toes_r", "talus_l", "talus_r")
_HIP = ("hip_flexion", "hip_adduction", "hip_rotation")
_JOINTS = [  # the coordinates of each, in osim-rl's order
    *([f"ankle_angle_{side}"] for side in "lr"),
    ["lumbar_extension"],
    *([f"{angle}_{side}" for angle in _HIP] for side in "lr"),
    *([f"knee_angle_{side}"] for side in "lr"),
]
_SIDEWAYS = ("mass_centre.vz", "mass_centre.az", "target.vz")


@dataclass(kw_only=True, eq=False)
class Prosthetics(OpenSimEnv):
    """
    :param model: "3D" or "2D".
    :param prosthetic: Whether the right leg ends in a prosthesis. Without it, the body is symmetric.
    :param difficulty: 0 asks for 3 m/s. 1 asks for a velocity that changes, and adds it to the observation.
    """

    frame_skip: int = 1
    model: str = "3D"
    prosthetic: bool = True
    difficulty: int = 0

    @classmethod
    def usual_frames(cls, options: dict[str, Any]) -> int:
        return 1000 if options["difficulty"] else 300

    @classmethod
    def model_file(cls, options: dict[str, Any]) -> str:
        require_one_of("model", options["model"], ("2D", "3D"))
        return PROSTHETICS_MODELS[options["model"], options["prosthetic"]]

    def _connect(self) -> None:
        require_one_of("difficulty", self.difficulty, (0, 1))
        muscles = list(self._body.muscles)
        self._muscles = [self._body.muscles[name] for name in sorted(muscles)]
        names = [
            *(f"pelvis.{part}" for part in _MOTION[1:]),
            *(f"{body}.{part}" for body in _BODIES for part in _MOTION),
            *(name + rate for joint in _JOINTS for rate in ("", ".speed", ".acceleration") for name in joint),
            *(f"{name}.{part}" for name in sorted(muscles) for part in ("activation", "length", "speed")),
            *(f"mass_centre.{part}" for part in ("x", "y", "vx", "vy", "vz", "ax", "ay", "az")),
            *(("target.vx", "target.vz") if self.difficulty else ()),
        ]
        self._declare(names, muscles, flipped=None if self.prosthetic else _SIDEWAYS)

    def _start(self) -> None:
        self._body.reset(equilibrate=True)
        self._start_x = self._body.position("pelvis")[0]
        self._speed, self._heading = _FIRST_SPEED, 0.0
        self._next_change = self.np_random.poisson(_MEAN_FRAMES_BETWEEN_CHANGES)

    def _target(self) -> list[float]:
        return [self._speed * math.cos(self._heading), self._speed * math.sin(self._heading)]

    def _advance(self) -> tuple[float, bool]:
        body, random = self._body, self.np_random
        body.advance()
        forwards, _, sideways = components(body.bodies["pelvis"].getLinearVelocityInGround(body.state))
        has_fallen = body.position("pelvis")[1] < _FALLEN_BELOW
        if not self.difficulty:
            return 9 - (forwards - _STEADY_SPEED) ** 2, has_fallen
        if self._frames >= self._next_change:
            self._speed += random.uniform(-0.5, 0.5)
            self._heading += random.uniform(-math.pi / 8, math.pi / 8)
            self._next_change += random.poisson(_MEAN_FRAMES_BETWEEN_CHANGES)
        effort = sum(muscle.getActivation(body.state) ** 2 for muscle in self._muscles)
        return 10 - math.dist((forwards, sideways), self._target()) ** 2 - 0.001 * effort, has_fallen

    def _motion(self, name: str) -> list[float]:
        part, state = self._body.bodies[name], self._body.state
        place = part.getTransformInGround(state)
        velocity, acceleration = part.getVelocityInGround(state), part.getAccelerationInGround(state)
        linear = (place.p(), velocity.get(1), acceleration.get(1))
        angular = (place.R().convertRotationToBodyFixedXYZ(), velocity.get(0), acceleration.get(0))
        return [value for vector in linear for value in components(vector, 2)] + [vector.get(2) for vector in angular]

    def _observe(self) -> list[float]:
        body, model, state = self._body, self._body.model, self._body.state
        model.realizeAcceleration(state)
        pelvis = self._motion("pelvis")
        origin = [value if part in ("x", "y", "rz") else 0.0 for part, value in zip(_MOTION, pelvis, strict=True)]
        values = pelvis[1:]
        for name in _BODIES:
            motion = self._motion(name) if name in body.bodies else origin
            values += [value - start for value, start in zip(motion, origin, strict=True)]
        for joint in _JOINTS:
            angles = [body.coordinates[name] for name in joint]
            values += [angle.getValue(state) for angle in angles]
            values += [angle.getSpeedValue(state) for angle in angles]
            values += [angle.getAccelerationValue(state) for angle in angles]
        for muscle in self._muscles:
            values += [muscle.getActivation(state), muscle.getFiberLength(state), muscle.getFiberVelocity(state)]
        centre = components(model.calcMassCenterPosition(state))
        values += [centre[0] - pelvis[0], centre[1] - pelvis[1], *components(model.calcMassCenterVelocity(state))]
        return values + components(model.calcMassCenterAcceleration(state)) + self._target() * self.difficulty

    def _facts(self) -> dict[str, Any]:
        return {"distance": self._body.position("pelvis")[0] - self._start_x}

    def _picture(self) -> np.ndarray:
        return self._body.draw().pixels
