"""Whether a window can be opened, and how to draw without one."""

import ctypes.util
import os
import sys


def has_screen() -> bool:
    return sys.platform != "linux" or any(os.environ.get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY"))


def headless_backend() -> str | None:
    """An OpenGL that draws with no screen. OSMesa comes first: EGL may be installed and have no device."""
    libraries = {"osmesa": "OSMesa", "egl": "EGL"}
    return next((backend for backend, library in libraries.items() if ctypes.util.find_library(library)), None)


def choose_opengl() -> None:
    """For MuJoCo with no screen. Gymnasium would try a window first, and that aborts the process."""
    if "MUJOCO_GL" not in os.environ and not has_screen():
        os.environ["MUJOCO_GL"] = headless_backend() or "osmesa"
