"""Loads dm_control's tasks so that they need no OpenGL. Gymnasium's viewer draws them."""

import logging
import math
import os
from importlib import import_module
from typing import Any

from dm_control.rl.control import PhysicsError

from rlathlon.adapters.generic.screen import has_screen

__all__ = ["PhysicsError", "load"]

# The cheetah's model uses an attribute that MuJoCo warns of, which is nothing that a user could mend.
logging.getLogger("absl").addFilter(lambda record: "'settotalmass' is deprecated" not in record.getMessage())


def load(domain: str, task: str) -> Any:
    """It has no time limit. The LQR tasks draw their springs as they are made, so the seed here is fixed."""
    _settle_opengl()
    simulator = import_module("dm_control.suite").load(domain, task, {"random": 0, "time_limit": math.inf})
    # Asking for `contexts` opens them, and the quadruped's escape asks at every reset.
    kind = type(simulator.physics)
    simulator.physics.__class__ = type(kind.__name__, (kind,), {"contexts": None})
    return simulator


def _settle_opengl() -> None:
    """dm_control chooses one as it is first imported. With no screen it would choose a window, and warn."""
    if "MUJOCO_GL" not in os.environ and not has_screen():
        os.environ["MUJOCO_GL"] = "disable"
        try:
            import_module("dm_control._render")
        finally:
            del os.environ["MUJOCO_GL"]
