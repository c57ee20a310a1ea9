"""How much memory a run's replay will take, judged from a model that was built with a small one."""

from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.preprocessing import is_image_space_channels_first

from rlathlon.adapters import Task
from rlathlon.adapters.abilities import servers_of
from rlathlon.algorithms.base.state import replay_buffers
from rlathlon.algorithms.buffers.frame_replay import keeps_frames
from rlathlon.algorithms.buffers.replay_state import bytes_per_row
from rlathlon.common.resources import available_memory
from rlathlon.training.params.settings import Settings
from rlathlon.training.spec import ModelFacts

SMALL_REPLAY = 1009  # rows; a prime, so that no other array is taken for one of the buffer's tables
_SB3_DEFAULT = 1_000_000


def replay_size(model: BaseAlgorithm, settings: Settings) -> int:
    """In transitions."""
    if (buffer := replay_buffers(model).get("replay_buffer")) is None:
        return 0
    parameter = settings.signature.parameters.get("buffer_size")
    if parameter is None:
        return int(buffer.buffer_size * buffer.n_envs)
    default = parameter.default if isinstance(parameter.default, int) else _SB3_DEFAULT
    return int(settings.arguments.get("buffer_size", default))


def transition_bytes(model: BaseAlgorithm, settings: Settings, task: Task) -> int:
    if (buffer := replay_buffers(model).get("replay_buffer")) is None:
        return 0
    new_channels = 1
    if keeps_frames(buffer):
        new_channels = buffer.obs_shape[0]  # at worst; a plan never calls on a server
        if not servers_of(task):
            with settings.wrapping.around(task.make()) as env:
                new_channels = _new_channels(env)
    return -(-bytes_per_row(buffer, new_channels) // int(buffer.n_envs))


def replay_problem(settings: Settings, facts: ModelFacts, steps: int) -> dict[str, str]:
    """A size that was asked for must fit. Of the library's default, only what the budget will fill."""
    size, each, memory = facts.replay_size, facts.transition_bytes, available_memory()
    needed = each * (size if "buffer_size" in settings.arguments else min(size, steps * facts.intake))
    if needed <= memory:
        return {}
    return {
        "buffer_size": f"{size:,} transitions need {each * size / 1e9:,.1f} GB, and there are {memory / 1e9:.1f} GB "
        f"of memory. Set it to at most {memory // 2 // each:,}."
    }


def _new_channels(env: gym.Env[Any, Any]) -> int:
    """How many of an image's channels a step brings in: one for stacked frames, three for colour."""
    space = env.observation_space
    if not isinstance(space, gym.spaces.Box) or len(space.shape) != 3:
        return 1
    env.action_space.seed(0)
    images = [env.reset(seed=0)[0].copy(), env.step(env.action_space.sample())[0]]
    before, after = (
        {*map(np.ndarray.tobytes, image if is_image_space_channels_first(space) else image.T)} for image in images
    )
    return max(1, len(after - before))
