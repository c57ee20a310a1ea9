"""The scores of the random policy and of the best constant action: `python -m benchmarks.baselines TASK...`."""

import argparse
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np

from rlathlon.adapters import find_task

GENERATIONS, POPULATION, ELITE = 15, 24, 6


def mean_return(env: gym.Env[Any, Any], act: Callable[[], Any], episodes: int, first_seed: int = 0) -> float:
    total = 0.0
    for seed in range(first_seed, first_seed + episodes):
        env.reset(seed=seed)
        done = False
        while not done:
            _, reward, terminated, truncated, _ = env.step(act())
            total, done = total + float(reward), terminated or truncated
    return total / episodes


def searched_actions(env: gym.Env[Any, Any], episodes: int) -> list[Any]:
    """The cross-entropy method's last mean and last winner. It plays other seeds than those that are scored."""
    space: Any = env.action_space
    generator, mean, width = np.random.default_rng(0), (space.low + space.high) / 2, space.high - space.low
    spread = width / 2
    for generation in range(GENERATIONS):
        actions = np.clip(generator.normal(mean, spread, (POPULATION, len(mean))), space.low, space.high)
        first_seed = 10_000 + generation * episodes
        scores = [mean_return(env, action.copy, episodes, first_seed) for action in actions]
        elite = actions[np.argsort(scores)[-ELITE:]]
        mean, spread = elite.mean(axis=0), np.maximum(0.7 * spread, elite.std(axis=0))
    return [mean, elite[-1]]


def constant_actions(env: gym.Env[Any, Any], episodes: int) -> list[Any]:
    """Every discrete action. For a box, its corners and middles; when those are too many, its diagonal and a search."""
    space = env.action_space
    if isinstance(space, gym.spaces.Discrete):
        return list(range(space.n))
    assert isinstance(space, gym.spaces.Box)
    levels = np.array([space.low, (space.low + space.high) / 2, space.high])
    if levels.shape[1] <= 3:
        return [np.array(action) for action in itertools.product(*levels.T)]
    return [*levels, *searched_actions(env, max(1, episodes // 20))]


def legal_instead(env: gym.Env[Any, Any], act: Callable[[], Any]) -> Any:
    """A random legal action, where the policy's own is not."""
    legal, action = env.get_wrapper_attr("action_masks")(), act()
    return action if legal[action] else env.action_space.sample(legal.astype(np.int8))


def baselines(
    task: str, episodes: int = 100, *, random_only: bool = False, options: dict[str, Any] | None = None
) -> tuple[float, float]:
    env = find_task(task, options or {}).make()
    env.action_space.seed(0)
    actions = [] if random_only else constant_actions(env, episodes)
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
            f"{name}: random {random:.4g}"
            + ("" if arguments.random_only else f", best constant action {constant:.4g}"),
            flush=True,
        )


if __name__ == "__main__":
    main()
