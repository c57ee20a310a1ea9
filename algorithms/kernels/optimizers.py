"""Gradient clipping, Adam, RMSprop and Polyak averaging, as torch computes them, over flat vectors."""

import math
from typing import NamedTuple

import numpy as np

from rlathlon.common.errors import DIVERGED, DivergedError
from rlathlon.common.jit import kernel

# A dead unit's moments decay for ever. Some CPUs are 100 times slower on denormal numbers, so they are cut to zero.
_NEGLIGIBLE, _ZERO = np.float32(1e-35), np.float32(0)


class Optimizer(NamedTuple):
    weights: np.ndarray
    gradient: np.ndarray
    first_moment: np.ndarray  # empty for RMSprop
    second_moment: np.ndarray
    steps: np.ndarray  # torch counts once per parameter tensor; the counts are all equal
    learning_rate: float
    beta1: float
    beta2: float  # RMSprop's alpha
    epsilon: float
    weight_decay: float


@kernel
def require_finite(value: float) -> None:
    if not math.isfinite(value):
        raise DivergedError(DIVERGED)


@kernel
def clip_gradient(gradient: np.ndarray, max_norm: float) -> None:
    """Shrink the gradient to `max_norm` if it is longer."""
    squares = 0.0
    for i in range(len(gradient)):
        squares += np.float64(gradient[i]) ** 2
    require_finite(squares)
    scale = np.float32(max_norm / (math.sqrt(squares) + 1e-6))
    if scale < 1:
        for i in range(len(gradient)):
            gradient[i] *= scale


@kernel
def take_step(optimizer: Optimizer) -> None:
    """Adam (Kingma and Ba 2015, algorithm 1) or RMSprop, with weight decay added to the gradient."""
    weights, gradient, steps = optimizer.weights, optimizer.gradient, optimizer.steps
    first, second, is_adam = optimizer.first_moment, optimizer.second_moment, len(optimizer.first_moment) > 0
    for i in range(len(steps)):
        steps[i] += 1
    step = np.float64(steps[0])
    step_size = np.float32(optimizer.learning_rate / (1 - optimizer.beta1**step if is_adam else 1.0))
    unbias = np.float32(1 / math.sqrt(1 - optimizer.beta2**step) if is_adam else 1.0)
    rate1, rate2, beta2 = np.float32(1 - optimizer.beta1), np.float32(1 - optimizer.beta2), np.float32(optimizer.beta2)
    epsilon, decay = np.float32(optimizer.epsilon), np.float32(optimizer.weight_decay)
    if is_adam:
        for i in range(len(weights)):
            slope = gradient[i] + decay * weights[i]
            mean, square = first[i] + rate1 * (slope - first[i]), beta2 * second[i] + rate2 * slope * slope
            first[i] = _ZERO if abs(mean) < _NEGLIGIBLE else mean
            second[i] = _ZERO if square < _NEGLIGIBLE else square
            weights[i] -= step_size * mean / (np.sqrt(square) * unbias + epsilon)
    else:
        for i in range(len(weights)):
            slope = gradient[i] + decay * weights[i]
            square = beta2 * second[i] + rate2 * slope * slope
            second[i] = _ZERO if square < _NEGLIGIBLE else square
            weights[i] -= step_size * slope / (np.sqrt(square) + epsilon)


@kernel
def polyak(weights: np.ndarray, target: np.ndarray, tau: float) -> None:
    kept, taken = np.float32(1 - tau), np.float32(tau)
    for i in range(len(target)):
        target[i] = kept * target[i] + taken * weights[i]
