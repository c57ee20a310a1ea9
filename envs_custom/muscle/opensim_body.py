"""An OpenSim model whose muscles are driven frame by frame."""

import importlib
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from rlathlon.common.errors import InputError, SettingsError, one_line, suggest
from rlathlon.envs_custom.muscle.base import FRAME_SECONDS, IntegratorError, MuscleEnv
from rlathlon.envs_custom.muscle.model_files import model_path
from rlathlon.envs_custom.muscle.stick_figure import StickFigure, leg_bones

INTEGRATORS = (
    "RungeKuttaMerson",
    "RungeKuttaFeldberg",
    "RungeKutta3",
    "RungeKutta2",
    "SemiExplicitEuler2",
    "ExplicitEuler",
    "Verlet",
    "CPodes",
)
# An episode's first derivative is taken with whatever excitations stand. These are a new osim-rl environment's.
_EXCITATION_AT_RESET = 1.0


def integrator_name(text: str) -> str:
    """OpenSim's spelling, from any other. Raises SettingsError."""
    for name in INTEGRATORS:
        if name.lower() == re.sub(r"[-_ ]", "", text).lower():
            return name
    raise SettingsError({"integrator": f"there is no '{text}'. {suggest(text, INTEGRATORS)}"})


@cache
def opensim() -> Any:
    # On Linux its import overwrites LD_LIBRARY_PATH with PATH, which every child process would inherit.
    before = {name: os.environ.get(name) for name in ("PATH", "LD_LIBRARY_PATH")}
    try:
        module = importlib.import_module("opensim")
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
    module.Logger.removeFileSink()  # opensim.log, in the working folder
    module.Logger.setLevelString("off")
    return module


def components(vector: Any, count: int = 3) -> list[float]:
    return [vector.get(axis) for axis in range(count)]


