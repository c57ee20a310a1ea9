"""The public functions that are about tasks."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlathlon.api.arguments import PathLike, require_at_least
from rlathlon.common.errors import InputError

if TYPE_CHECKING:
    import gymnasium as gym
    from stable_baselines3.common.vec_env import VecEnv


def tasks() -> list[str]:
    """The id of every task. Any registered Gymnasium id works too."""
    from rlathlon.adapters import task_ids

    return task_ids()


def describe(task: str, /, **options: Any) -> dict[str, Any]:
    """A task's spaces, protocol, options and reference scores."""
    from rlathlon.adapters import find_task
    from rlathlon.adapters.description import describe_task

    return describe_task(find_task(task, options))


def download(family: str, /, source: PathLike | None = None) -> Path:
    """Fetch the files that a family's first use would, or take them from `source`. Returns their folder."""
    from rlathlon.envs_custom.muscle import model_files

    if family.lower().partition("/")[0] != "muscle":
        raise InputError(f"'{family}' has nothing to download. Only `muscle` has.")
    return model_files.download(None if source is None else Path(source).expanduser())


def make(task: str, /, *, render_mode: str | None = None, **options: Any) -> "gym.Env[Any, Any]":
    """The Gymnasium environment that a task is scored on: raw rewards, whole episodes."""
    from rlathlon.adapters import find_task

    return find_task(task, options).make(render_mode)


def make_vec(
    task: str,
    /,
    n_envs: int = 1,
    seed: int | None = None,
    *,
    normalize: bool | Mapping[str, Any] = False,
    frame_stack: int = 1,
    **options: Any,
) -> "VecEnv":
    """An SB3 VecEnv set up for training. `normalize` is True, or VecNormalize's arguments.

    Rewards may be clipped or scaled; `info["episode"]` always has the task's own score.
    """
    from rlathlon.adapters import find_task
    from rlathlon.adapters.vector import vectorize
    from rlathlon.adapters.wrappers.wrapping import Wrapping

    require_at_least(1, n_envs=n_envs, frame_stack=frame_stack)
    normalizer = normalize if isinstance(normalize, Mapping) else {} if normalize else None
    venv = vectorize([find_task(task, options).make_training] * n_envs, Wrapping(frame_stack=frame_stack), normalizer)
    if seed is not None:
        venv.seed(seed)
        venv.action_space.seed(seed)
    return venv
