"""Imports Gymnasium-Robotics, and makes it work with the MuJoCo that we use."""

import contextlib
import io
import warnings
from functools import cache
from importlib import import_module
from types import SimpleNamespace
from typing import Any

import mujoco


@cache
def load() -> None:
    """Registers its environments. The import prints a notice about the Adroit hand, which is not one of our tasks."""
    with contextlib.redirect_stderr(io.StringIO()), warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*Overriding environment")  # it takes over Gymnasium's retired MuJoCo ids
        helpers: Any = import_module("gymnasium_robotics.utils.mujoco_utils")
    # These helpers assert that a joint's type, a NumPy integer, is `in` a tuple of MuJoCo's enums. In MuJoCo 4.2 an
    # enum never equals a NumPy integer, so no arm or hand could be made. They alone are given plain numbers instead.
    joint_types = SimpleNamespace(**{name: int(kind) for name, kind in mujoco.mjtJoint.__members__.items()})
    helpers.mujoco = SimpleNamespace(**vars(mujoco) | {"mjtJoint": joint_types})