class OpenSimBody:
    """x is forwards, y upwards and z to the right."""

    def __init__(self, path: Path, integrator: str, accuracy: float) -> None:
        api = opensim()
        self._method, self._accuracy = getattr(api.Manager, f"IntegratorMethod_{integrator}"), accuracy
        self.model = api.Model(str(path))
        self.model.finalizeConnections()
        controller = api.PrescribedController()
        for muscle in self.model.getMuscles():
            controller.addActuator(muscle)
            controller.prescribeControlForActuator(muscle.getName(), api.Constant(_EXCITATION_AT_RESET))
        self.model.addController(controller)
        self._own_forces = self.model.getForceSet().getSize()
        self._own_shapes = self.model.getContactGeometrySet().getSize()
        self.rebuild()

    def rebuild(self) -> None:
        """After a change to the model. It frees the controller's functions: an old handle would be a segfault."""
        api, model = opensim(), self.model
        self._manager: Any = None  # it points into the system that goes now
        self.state: Any = model.initSystem()
        controllers = model.getControllerSet()
        controller = api.PrescribedController.safeDownCast(controllers.get(controllers.getSize() - 1))
        functions = controller.get_ControlFunctions()
        self._excitations = [api.Constant.safeDownCast(functions.get(index)) for index in range(functions.getSize())]
        self.muscles = {muscle.getName(): muscle for muscle in model.getMuscles()}
        self.bodies = {body.getName(): body for body in model.getBodySet()}
        self.coordinates = {coordinate.getName(): coordinate for coordinate in model.getCoordinateSet()}

    def place_spheres(self, spheres: Iterable[tuple[float, float, float]], touching: Iterable[str]) -> None:
        """Frictionless ones fixed to the ground, as (x, y, radius), in place of any earlier ones."""
        api, model = opensim(), self.model
        self._manager = None
        for parts, own in ((model.updForceSet(), self._own_forces), (model.updContactGeometrySet(), self._own_shapes)):
            while parts.getSize() > own:
                parts.remove(parts.getSize() - 1)
        model.finalizeFromProperties()
        for index, (x, y, radius) in enumerate(spheres):
            name = f"obstacle_{index}"
            model.addContactGeometry(api.ContactSphere(radius, api.Vec3(x, y, 0), model.getGround(), name))
            force = api.HuntCrossleyForce()
            force.setName(f"{name}_force")
            for shape in (name, *touching):
                force.addGeometry(shape)
            force.setStiffness(1e6 / radius)
            force.setDissipation(1e-5)
            for set_friction in (force.setStaticFriction, force.setDynamicFriction, force.setViscousFriction):
                set_friction(0.0)
            model.addForce(force)
        self.rebuild()

    def reset(self, *, equilibrate: bool) -> None:
        self.excite([_EXCITATION_AT_RESET] * len(self.muscles))
        state = self.model.initializeState()
        if equilibrate:
            self.model.equilibrateMuscles(state)
        state.setTime(0)
        self._frames, self._manager = 0, opensim().Manager(self.model)
        self._manager.setIntegratorMethod(self._method)
        self._manager.setIntegratorAccuracy(self._accuracy)
        self._manager.setWriteToStorage(False)
        self._manager.setPerformAnalyses(False)
        self._manager.initialize(state)
        self.state = state
        self.model.realizeVelocity(state)

    def excite(self, excitations: Iterable[float]) -> None:
        for function, excitation in zip(self._excitations, excitations, strict=True):
            function.setValue(excitation)

    def advance(self) -> None:
        self._frames += 1
        try:
            self.state = self._manager.integrate(end := FRAME_SECONDS * self._frames)
            self.model.realizeVelocity(self.state)
        except RuntimeError as error:
            raise IntegratorError(one_line(error)) from error
        # OpenSim only logs some failures, and comes back early.
        if abs(self.state.getTime() - end) > 1e-9 or not np.isfinite(self.state.getY().to_numpy()).all():
            raise IntegratorError(f"it stopped at {self.state.getTime()} s")

    def position(self, body: str) -> list[float]:
        return components(self.bodies[body].getPositionInGround(self.state))

    def draw(self, spheres: Iterable[tuple[float, float, float]] = ()) -> StickFigure:
        state = self.state
        figure = StickFigure(centre=(self.position("pelvis")[0], 0.85), height=2.1)
        figure.ground(spheres)
        joints = {name.removeprefix("pros_"): self.position(name)[:2] for name in self.bodies}
        for name in self.bodies.keys() & {"pros_foot_r"}:  # it has no heel and toes of its own
            for part, forwards in (("talus_r", 0.0), ("calcn_r", -0.05), ("toes_r", 0.13)):
                station = opensim().Vec3(forwards, -0.04 if forwards else 0.0, 0)
                joints[part] = components(self.bodies[name].findStationLocationInGround(state, station), 2)
        for side in "lr":
            figure.bones(leg_bones(joints, side), far=side == "l")
            for name, muscle in self.muscles.items():
                if name.endswith(f"_{side}"):
                    path = muscle.getGeometryPath().getCurrentPath(state)
                    points = [components(path.get(at).getLocationInGround(state), 2) for at in range(path.getSize())]
                    figure.muscle(points, muscle.getActivation(state), far=side == "l")
        figure.trunk(joints["pelvis"], joints["torso"], joints["head"])
        return figure


@dataclass(kw_only=True, eq=False)
class OpenSimEnv(MuscleEnv):
    """
    :param integrator: One of `INTEGRATORS`.
    :param accuracy: The error that the integrator aims for.
    :param model_folder: Holds the model's file, in place of the cache.
    """

    integrator: str = INTEGRATORS[0]
    accuracy: float = 5e-5
    model_folder: str | None = None

    @classmethod
    def model_file(cls, options: dict[str, Any]) -> str:
        """Raises SettingsError."""
        raise NotImplementedError

    def _connect(self) -> None:
        """Find the model's parts, and call `_declare`."""
        raise NotImplementedError

    def _build(self) -> None:
        if not 0 < self.accuracy < 1:
            raise SettingsError({"accuracy": "must lie between 0 and 1, such as 5e-5."})
        path = model_path(self.model_file(vars(self)), self.model_folder)
        try:
            self._body = OpenSimBody(path, integrator_name(self.integrator), self.accuracy)
            self._connect()
        except InputError:
            raise
        except (RuntimeError, KeyError, ValueError) as error:
            cause = one_line(error, 200)
            raise InputError(f"{path}: is not a model for this task ({cause}). Start from osim-rl's file.") from error

    def _excite(self, excitations: np.ndarray) -> None:
        self._body.excite(excitations.tolist())
