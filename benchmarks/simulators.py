"""Our simulators beside those that they stand for, in steps per CPU second: `python -m benchmarks.simulators`.

Actions are uniform and drawn beforehand. Resets are timed too. Each figure is the median of rounds that take turns.
The original PLE is raced where it is installed. `--only mujoco transfer` runs some of the families.
"""

import argparse
import importlib.util
import math
import os
import time
from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import gymnasium as gym
import mujoco

import rlathlon
from rlathlon.adapters import FAMILIES
from rlathlon.adapters.families.ple_original import without_devices
from rlathlon.envs_custom.registration import MALMO_TASKS, PLE_GAMES, TRANSFER_ROBOTS

ROUNDS = 7
ROBOT_ROUNDS, ROBOT_STEPS = 100, 20  # about as long as a robot stays up under random actions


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


def race_robot(task: str) -> str:
    """Microseconds for a step, resets apart. All three take turns on one simulation, so that they do the same physics.

    Gymnasium's step is its class's own, called on our robot. The ceiling is `mj_step` with nothing around it.
    """
    robot: Any = rlathlon.make(task).unwrapped
    stock = next(kind for kind in type(robot).__mro__ if kind.__module__.endswith("_v5"))
    model, data, controls, frames = robot.model, robot.data, robot.data.ctrl, robot.frame_skip

    def bare(action: Any) -> None:
        controls[:] = action
        mujoco.mj_step(model, data, frames)

    def cost(step: Callable[[Any], Any], actions: list[Any], seed: int) -> float:
        robot.reset(seed=seed)
        start = time.process_time()
        for action in actions:
            step(action)
        return 1e6 * (time.process_time() - start) / len(actions)

    robot.action_space.seed(0)
    rounds = []
    for seed in range(ROBOT_ROUNDS):
        actions = [robot.action_space.sample() for _ in range(ROBOT_STEPS)]
        cost(bare, actions, seed)  # a repeat is quicker, because the processor has learnt its branches
        rounds.append([cost(step, actions, seed) for step in (robot.step, partial(stock.step, robot), bare)])
    ceiling = median(least for *_, least in rounds)
    ours, theirs = (ceiling + median(each[entrant] - each[2] for each in rounds) for entrant in (0, 1))
    line = f"{task:31}{ours:7.1f} µs   Gymnasium's {theirs:6.1f}   mj_step {ceiling:6.1f}   {theirs / ours:.2f}x"
    return f"{line}, with {(theirs - ours) / (theirs - ceiling):.0%} of the Python removed"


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


def race_ple() -> None:
    for name in PLE_GAMES:
        original = {"the original": partial(Original, name)} if importlib.util.find_spec("ple") else {}
        print(race({f"ple/{name}": partial(rlathlon.make, f"ple/{name}"), **original}, 10_000), flush=True)


def race_malmo() -> None:
    for name in MALMO_TASKS:
        peer = {"Gymnasium's CliffWalking": partial(gym.make, "CliffWalking-v1")}
        print(race({f"malmo/{name}": partial(rlathlon.make, f"malmo/{name}"), **peer}, 5000), flush=True)


def race_mujoco() -> None:
    for name in FAMILIES["mujoco"].task_names():
        print(race_robot(f"mujoco/{name}"), flush=True)


def race_transfer() -> None:
    """The second line has whole episodes, whose resets may write new physics."""
    for name in TRANSFER_ROBOTS:
        task, stock = f"transfer/{name}", partial(gym.make, f"{name.removesuffix('Drift')}-v5")
        print(race_robot(task), flush=True)
        print(race({task: partial(rlathlon.make, task), "the stock robot": stock}, 1000), flush=True)


RACES = {"torcs": race_torcs, "ple": race_ple, "malmo": race_malmo, "mujoco": race_mujoco, "transfer": race_transfer}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=RACES, default=list(RACES), help="the families to race")
    for family in parser.parse_args().only:
        if not FAMILIES[family].missing_program():
            RACES[family]()


if __name__ == "__main__":
    main()
