"""Six muscles bring an elbow to a target angle, and hold it there against gravity."""

from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np

from rlathlon.envs_custom.muscle.base import MuscleEnv
from rlathlon.envs_custom.muscle.mujoco_body import MuJoCoBody, compiled
from rlathlon.envs_custom.muscle.stick_figure import StickFigure

_JOINT, _UPPER_ARM, _FOREARM = "r_elbow_flex", "r_humerus", "r_ulna_radius_hand"
_CLOSE_ENOUGH, _EFFORT_COST = 0.2, 0.01
_WRIST = np.array([0.03, -0.27, 0.08])  # in the forearm's frame


@cache
def _model() -> Any:
    return compiled("myoelbow")


@dataclass(kw_only=True, eq=False)
class Elbow(MuscleEnv):
    """A frame costs the error in radians, and a hundredth of the mean squared activation. Start and target are
    uniform over the joint's range. An episode that ends within 0.2 rad is a success."""

    failure_reward = -500.0  # more than any whole episode costs, or failing early would pay

    frame_skip: int = 2

    @classmethod
    def usual_frames(cls, options: dict[str, Any]) -> int:
        return 200

    def _build(self) -> None:
        self._body = MuJoCoBody(_model())
        muscles = self._body.muscle_names
        self._declare(["angle", "angle.speed", "error", *(f"{name}.activation" for name in muscles)], muscles)

    def _start(self) -> None:
        straight, bent = self._body.model.joint(_JOINT).range
        start, self.target = self.np_random.uniform(straight, bent, 2).tolist()
        self._body.reset({_JOINT: start})

    def _excite(self, excitations: np.ndarray) -> None:
        self._body.data.ctrl[:] = excitations

    def _error(self) -> float:
        return float(self.target - self._body.data.qpos[0])

    def _advance(self) -> tuple[float, bool]:
        self._body.advance()
        activations = self._body.data.act
        return -abs(self._error()) - _EFFORT_COST * float(activations @ activations) / len(activations), False

    def _observe(self) -> list[float]:
        data = self._body.data
        return [data.qpos[0], data.qvel[0], self._error(), *data.act.tolist()]

    def _facts(self) -> dict[str, Any]:
        return {"error": abs(self._error()), "is_success": abs(self._error()) < _CLOSE_ENOUGH}

    def _picture(self) -> np.ndarray:
        body, wanted = self._body, MuJoCoBody(self._body.model)
        body.locate()
        wanted.reset({_JOINT: self.target})
        elbow = body.from_the_side(_FOREARM)
        figure = StickFigure(centre=(elbow[0] + 0.08, elbow[1] + 0.02), height=0.75)
        figure.goal([elbow, _wrist(wanted)])
        figure.bones([body.from_the_side(_UPPER_ARM), elbow, _wrist(body)])
        body.draw_muscles(figure)
        return figure.pixels


def _wrist(body: MuJoCoBody) -> list[float]:
    forearm = body.data.body(_FOREARM)
    _, backwards, upwards = (forearm.xpos + forearm.xmat.reshape(3, 3) @ _WRIST).tolist()
    return [-backwards, upwards]
