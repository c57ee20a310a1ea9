"""A case's simulator with no learner, for the very actions that rlathlon takes."""

import time
from typing import Any

import gymnasium as gym
import numba
import numpy as np

from benchmarks.cases import CASES
from benchmarks.sb3_like import build, make
from rlathlon.algorithms.loops.borrowing import Borrowed, borrow
from rlathlon.common.kernels.calls import bits_of, call_simulator


class Recording(gym.ActionWrapper[Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.taken: list[Any] = []

    def action(self, action: Any) -> Any:
        self.taken.append(action)
        return action


def seconds_per_step(name: str, seed: int) -> float:
    """Of CPU time, with the resets. It is that of the compiled simulator where there is one."""
    case = CASES[name]
    model, seconds = build("rlathlon.algorithms", case, seed, Recording).learn(case.steps), 0.0
    for index, actions in enumerate(model.env.get_attr("taken")):
        env = make(case.env_id)
        env.reset(seed=seed + index)
        seconds += _in_python(env, actions) if (borrowed := borrow(env)) is None else _compiled(env, borrowed, actions)
    return float(seconds / model.num_timesteps)


def _in_python(env: gym.Env[Any, Any], actions: list[Any]) -> float:
    start = time.process_time()
    for action in actions:
        _, _, terminated, truncated, _ = env.step(action)
        if terminated or truncated:
            env.reset()
    return time.process_time() - start


@numba.njit
def _episode(address: int, state: int, actions: np.ndarray, bits: int, observation: np.ndarray) -> int:
    for step in range(len(actions)):
        _, terminated, truncated = call_simulator(address, state, actions[step], bits, observation)
        if terminated or truncated:
            return step + 1
    return len(actions)


def _compiled(env: gym.Env[Any, Any], borrowed: Borrowed, actions: list[Any]) -> float:
    simulator, left = borrowed.simulator, np.array(actions, float).reshape(len(actions), -1)
    addresses = simulator.address(), simulator.record.ctypes.data
    bits, observation = bits_of(simulator.bits()), np.zeros(gym.spaces.flatdim(env.observation_space))
    _episode(*addresses, left[:0], bits, observation)
    start = time.process_time()
    while len(left):
        simulator.load()
        left = left[_episode(*addresses, left[: borrowed.steps_left()], bits, observation) :]
        env.reset()
    return time.process_time() - start
