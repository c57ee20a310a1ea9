"""Two legs with 26 muscles get as far as they can. It is scored as `Run` is, at a fraction of the cost."""

import importlib
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np

from rlathlon.envs_custom.muscle.base import MuscleEnv, require_one_of
from rlathlon.envs_custom.muscle.footsteps import Footsteps
from rlathlon.envs_custom.muscle.mujoco_body import MuJoCoBody, compiled
from rlathlon.envs_custom.muscle.stick_figure import StickFigure, leg_bones

_FALLEN_BELOW, _START_NOISE = 0.65, 0.02
# In place of the model's free joint: whether each slides, and its axis.
_ROOT = {
    "pelvis_tx": (True, [0, -1, 0]),
    "pelvis_ty": (True, [0, 0, 1]),
    "pelvis_tz": (True, [-1, 0, 0]),
    "pelvis_tilt": (False, [-1, 0, 0]),
    "pelvis_list": (False, [0, -1, 0]),
    "pelvis_rotation": (False, [0, 0, 1]),
}
_LEG = ("hip_flexion", "hip_adduction", "hip_rotation", "knee_angle", "ankle_angle", "mtp_angle")
_LEGS = [f"{joint}_{side}" for side in "rl" for joint in _LEG]
# These leave the plane of walking. In this model they all change their sign in a mirror.
_SIDEWAYS = ("pelvis_tz", "pelvis_list", "pelvis_rotation", "hip_adduction", "hip_rotation")
_SEEN = ("head", "toes_l", "toes_r", "talus_l", "talus_r")
_ACROSS = np.array([1, 1, -1])  # within a body, z points to the right


def _make_symmetric(spec: Any) -> None:
    """As published, the left toes' centre of mass and two muscles' paths are off by up to 35 mm, and the neck leans."""
    path_points = ("hamstrings_{0}_semimem_{0}-P2", "rect_fem_{0}_rect_fem_{0}-P3", "vasti_{0}_vas_int_{0}-P4")
    for name in ("toes_{0}", *path_points):
        right, left = (spec.body(name.format(side)) for side in "rl")
        left.pos, left.ipos = right.pos * _ACROSS, right.ipos * _ACROSS
    measured = spec.compile()
    for name in ("neck", "head"):  # their inertia comes from meshes
        body, found = spec.body(name), measured.body(name)
        body.explicitinertial, body.mass, body.ipos = True, found.mass[0], found.ipos * [1, 1, 0]
        body.inertia = np.full(3, found.inertia.mean())


def _stand_on_a_floor(spec: Any, *, planar: bool) -> None:
    mujoco = importlib.import_module("mujoco")
    _make_symmetric(spec)
    for geom in spec.worldbody.geoms:
        if geom.name != "floor":
            spec.delete(geom)
    spec.geom("floor").pos = [0, 0, 0]
    standing = MuJoCoBody(spec.compile())
    standing.reset({})
    model, data, root = standing.model, standing.data, spec.joint("root").parent
    soles = [model.geom(f"{part}_r_geom_1").id for part in ("calcn", "toes")]
    gap = min(mujoco.mj_geomDistance(model, data, model.geom("floor").id, sole, 10.0, None) for sole in soles)
    pelvis = data.body("pelvis").xpos - data.body(root.name).xpos
    root.pos = [-pelvis[0], -pelvis[1], root.pos[2] - gap]
    for joint in spec.joints:
        if joint.name == "root" or (planar and joint.name.startswith(_SIDEWAYS)):
            spec.delete(joint)
    for name, (slides, axis) in _ROOT.items():
        if not (planar and name in _SIDEWAYS):
            kind = mujoco.mjtJoint.mjJNT_SLIDE if slides else mujoco.mjtJoint.mjJNT_HINGE
            joint = root.add_joint(name=name, type=kind, axis=axis, pos=pelvis, limited=False, armature=0)
            joint.damping = joint.stiffness = np.zeros_like(joint.damping)
    spec.joint("pelvis_ty").ref = data.body("pelvis").xpos[2] - gap  # so that it reads as the pelvis's height


@cache
def _model(*, planar: bool) -> Any:
    return compiled("myolegs26", partial(_stand_on_a_floor, planar=planar))


@dataclass(kw_only=True, eq=False)
class Walk(MuscleEnv):
    """The reward is the pelvis's way forward, in metres. Each joint of the legs starts within 0.02 rad of standing.

    :param model: "2D" holds the body in the plane of walking, and "3D" does not.
    """

    model: str = "2D"

    def _build(self) -> None:
        require_one_of("model", self.model, ("2D", "3D"))
        self._body = MuJoCoBody(model := _model(planar=self.model == "2D"))
        joints = [name for name in (*_ROOT, *_LEGS) if self.model == "3D" or not name.startswith(_SIDEWAYS)]
        placed = [name for name in joints if name not in ("pelvis_tx", "pelvis_tz")]
        self._legs = [name for name in joints if name in _LEGS]
        self._positions = np.array([model.joint(name).qposadr[0] for name in placed])
        self._speeds = np.array([model.joint(name).dofadr[0] for name in joints])
        self._forwards, self._height = (self._body.data.joint(name).qpos for name in ("pelvis_tx", "pelvis_ty"))
        names = [
            *placed,
            *(f"{name}.speed" for name in joints),
            *(f"{body}.{axis}" for body in _SEEN for axis in "xy"),
            *(f"{name}.activation" for name in self._body.muscle_names),
        ]
        self._declare(names, self._body.muscle_names, flipped=[name for name in names if name.startswith(_SIDEWAYS)])

    def _start(self) -> None:
        angles = self.np_random.uniform(-_START_NOISE, _START_NOISE, len(self._legs))
        self._body.reset(dict(zip(self._legs, angles, strict=True)))
        self._footsteps = Footsteps()

    def _excite(self, excitations: np.ndarray) -> None:
        self._body.data.ctrl[:] = excitations

    def _advance(self) -> tuple[float, bool]:
        before = self._forwards[0]
        self._body.advance()
        return float(self._forwards[0] - before), bool(self._height[0] < _FALLEN_BELOW)

    def _observe(self) -> list[float]:
        body, data = self._body, self._body.data
        body.locate()
        places = np.array([body.from_the_side(name) for name in _SEEN]) - [self._forwards[0], 0]
        return [*data.qpos[self._positions], *data.qvel[self._speeds], *places.flat, *data.act]

    def _facts(self) -> dict[str, Any]:
        self._footsteps.see(self._body.from_the_side("talus_l")[0], self._body.from_the_side("talus_r")[0])
        return {"distance": float(self._forwards[0]), "footsteps": self._footsteps.count}

    def _picture(self) -> np.ndarray:
        body = self._body
        names = [body.model.body(at).name for at in range(body.model.nbody)]
        joints = {name: body.from_the_side(name) for name in names}
        figure = StickFigure(centre=(joints["pelvis"][0], 0.85), height=2.1)
        figure.ground()
        for side in "lr":
            figure.bones(leg_bones(joints, side), far=side == "l")
            body.draw_muscles(figure, f"_{side}", far=side == "l")
        figure.trunk(joints["pelvis"], joints["torso"], joints["head"])
        return figure.pixels
