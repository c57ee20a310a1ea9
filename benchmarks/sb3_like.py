"""Times any library that has SB3's interface."""

import copy
import importlib
import time
from typing import Any

import gymnasium as gym
import stable_baselines3
from stable_baselines3.common.env_util import make_vec_env

from benchmarks.cases import CASES, VARIANTS, Case


def make(env_id: str) -> gym.Env[Any, Any]:
    """A task of ours, for all racers, or one of Gymnasium's under a wrapper, so that no simulator stands in for it."""
    return importlib.import_module("rlathlon").make(env_id) if "/" in env_id else gym.Wrapper(gym.make(env_id))


def build(library: str, case: Case, seed: int, wrapper: Any = None, **more: Any) -> Any:
    # By id, make_vec_env would ask for rgb_array, and LunarLander would simulate its exhaust particles too.
    venv = make_vec_env(lambda: make(case.env_id), case.n_envs, wrapper_class=wrapper)
    is_contributed = library == "stable_baselines3" and not hasattr(stable_baselines3, case.algorithm)
    module, settings = "sb3_contrib" if is_contributed else library, copy.deepcopy(case.settings) | more
    if "replay_buffer_class" in settings:
        settings["replay_buffer_class"] = stable_baselines3.HerReplayBuffer
    if "features_extractor_class" in (network := settings.get("policy_kwargs", {})):
        network["features_extractor_class"] = importlib.import_module("rlathlon.algorithms.layers").SmallCNN
    algorithm = getattr(importlib.import_module(module), case.variant if library == VARIANTS else case.algorithm)
    return algorithm(case.policy, venv, seed=seed, device="cpu", **settings)


def result(model: Any, seconds: float) -> dict[str, float | None]:
    returns = [episode["r"] for episode in model.ep_info_buffer][-10:]
    return {"speed": model.num_timesteps / seconds, "return": sum(returns) / len(returns) if returns else None}


def race(library: str, name: str, seed: int, precision: str | None = None) -> dict[str, float | None]:
    model = build(library, CASES[name], seed, **{"precision": precision} if precision else {})
    start = time.process_time()
    model.learn(CASES[name].steps)
    return result(model, time.process_time() - start)


def building_seconds(name: str) -> float:
    """What our first model costs beyond SB3's: importing numba, and compiling or loading the engine."""
    build("stable_baselines3", CASES[name], 0)
    start = time.perf_counter()  # not CPU time: compiling happens in another process
    build("rlathlon.algorithms", CASES[name], 0)
    return time.perf_counter() - start
