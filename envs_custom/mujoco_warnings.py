"""MuJoCo appends its warnings to MUJOCO_LOG.TXT in the working folder, unless it is given a handler."""

import sys


def keep_mujoco_out_of_the_folder() -> None:
    """They go to standard error, which in a run is its log. A handler of the user's own stays."""
    mujoco = sys.modules.get("mujoco")
    if mujoco is not None and mujoco.get_mju_user_warning() is None:
        mujoco.set_mju_user_warning(_print_warning)


def _print_warning(text: str) -> None:
    print(f"MuJoCo: {text}", file=sys.stderr)
