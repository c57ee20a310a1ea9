"""Finds the simulator that may stand in for an environment."""

import inspect
from functools import cache
from typing import Any

import gymnasium as gym

from rlathlon.common.inputs.sources import is_library
from rlathlon.common.simulators import Simulated, Simulator
from rlathlon.envs_custom.compiled.classic import SIMULATORS
from rlathlon.envs_custom.compiled.env import CompiledEnv


def simulator_of(env: gym.Env[Any, Any]) -> Simulator | None:
    """For an environment with no wrappers that has been reset. None unless its episodes would be the same."""
    simulator = candidate_for(env)
    return simulator if simulator is not None and simulator.is_faithful() else None


def candidate_for(env: gym.Env[Any, Any]) -> Simulator | None:
    kind = type(env)
    if not (kind in SIMULATORS or isinstance(env, CompiledEnv) or (isinstance(env, Simulated) and is_library(kind))):
        return None
    if env.render_mode == "human" or not has_stock_step(env) or hasattr(env, "action_masks"):
        return None
    if kind in SIMULATORS and not all(map(_is_stock, filter(callable, vars(kind).values()))):
        return None
    return env.simulator() if isinstance(env, Simulated) else SIMULATORS[kind](env)


def has_stock_step(env: gym.Env[Any, Any]) -> bool:
    """Whether its `step` is a library's, and none of its methods has been replaced on the instance."""
    kind: type = type(env)
    return _is_stock(type(env).step) and _methods(kind).isdisjoint(vars(env))


@cache
def _is_stock(step: object) -> bool:
    return is_library(step) and not hasattr(step, "__wrapped__")


@cache
def _methods(kind: type) -> frozenset[str]:
    return frozenset(name for name, _ in inspect.getmembers_static(kind, inspect.isfunction))
