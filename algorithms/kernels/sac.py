"""SAC's squashed Gaussian actor (Haarnoja et al. 2018). Its output holds the means, then the log deviations."""

import math

import numpy as np

from rlathlon.algorithms.kernels import mlp
from rlathlon.algorithms.kernels.critics import action_gradient
from rlathlon.algorithms.kernels.distributions import HALF_LOG_TAU
from rlathlon.algorithms.kernels.matrix import new_matrix
from rlathlon.algorithms.kernels.optimizers import Optimizer, take_step
from rlathlon.common.jit import kernel

# SB3's constants.
LOG_STD_MIN, LOG_STD_MAX, SQUASH_EPSILON = -20.0, 2.0, 1e-6


@kernel
def squash(outputs: np.ndarray, normal: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """For `normal` (samples, parts): the actions, their log-probabilities, tanh's slope, and deviation times noise."""
    samples, parts = normal.shape
    actions, log_probs = np.empty((samples, parts), np.float32), np.zeros(samples)
    slopes, offsets = np.empty((samples, parts)), np.empty((samples, parts))
    for sample in range(samples):
        for part in range(parts):
            log_std, noise = np.float64(outputs[parts + part, sample]), np.float64(normal[sample, part])
            log_std = LOG_STD_MAX if log_std > LOG_STD_MAX else LOG_STD_MIN if log_std < LOG_STD_MIN else log_std  # type: ignore[assignment]
            offsets[sample, part] = math.exp(log_std) * noise
            gaussian = outputs[part, sample] + offsets[sample, part]
            decay = math.exp(-2 * abs(gaussian))  # gives 1 - tanh^2 with no cancellation
            actions[sample, part] = math.copysign((1 - decay) / (1 + decay), gaussian)
            slopes[sample, part] = slope = 4 * decay / (1 + decay) ** 2
            log_probs[sample] -= 0.5 * noise * noise + log_std + HALF_LOG_TAU + math.log(slope + SQUASH_EPSILON)
    return actions, log_probs, slopes, offsets


@kernel
def squash_backward(
    outputs: np.ndarray,
    actions: np.ndarray,
    slopes: np.ndarray,
    offsets: np.ndarray,
    by_action: np.ndarray,
    by_log_prob: np.ndarray,
) -> np.ndarray:
    """A loss's gradient by `outputs`, from those by `squash`'s actions (parts, samples) and log-probabilities."""
    samples, parts = actions.shape
    by_output = new_matrix(2 * parts, samples)
    for sample in range(samples):
        for part in range(parts):
            slope, direct = slopes[sample, part], by_log_prob[sample]
            by_gaussian = slope * (
                by_action[part, sample] + direct * 2 * actions[sample, part] / (slope + SQUASH_EPSILON)
            )
            is_free = LOG_STD_MIN <= outputs[parts + part, sample] <= LOG_STD_MAX
            by_output[part, sample] = by_gaussian
            by_output[parts + part, sample] = by_gaussian * offsets[sample, part] - direct if is_free else 0.0
    return by_output


@kernel
def act(
    weights: np.ndarray, actor: np.ndarray, features: np.ndarray, normal: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Action rows within [-1, 1], and their log-probabilities."""
    return squash(mlp.output(actor, mlp.forward(weights, actor, features)), normal)[:2]


@kernel
def update_actor(
    optimizer: Optimizer,
    actor: np.ndarray,
    critic_weights: np.ndarray,
    critics: np.ndarray,
    features: np.ndarray,
    normal: np.ndarray,
    alpha: float,
) -> tuple[float, float]:
    """One step down mean(alpha * log_prob - lowest Q). Returns that loss, and the mean log-probability."""
    samples, trace = len(normal), mlp.forward(optimizer.weights, actor, features)
    outputs = mlp.output(actor, trace)
    actions, log_probs, slopes, offsets = squash(outputs, normal)
    q_loss, by_action = action_gradient(critic_weights, critics, features, actions)

    by_output = squash_backward(outputs, actions, slopes, offsets, by_action, np.full(samples, alpha / samples))
    mlp.backward(optimizer.weights, actor, features, trace, by_output, optimizer.gradient)
    take_step(optimizer)
    mean_log_prob = log_probs.mean()
    return alpha * mean_log_prob + q_loss, mean_log_prob
