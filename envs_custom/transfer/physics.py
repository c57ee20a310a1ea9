"""Writes physical parameters into a compiled MuJoCo model, with all that the compiler would derive from them."""

import copy
import math
from collections.abc import Mapping
from typing import Any

import mujoco
import numpy as np

# In kg/m^3 and Pa s. The stock robots move in a vacuum, where wind has no effect.
AIR_DENSITY, AIR_VISCOSITY = 1.2, 2e-5
_CAPSULES = {"torso_len": ("torso_geom",), "foot_len": ("foot_geom", "foot_left_geom")}
_THIGHS = ("thigh", "thigh_left")


class Physics:
    """Each `set` starts from the stock model, so the result does not depend on earlier ones."""

    def __init__(self, model: Any, *, always_in_air: bool, recompute_mass: bool) -> None:
        self._model, self._stock, self._scratch = model, copy.copy(model), mujoco.MjData(model)
        self._always_in_air, self._recompute_mass = always_in_air, recompute_mass
        self._parts_at: tuple[float, ...] | None = None

    def set(self, parameters: Mapping[str, float]) -> None:
        model, stock, wind = self._model, self._stock, parameters["wind"]
        model.opt.gravity[2], model.opt.wind[0] = -parameters["gravity"], -wind
        in_air = self._always_in_air or wind != 0
        model.opt.density = AIR_DENSITY if in_air else stock.opt.density
        model.opt.viscosity = AIR_VISCOSITY if in_air else stock.opt.viscosity
        # A contact has the higher of its two geoms' frictions, so the floor's is scaled too.
        model.geom_friction[:] = stock.geom_friction * parameters["friction_scale"]
        model.dof_damping[:] = stock.dof_damping * parameters["damping_scale"]
        lengths = {name: parameters[name] for name in _CAPSULES if name in parameters}
        if (parts := (parameters["mass_scale"], *lengths.values())) != self._parts_at:
            self._set_parts(parameters["mass_scale"], lengths)
            self._parts_at = parts

    def _set_parts(self, mass_scale: float, lengths: Mapping[str, float]) -> None:
        model, stock = self._model, self._stock
        model.body_mass[:], model.body_inertia[:] = stock.body_mass * mass_scale, stock.body_inertia * mass_scale
        for name, half_length in lengths.items():
            for geom in self._ids(mujoco.mjtObj.mjOBJ_GEOM, _CAPSULES[name]):
                self._resize(geom, half_length)
        if "torso_len" in lengths:
            # The hip stays where it is. So does the height joint's reference, which the observation is read from.
            torso, growth = model.body("torso").id, lengths["torso_len"] - stock.geom("torso_geom").size[1]
            model.body_pos[torso, 2] = stock.body_pos[torso, 2] + growth
            for thigh in self._ids(mujoco.mjtObj.mjOBJ_BODY, _THIGHS):
                model.body_pos[thigh, 2] = stock.body_pos[thigh, 2] - growth
        mujoco.mj_setConst(model, self._scratch)  # the constraint solver's weights, and the masses of subtrees

    def _resize(self, geom: int, half_length: float) -> None:
        """A capsule that is its body's only geom. With stale bounds, its ends would sink into the floor unnoticed."""
        model, stock = self._model, self._stock
        body, (radius, stock_length) = model.geom_bodyid[geom], stock.geom_size[geom, :2]
        model.geom_size[geom, 1] = half_length
        model.geom_rbound[geom] = model.geom_aabb[geom, 5] = radius + half_length
        model.bvh_aabb[model.body_bvhadr[body], 5] = radius + half_length
        if self._recompute_mass:
            ratios = _capsule_moments(radius, half_length) / _capsule_moments(radius, stock_length)
            model.body_mass[body] *= ratios[0]
            model.body_inertia[body] *= ratios[1:]

    def _ids(self, kind: Any, names: tuple[str, ...]) -> list[int]:
        return [found for name in names if (found := mujoco.mj_name2id(self._model, kind, name)) >= 0]


def _capsule_moments(radius: float, half_length: float) -> np.ndarray:
    """The mass at unit density, and the three principal inertias, the last about the capsule's own axis."""
    cylinder, ball = 2 * math.pi * radius**2 * half_length, 4 / 3 * math.pi * radius**3
    across = cylinder * (radius**2 / 4 + half_length**2 / 3)
    across += ball * (0.4 * radius**2 + half_length**2 + 0.75 * radius * half_length)
    return np.array([cylinder + ball, across, across, radius**2 * (cylinder / 2 + 0.4 * ball)])
