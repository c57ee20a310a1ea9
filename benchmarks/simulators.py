"""Our simulators beside those that they stand for, in steps per CPU second: `python -m benchmarks.simulators`.

Actions are uniform and drawn beforehand. Resets are timed too. Each figure is the median of rounds that take turns.
The original PLE is raced where it is installed.
"""

import importlib.util
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import gymnasium as gym

import rlathlon
from rlathlon.adapters.ple_original import without_devices
from rlathlon.envs_custom.registration import MALMO_TASKS, PLE_GAMES, TRANSFER_ROBOTS

ROUNDS = 7


def speed(env: gym.Env[Any, Any], steps: int, seed: int) -> float:
    env.action_space.seed(seed)
    actions = [env.action_space.sample() for _ in range(steps)]
    env.reset(seed=seed)
    start = time.process_time()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return steps / (time.process_time() - start)


class Original(gym.Env[Any, Any]):
    """PLE as its own examples use it, with the state read at each step."""

    def __init__(self, name: str) -> None:
        without_devices()
        self._ple = importlib.import_module("ple").PLE(getattr(importlib.import_module("ple.games"), name)())
        self._keys = self._ple.getActionSet()
        self.action_space = gym.spaces.Discrete(len(self._keys))

    def reset(self, **_: Any) -> Any:  # type: ignore[override]
        self._ple.reset_game()

    def step(self, action: Any) -> Any:
        reward = self._ple.act(self._keys[action])
        return self._ple.getGameState(), reward, self._ple.game_over(), False, {}


def race(entrants: dict[str, Callable[[], gym.Env[Any, Any]]], steps: int) -> str:
    """The first entrant, and its ratio to each of the others."""
    envs = {name: make() for name, make in entrants.items()}
    rounds = [{name: speed(env, steps, seed) for name, env in envs.items()} for seed in range(ROUNDS)]
    first, *others = envs
    line = f"{first:24}{median(speeds[first] for speeds in rounds):10,.0f}"
    for name in others:
        ratio = median(speeds[first] / speeds[name] for speeds in rounds)
        line += f"   {ratio:.2f}x {name} ({median(speeds[name] for speeds in rounds):,.0f})"
    return line


def stock_in_the_same_physics(task: str, robot: str) -> gym.Env[Any, Any]:
    """Gymnasium's class on our compiled model: what the simulation itself costs in the target."""
    env, ours = gym.make(f"{robot}-v5"), rlathlon.make(task)
    vars(env.unwrapped).update({name: vars(ours.unwrapped)[name] for name in ("model", "data")})
    return env


def main() -> None:
    for name in PLE_GAMES:
        original = {"the original": partial(Original, name)} if importlib.util.find_spec("ple") else {}
        print(race({f"ple/{name}": partial(rlathlon.make, f"ple/{name}"), **original}, 10_000), flush=True)
    for name in MALMO_TASKS:
        peer = {"Gymnasium's CliffWalking": partial(gym.make, "CliffWalking-v1")}
        print(race({f"malmo/{name}": partial(rlathlon.make, f"malmo/{name}"), **peer}, 5000), flush=True)
    for name in TRANSFER_ROBOTS:
        task, robot = f"transfer/{name}", name.removesuffix("Drift")
        entrants: dict[str, Any] = {task: partial(rlathlon.make, task), "stock": partial(gym.make, f"{robot}-v5")}
        entrants["stock with this physics"] = partial(stock_in_the_same_physics, task, robot)
        print(race(entrants, 1000), flush=True)


if __name__ == "__main__":
    main()
