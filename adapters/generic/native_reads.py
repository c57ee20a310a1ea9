"""Files that a simulator may open in compiled code, where Python's audit events do not reach."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rlathlon.adapters.task import Env
from rlathlon.common.inputs.sources import is_users_file
from rlathlon.common.inputs.watching import declare_read, is_watching
from rlathlon.common.settings.paths import is_file


def declare_arguments(arguments: Mapping[str, Any]) -> None:
    """Those of a constructor that name a file. It may hand them to h5py, OpenCV or a simulator."""
    for value in arguments.values():
        if isinstance(value, str | os.PathLike) and is_file(Path(value)):
            declare_read(value)


def declare_mujoco_model(env: Env) -> None:
    """The XML file of one of Gymnasium's MuJoCo environments, with all that it includes and its assets."""
    robots = sys.modules.get("gymnasium.envs.mujoco.mujoco_env")
    if is_watching() and robots and isinstance(env.unwrapped, robots.MujocoEnv):
        import mujoco

        if is_users_file((model := Path(env.unwrapped.fullpath)).absolute()) and is_file(model):
            for name in mujoco.mju_getXMLDependencies(str(model)):
                declare_read(name)
