"""The first observations of episodes."""

from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from rlathlon.algorithms.binding.inputs import parts_of
from rlathlon.algorithms.buffers.experience import each_part


def length(observations: Any) -> int:
    """Of an array of them, or of the arrays in a dictionary."""
    return len(next(iter(parts_of(observations).values())))


def remember(states: np.ndarray, new: np.ndarray, count: int, limit: int) -> np.ndarray:
    """`states` with `new` behind the `count` that it has had. It doubles up to `limit` rows, and is a ring then."""
    needed = min(count + len(new), limit)
    if needed > len(states):
        states = np.pad(states, [(0, min(2 * needed, limit) - len(states)), (0, 0)])
    states[np.arange(count, count + len(new)) % limit] = new
    return states


def draw_resets(venv: VecEnv, count: int, spare_seed: int) -> Any:
    """At least `count` raw observations. The next reset is then seeded, as if these had never been made.

    That matters to a task that counts its episodes. If no seed was waiting for that reset, it gets `spare_seed`.
    """
    seeds, normalizer, rows = list(venv.unwrapped._seeds), unwrap_vec_normalize(venv), []
    for _ in range(-(-count // venv.num_envs)):
        observations = venv.reset()
        rows.append(observations if normalizer is None else normalizer.get_original_obs())
    if None in seeds:
        venv.seed(spare_seed)
    else:
        venv.unwrapped._seeds = seeds
    return each_part(lambda *parts: np.concatenate(parts), *rows)
