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
    """Return the id of every task. Any registered Gymnasium id works as a task too."""
    from rlathlon.adapters import task_ids

    return task_ids()


def describe(task: str, /, **options: Any) -> dict[str, Any]:
    """Return a task's spaces, protocol, options and reference scores. Keyword arguments set its options."""
    from rlathlon.adapters import find_task
    from rlathlon.adapters.description import describe_task
    from rlathlon.common.inputs.imports import searching

    with searching(Path.cwd()):
        return describe_task(find_task(task, options))


def download(family: str, /, source: PathLike | None = None) -> Path:
    """Fetch a family's model files now, instead of at their first use.

    :param family: Only "muscle" has files to fetch.
    :param source: An archive or a folder to take them from, on a machine with no network.
    :return: The folder that holds them.
    """
    from rlathlon.envs_custom.muscle import model_files

    if family.lower().partition("/")[0] != "muscle":
        raise InputError(f"'{family}' has nothing to download. Only `muscle` has.")
    return model_files.download(None if source is None else Path(source).expanduser())


def make(task: str, /, *, render_mode: str | None = None, **options: Any) -> "gym.Env[Any, Any]":
    """Make the Gymnasium environment that a task is scored on, with raw rewards and whole episodes.

    Keyword arguments set the task's options, as in `rlathlon.make("classic/Pendulum", g=2.0)`.
    """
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
    """Make an SB3 VecEnv for training on a task.

    It behaves like a DummyVecEnv with Monitor's statistics built in, but makes no deep copies. Rewards may be clipped
    or scaled for the learner, and `info["episode"]` always has the task's own score.

    :param task: An id such as "mujoco/Hopper", or a Gymnasium id.
    :param n_envs: How many environments to step in turn.
    :param seed: The seed of the environments. Neighbouring seeds give unrelated episodes.
    :param normalize: True or VecNormalize's arguments. Its arithmetic is compiled, and it saves a standard file.
    :param frame_stack: How many observations to stack.
    :param options: The task's options.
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
