"""A task's environments as one SB3 VecEnv, and that VecEnv's state."""

import copy
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, cast

from stable_baselines3.common.vec_env import VecEnv, VecEnvWrapper, VecFrameStack

from rlathlon.adapters.generic.parallel_env import EachAgent, Team
from rlathlon.adapters.task import Env, Resumable
from rlathlon.adapters.wrappers.wrapping import Wrapping
from rlathlon.common.object_state import object_state, restore_object
from rlathlon.common.vec_env import LeanVecEnv, LeanVecNormalize


def vectorize(
    makers: Sequence[Callable[[], Env]],
    wrapping: Wrapping,
    normalize: Mapping[str, Any] | None,
    kind: Callable[[list[Callable[[], Env]]], LeanVecEnv] = LeanVecEnv,
) -> VecEnv:
    """`normalize` holds VecNormalize's arguments."""
    lean = kind([partial(lambda make: wrapping.around(make()), make) for make in makers])
    first = lean.envs[0].unwrapped
    venv: VecEnv = EachAgent(lean, first) if isinstance(first, Team) else lean
    for part in wrapping.vec_env:
        venv = part(venv)
    if normalize is not None:
        venv = LeanVecNormalize(venv, **normalize)
    if wrapping.frame_stack == 1:
        return venv
    # SB3 finds the channels of an image by itself, and stacks anything else along its last axis.
    return VecFrameStack(venv, wrapping.frame_stack, first.metadata.get("channels_order"))


def vec_env_state(venv: VecEnv) -> dict[str, Any]:
    """The state of what `vectorize` has made of training environments."""
    lean = cast(LeanVecEnv, venv.unwrapped)
    return {
        "envs": [cast(Resumable, env).state() for env in lean.envs],
        "totals": copy.deepcopy(lean.totals),
        "wrappers": [object_state(wrapper) for wrapper in _wrappers(venv)],
    }


def restore_vec_env(venv: VecEnv, state: dict[str, Any]) -> bool:
    """False when a simulator could not be brought back exactly. The caller must then reset."""
    lean = cast(LeanVecEnv, venv.unwrapped)
    lean.totals = copy.deepcopy(state["totals"])
    lean._reset_seeds()  # or a later reset() would start the run's first episodes again
    for wrapper, saved in zip(_wrappers(venv), state["wrappers"], strict=True):
        restore_object(wrapper, saved)
    restored = [cast(Resumable, env).restore(saved) for env, saved in zip(lean.envs, state["envs"], strict=True)]
    return all(restored)


def _wrappers(venv: VecEnv) -> Iterator[VecEnv]:
    while isinstance(venv, VecEnvWrapper):
        yield venv
        venv = venv.venv
