"""Our simulators beside those that they stand for, in steps per CPU second: `python -m benchmarks.simulators`.

Actions are uniform and drawn beforehand. Resets are timed too. Each figure is the median of rounds that take turns.
The original PLE is raced where it is installed.
"""

import importlib.util
import math
import os
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import gymnasium as gym

import rlathlon
from rlathlon.adapters import FAMILIES
from rlathlon.adapters.families.ple_original import without_devices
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


def torcs_speed(**options: Any) -> float:
    """With TORCS's own time, which is counted once its process has ended. A simple controller drives, at 70 km/h."""
    start, steps = sum(os.times()[:4]), 0
    with rlathlon.make("torcs/g-track-1", **options) as env:
        for seed in range(3):
            env.reset(seed=seed)
            car, done = env.unwrapped, False
            while not done:
                seen = car.reading.sensors  # type: ignore[attr-defined]
                _, _, *endings, _ = env.step([10 * seen[0] / math.pi - 0.5 * seen[20], 0.5 * (seen[21] < 70), 0])
                done, steps = any(endings), steps + 1
    return steps / (sum(os.times()[:4]) - start)


def race_torcs() -> None:
    peer = gym.make("Hopper-v5")
    for options in ({}, {"opponents": 3}, {"observation": "pixels"}):
        rounds = [(torcs_speed(**options), speed(peer, 2000, seed)) for seed in range(3)]
        ours, ratio = median(pair[0] for pair in rounds), median(pair[0] / pair[1] for pair in rounds)
        print(f"torcs/g-track-1 {options}{ours:10,.0f}   {ratio:.2f}x Gymnasium's Hopper", flush=True)


def main() -> None:
    if not FAMILIES["torcs"].missing_program():
        race_torcs()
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
