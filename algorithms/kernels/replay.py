"""Minibatches from the arrays of SB3's ReplayBuffer. A *slot* is `position * n_envs + env`."""

import math
from typing import NamedTuple

import numpy as np

from rlathlon.algorithms.kernels.matrix import gather_rows, new_matrix
from rlathlon.common.jit import kernel


class Outcomes(NamedTuple):
    """What followed each transition, as (positions, envs) arrays, and how to add it up."""

    rewards: np.ndarray
    dones: np.ndarray
    timeouts: np.ndarray
    newest: int  # the position last written
    n_steps: int
    gamma: float
    reward_scale: float
    reward_clip: float


class Scaling(NamedTuple):
    """Observations become clip((x - mean) / sqrt(variance + epsilon)), unless `mean` is empty."""

    mean: np.ndarray
    variance: np.ndarray
    epsilon: float
    clip: float


class Batch(NamedTuple):
    features: np.ndarray
    actions: np.ndarray
    next_features: np.ndarray
    rewards: np.ndarray
    discounts: np.ndarray  # of the next state's value: zero after a true end, and not after a time limit


@kernel
def look_ahead(outcomes: Outcomes, slots: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each slot: its n-step return, the discount of what comes after, and the slot where that starts."""
    positions, n_envs = outcomes.rewards.shape
    all_rewards, dones, timeouts, clip = outcomes.rewards, outcomes.dones, outcomes.timeouts, outcomes.reward_clip
    rewards, discounts, last = np.empty(len(slots), np.float32), np.empty(len(slots), np.float32), np.empty_like(slots)
    for sample in range(len(slots)):
        position, env = divmod(slots[sample], n_envs)
        total, discount = 0.0, 1.0
        for step in range(outcomes.n_steps):
            reward = all_rewards[position, env] * outcomes.reward_scale
            total += discount * (clip if reward > clip else -clip if reward < -clip else reward)
            discount *= outcomes.gamma
            if dones[position, env] or position == outcomes.newest or step == outcomes.n_steps - 1:
                break
            position = (position + 1) % positions
        rewards[sample], last[sample] = total, position * n_envs + env
        discounts[sample] = discount * (1 - dones[position, env] * (1 - timeouts[position, env]))
    return rewards, discounts, last


@kernel
def scale_rows(rows: np.ndarray, scaling: Scaling) -> np.ndarray:
    """`rows` as float32 features."""
    features, mean, clip = new_matrix(rows.shape[0], rows.shape[1]), scaling.mean, scaling.clip
    for feature in range(len(mean)):
        scale = 1 / math.sqrt(scaling.variance[feature] + scaling.epsilon)
        for row in range(len(rows)):
            value = (rows[row, feature] - mean[feature]) * scale
            features[row, feature] = clip if value > clip else -clip if value < -clip else value
    return features


@kernel
def _features(observations: np.ndarray, slots: np.ndarray, one_hot_size: int, scaling: Scaling) -> np.ndarray:
    if one_hot_size:
        features = np.zeros((len(slots), one_hot_size), np.float32)
        for sample in range(len(slots)):
            index = int(observations[slots[sample], 0])
            if not 0 <= index < one_hot_size:
                raise ValueError("an observation lies outside the observation space")
            features[sample, index] = 1
        return features
    if not len(scaling.mean):
        return gather_rows(observations, slots)
    rows = np.empty((len(slots), observations.shape[1]))  # float64: a large mean would eat float32's digits
    for sample in range(len(slots)):
        for feature in range(rows.shape[1]):
            rows[sample, feature] = observations[slots[sample], feature]
    return scale_rows(rows, scaling)


@kernel
def sample_batch(
    observations: np.ndarray,
    actions: np.ndarray,
    next_observations: np.ndarray,
    outcomes: Outcomes,
    one_hot_size: int,
    scaling: Scaling,
    slots: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """A Batch's fields; numba is slow to hand a named tuple back to Python.

    The first three arguments have one row per slot. `one_hot_size` is 0 unless the observations are Discrete.
    """
    rewards, discounts, last = look_ahead(outcomes, slots)
    return (
        _features(observations, slots, one_hot_size, scaling),
        gather_rows(actions, slots),
        _features(next_observations, last, one_hot_size, scaling),
        rewards,
        discounts,
    )


_ROWS, _COLUMN = np.empty((0, 0), np.float32), np.empty(0, np.float32)
EMPTY_BATCH = Batch(_ROWS, _ROWS, _ROWS, _COLUMN, _COLUMN)
NO_SCALING = Scaling(np.empty(0), np.empty(0), 0.0, 0.0)
