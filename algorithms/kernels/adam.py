"""Gradient clipping and Adam, as torch computes them, over flat vectors."""

import math
from typing import NamedTuple

import numpy as np

from rlathlon.common.jit import kernel

# A dead unit's moments decay for ever. Some CPUs are 100 times slower on denormal numbers, so they are cut to zero.
_NEGLIGIBLE = np.float32(1e-35)


class Adam(NamedTuple):
    weights: np.ndarray
    gradient: np.ndarray
    first_moment: np.ndarray
    second_moment: np.ndarray
    steps: np.ndarray  # torch counts once per parameter tensor; the counts are all equal
    learning_rate: float
    beta1: float
    beta2: float
    epsilon: float
    weight_decay: float


@kernel
def clip_gradient(gradient: np.ndarray, max_norm: float) -> float:
    """Shrink the gradient to `max_norm` if it is longer. Returns its length before that."""
    squares = 0.0
    for i in range(len(gradient)):
        squares += np.float64(gradient[i]) ** 2
    norm = math.sqrt(squares)
    scale = np.float32(max_norm / (norm + 1e-6))
    if scale < 1:
        for i in range(len(gradient)):
            gradient[i] *= scale
    return norm


@kernel
def adam_step(adam: Adam) -> None:
    """Kingma and Ba (2015), algorithm 1, with weight decay added to the gradient."""
    weights, gradient, first, second, steps = (
        adam.weights,
        adam.gradient,
        adam.first_moment,
        adam.second_moment,
        adam.steps,
    )
    for i in range(len(steps)):
        steps[i] += 1
    step = np.float64(steps[0])
    step_size = np.float32(adam.learning_rate / (1 - adam.beta1**step))
    unbias = np.float32(1 / math.sqrt(1 - adam.beta2**step))
    rate1, rate2, beta2 = np.float32(1 - adam.beta1), np.float32(1 - adam.beta2), np.float32(adam.beta2)
    epsilon, decay = np.float32(adam.epsilon), np.float32(adam.weight_decay)
    for i in range(len(weights)):
        slope = gradient[i] + decay * weights[i]
        mean = first[i] + rate1 * (slope - first[i])
        square = beta2 * second[i] + rate2 * slope * slope
        first[i] = np.float32(0) if abs(mean) < _NEGLIGIBLE else mean
        second[i] = np.float32(0) if square < _NEGLIGIBLE else square
        weights[i] -= step_size * mean / (np.sqrt(square) * unbias + epsilon)
