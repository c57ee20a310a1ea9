"""Minibatches from the arrays of SB3's ReplayBuffer. A *slot* is `position * n_envs + env`."""

import math

import numpy as np

from rlathlon.common.jit import strict_kernel


@strict_kernel
def look_ahead(
    rewards: np.ndarray,
    dones: np.ndarray,
    timeouts: np.ndarray,
    rules: tuple[int, int, float, float, float],
    slots: np.ndarray,
    outcomes: np.ndarray,
    last: np.ndarray,
    start: int | np.intp,
) -> None:
    """For each slot, `outcomes` gets a column, from `start` on: the n-step return, whether the episode has then truly
    ended, and the discount of what comes after. `last` gets the slot where that starts.

    `rules` are the position last written, n, gamma, and the rewards' scale and clip.
    """
    (positions, n_envs), (newest, n_steps, gamma, scale, clip) = rewards.shape, rules
    for sample in range(len(slots)):
        position, env = divmod(slots[sample], n_envs)
        total, discount = 0.0, 1.0
        for step in range(n_steps):
            reward = rewards[position, env] * scale
            total += discount * (clip if reward > clip else -clip if reward < -clip else reward)
            discount *= gamma
            if dones[position, env] or position == newest or step == n_steps - 1:
                break
            position = (position + 1) % positions
        last[sample], outcomes[0, start + sample], outcomes[2, start + sample] = (
            position * n_envs + env,
            total,
            discount,
        )
        outcomes[1, start + sample] = dones[position, env] * (1 - timeouts[position, env])


@strict_kernel
def take_rows(table: np.ndarray, slots: np.ndarray, out: np.ndarray, start: int) -> None:
    for sample in range(len(slots)):
        slot = slots[sample]
        for column in range(out.shape[1]):
            out[start + sample, column] = table[slot, column]


@strict_kernel
def take_normalized_rows(
    table: np.ndarray,
    slots: np.ndarray,
    out: np.ndarray,
    start: int,
    mean: np.ndarray,
    var: np.ndarray,
    epsilon: float,
    clip: float,
) -> None:
    """As VecNormalize does it, in float64: a large mean would eat float32's digits."""
    for column in range(out.shape[1]):
        scale = 1 / math.sqrt(var[column] + epsilon)
        for sample in range(len(slots)):
            value = (table[slots[sample], column] - mean[column]) * scale
            out[start + sample, column] = clip if value > clip else -clip if value < -clip else value
