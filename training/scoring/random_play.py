"""What random play scores on a task."""

from collections.abc import Callable

import numpy as np
from gymnasium import spaces

from rlathlon.adapters import Task
from rlathlon.common.seeding import Role, derive_seed

RANDOM_EPISODES = 20


def random_returns(task: Task, check: Callable[[], None] = lambda: None) -> list[float]:
    """The same for every run on the task. Where it has action masks, only legal actions are drawn."""
    returns = []
    with task.make() as env:
        has_masks = env.has_wrapper_attr("action_masks") and isinstance(env.action_space, spaces.Discrete)
        for index in range(RANDOM_EPISODES):
            env.reset(seed=(seed := derive_seed(0, Role.RANDOM_PLAY, index)))
            env.action_space.seed(seed)
            total, ended = 0.0, False
            while not ended:
                check()
                legal = np.int8(env.get_wrapper_attr("action_masks")()) if has_masks else None
                _, reward, terminated, truncated, _ = env.step(env.action_space.sample(legal))
                total, ended = total + float(reward), terminated or truncated
            returns.append(total)
    return returns
