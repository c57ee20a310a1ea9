"""VecNormalize's arithmetic. It is strict, so that it rounds alike in every kernel that it becomes a part of."""

import math
from typing import Any

import numpy as np

from rlathlon.common.jit import strict_kernel


@strict_kernel
def _merge_moments(mean: Any, variance: Any, count: float, batch: np.ndarray) -> tuple[float, float]:
    """Mean and variance after adding a batch, by Chan's parallel formula."""
    size = len(batch)
    batch_mean = 0.0
    for value in batch:
        batch_mean += value
    batch_mean /= size
    batch_squares = 0.0
    for value in batch:
        batch_squares += (value - batch_mean) * (value - batch_mean)
    total, shift = count + size, batch_mean - mean
    squares = variance * count + batch_squares + shift * shift * count * size / total
    return mean + shift * size / total, squares / total


@strict_kernel
def clipped(value: float, limit: float) -> float:
    """Unlike min and max, this passes NaN on."""
    return limit if value > limit else -limit if value < -limit else value


@strict_kernel
def normalize_observations(
    raw: np.ndarray, mean: np.ndarray, variance: np.ndarray, epsilon: float, clip: float, out: np.ndarray
) -> None:
    for feature in range(raw.shape[1]):
        deviation = math.sqrt(variance[feature] + epsilon)
        for env in range(raw.shape[0]):
            out[env, feature] = np.float32(clipped((raw[env, feature] - mean[feature]) / deviation, clip))


@strict_kernel
def normalize_step(
    raw: np.ndarray, mean: np.ndarray, variance: np.ndarray, count: float, clip: float, normalized: np.ndarray,
    rewards: np.ndarray, return_mean: np.ndarray, return_variance: np.ndarray, return_count: float,
    reward_clip: float, scaled: np.ndarray,
    dones: np.ndarray, returns: np.ndarray, gamma: float, training: bool, scale_rewards: bool, epsilon: float,
) -> bool:  # fmt: skip
    """Fill `normalized` and `scaled`, and say whether an episode ended. One kernel, because each call costs."""
    if training:
        for feature in range(raw.shape[1]):
            mean[feature], variance[feature] = _merge_moments(mean[feature], variance[feature], count, raw[:, feature])
        for env in range(len(rewards)):
            returns[env] = returns[env] * gamma + rewards[env]
        return_mean[()], return_variance[()] = _merge_moments(
            return_mean[()], return_variance[()], return_count, returns
        )
    normalize_observations(raw, mean, variance, epsilon, clip, normalized)
    any_done, deviation = False, math.sqrt(return_variance[()] + epsilon)
    for env in range(len(rewards)):
        scaled[env] = clipped(rewards[env] / deviation, reward_clip) if scale_rewards else rewards[env]
        if dones[env]:
            returns[env], any_done = 0.0, True
    return any_done
