"""A MuJoCo muscle model from myo-sim (Caggiano et al. 2022), driven frame by frame."""

import importlib
import warnings
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rlathlon.envs_custom.muscle.base import FRAME_SECONDS, IntegratorError
from rlathlon.envs_custom.muscle.stick_figure import StickFigure


def compiled(name: str, edit: Callable[[Any], None] = lambda spec: None) -> Any:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Attaching a spec with an empty prefix")
        mujoco = importlib.import_module("mujoco")
        handler = mujoco.get_mju_user_warning()
        mujoco.set_mju_user_warning(lambda text: None)  # that warning would also go to MUJOCO_LOG.TXT
        try:
            edit(spec := importlib.import_module("myo_sim").load_spec(name))
            return spec.compile()
        finally:
            mujoco.set_mju_user_warning(handler)


class MuJoCoBody:
    """-y is forwards and z upwards. `model` is never changed, so bodies can share one."""

    def __init__(self, model: Any) -> None:
        self._mujoco = importlib.import_module("mujoco")
        self.model, self.data = model, self._mujoco.MjData(model)
        self.muscle_names = [model.actuator(index).name for index in range(model.nu)]
        self._substeps = round(FRAME_SECONDS / model.opt.timestep)

    def reset(self, positions: Mapping[str, float]) -> None:
        """At rest. Joints that follow others, such as a knee's glide, are put where those leave them."""
        model, data = self.model, self.data
        self._mujoco.mj_resetData(model, data)
        for joint, position in positions.items():
            data.joint(joint).qpos[0] = position
        for index in np.flatnonzero(model.eq_type == self._mujoco.mjtEq.mjEQ_JOINT):
            follower, leader = model.jnt_qposadr[[model.eq_obj1id[index], model.eq_obj2id[index]]]
            shift = np.polyval(model.eq_data[index, 4::-1], data.qpos[leader] - model.qpos0[leader])
            data.qpos[follower] = model.qpos0[follower] + shift
        self.locate()

    def advance(self) -> None:
        end = self.data.time + FRAME_SECONDS
        self._mujoco.mj_step(self.model, self.data, self._substeps)
        # When the accelerations blow up, MuJoCo warns and starts again from its first pose.
        if abs(self.data.time - end) > 1e-9 or self.data.warning[self._mujoco.mjtWarning.mjWARN_BADQACC].number:
            raise IntegratorError("the simulation became unstable")

    def locate(self) -> None:
        """A step leaves the bodies' places as they were before it."""
        self._mujoco.mj_kinematics(self.model, self.data)

    def from_the_side(self, body: str) -> list[float]:
        _, backwards, upwards = self.data.body(body).xpos.tolist()
        return [-backwards, upwards]

    def draw_muscles(self, figure: StickFigure, suffix: str = "", *, far: bool = False) -> None:
        model, data = self.model, self.data
        self._mujoco.mj_comPos(model, data)
        self._mujoco.mj_tendon(model, data)
        points = data.wrap_xpos.reshape(-1, 3)[:, 1:] * [-1, 1]
        for index, name in enumerate(self.muscle_names):
            if name.endswith(suffix):
                first, count = (table[model.actuator_trnid[index, 0]] for table in (data.ten_wrapadr, data.ten_wrapnum))
                figure.muscle(points[first : first + count].tolist(), data.act[index], far=far)
