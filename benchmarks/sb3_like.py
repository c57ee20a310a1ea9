"""Times any library that has SB3's interface."""

import copy
import importlib
import time
from typing import Any

import gymnasium as gym
import stable_baselines3
from stable_baselines3.common.env_util import make_atari_env, make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack

from benchmarks.cases import CASES, VARIANTS, Case


def make(env_id: str) -> gym.Env[Any, Any]:
    """A task of ours, for all racers, or one of Gymnasium's under a wrapper, so that no simulator stands in for it."""
    return importlib.import_module("rlathlon").make(env_id) if "/" in env_id else gym.Wrapper(gym.make(env_id))


def build(library: str, case: Case, seed: int, wrapper: Any = None) -> Any:
    if case.policy == "CnnPolicy":
        importlib.import_module("ale_py")
        venv: Any = VecFrameStack(make_atari_env(case.env_id, case.n_envs), 4)
    else:
        # By id, make_vec_env would ask for rgb_array, and LunarLander would simulate its exhaust particles too.
        venv = make_vec_env(lambda: make(case.env_id), case.n_envs, wrapper_class=wrapper)
    is_contributed = library == "stable_baselines3" and not hasattr(stable_baselines3, case.algorithm)
    module, settings = "sb3_contrib" if is_contributed else library, copy.deepcopy(case.settings)
    if "replay_buffer_class" in settings:
        settings["replay_buffer_class"] = stable_baselines3.HerReplayBuffer
    algorithm = getattr(importlib.import_module(module), case.variant if library == VARIANTS else case.algorithm)
    return algorithm(case.policy, venv, seed=seed, device="cpu", **settings)


def result(model: Any, seconds: float) -> dict[str, float | None]:
    returns = [episode["r"] for episode in model.ep_info_buffer][-10:]
    return {"speed": model.num_timesteps / seconds, "return": sum(returns) / len(returns) if returns else None}


def race(library: str, name: str, seed: int) -> dict[str, float | None]:
    model = build(library, CASES[name], seed)
    start = time.process_time()
    model.learn(CASES[name].steps)
    return result(model, time.process_time() - start)


class Recording(gym.ActionWrapper[Any, Any, Any]):
    def __init__(self, env: gym.Env[Any, Any]) -> None:
        super().__init__(env)
        self.taken: list[Any] = []

    def action(self, action: Any) -> Any:
        self.taken.append(action)
        return action


def simulator_speed(name: str, seed: int) -> float:
    """Steps per CPU second of the simulator alone, for the very actions that rlathlon takes."""
    case = CASES[name]
    model, seconds = build("rlathlon.algorithms", case, seed, Recording).learn(case.steps), 0.0
    for index, actions in enumerate(model.env.get_attr("taken")):
        env = make(case.env_id)
        env.reset(seed=seed + index)
        start = time.process_time()
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        seconds += time.process_time() - start
    return float(model.num_timesteps / seconds)


def building_seconds(name: str) -> float:
    """What our first model costs beyond SB3's: importing numba, and compiling or loading the engine."""
    build("stable_baselines3", CASES[name], 0)
    start = time.perf_counter()  # not CPU time: compiling happens in another process
    build("rlathlon.algorithms", CASES[name], 0)
    return time.perf_counter() - start
