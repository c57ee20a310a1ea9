"""The scores of the random policy and of the best constant action: `python -m benchmarks.baselines TASK...`."""

import argparse
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rlathlon.adapters import find_task


def mean_return(env: gym.Env[Any, Any], act: Callable[[], Any], episodes: int) -> float:
    total = 0.0
    for seed in range(episodes):
        env.reset(seed=seed)
        done = False
        while not done:
            _, reward, terminated, truncated, _ = env.step(act())
            total, done = total + float(reward), terminated or truncated
    return total / episodes


def constant_actions(space: gym.Space[Any]) -> list[Any]:
    """Every discrete action; for a box, its corners and middles, or only its diagonal when those are too many."""
    if isinstance(space, gym.spaces.Discrete):
        return list(range(space.n))
    assert isinstance(space, gym.spaces.Box)
    levels = np.array([space.low, (space.low + space.high) / 2, space.high])
    return [np.array(action) for action in itertools.product(*levels.T)] if levels.shape[1] <= 3 else list(levels)


def legal_instead(env: gym.Env[Any, Any], act: Callable[[], Any]) -> Any:
    """A random legal action, where the policy's own is not."""
    legal, action = env.get_wrapper_attr("action_masks")(), act()
    return action if legal[action] else env.action_space.sample(legal.astype(np.int8))


def baselines(task: str, episodes: int = 100, *, random_only: bool = False) -> tuple[float, float]:
    env = find_task(task).make()
    env.action_space.seed(0)
    actions = [] if random_only else constant_actions(env.action_space)
    policies = [env.action_space.sample, *(itertools.repeat(action).__next__ for action in actions)]
    if env.has_wrapper_attr("action_masks"):
        policies = [partial(legal_instead, env, policy) for policy in policies]
    random, *scores = (mean_return(env, policy, episodes) for policy in policies)
    return random, max(scores, default=np.nan)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="+")
    parser.add_argument("--episodes", type=int, default=100)
    parser.add_argument("--random-only", action="store_true")
    arguments = parser.parse_args()
    for name in arguments.tasks:
        random, constant = baselines(name, arguments.episodes, random_only=arguments.random_only)
        print(
            f"{name}: random {random:.1f}"
            + ("" if arguments.random_only else f", best constant action {constant:.1f}"),
            flush=True,
        )


if __name__ == "__main__":
    main()
