"""Gradient clipping, then Adam, AdamW, RAdam or RMSprop, as torch computes them and in torch's own tensors.

A STEP's out is a table with LENGTH rows, one for each tensor of weights. A is the gradient's largest norm, and the
step is left out unless B is 0.
"""

import math
from typing import Any

import numpy as np

from rlathlon.common.jit import flat_kernel
from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine.memory import doubles, floats, int64s

# The table's columns. All but SIZE are addresses, and RMSprop has 0 as that of the first moment.
WEIGHTS, GRADIENT, FIRST_MOMENT, SECOND_MOMENT, STEPS, SETTINGS, SIZE = range(7)
TABLE_WIDTH = 7
# The settings, in float64. BETA2 is RMSprop's alpha. DECAY is added to the gradient, and AdamW's SHRINKAGE is not.
# TensorFlow's RMSprop adds its epsilon UNDER_ROOT.
LEARNING_RATE, BETA1, BETA2, EPSILON, DECAY, SHRINKAGE, IS_RECTIFIED, UNDER_ROOT = range(8)
SETTINGS_WIDTH = 8
# A dead unit's moments decay for ever. Some CPUs are 100 times slower on denormal numbers, so they are cut to zero.
_NEGLIGIBLE, _ZERO = np.float32(1e-35), np.float32(0)


@flat_kernel
def step(instruction: Any) -> int:
    if floats(instruction[at.B])[0] != 0:
        return 0
    table, count, max_norm = instruction[at.OUT], instruction[at.LENGTH], floats(instruction[at.A])[0]
    squares = np.float64(0)
    for index in range(count):
        row = int64s(table + 8 * TABLE_WIDTH * index)
        gradient, own = floats(row[GRADIENT]), _ZERO
        for i in range(row[SIZE]):
            own += gradient[i] * gradient[i]
        squares += own
    if not math.isfinite(squares):
        return at.NOT_FINITE
    scale = np.float32(max_norm / (math.sqrt(squares) + 1e-6))
    known_steps, known_settings, first_bias, second_bias = _ZERO, 0, 1.0, 1.0
    for index in range(count):
        row = int64s(table + 8 * TABLE_WIDTH * index)
        gradient, steps, settings = floats(row[GRADIENT]), floats(row[STEPS]), doubles(row[SETTINGS])
        for i in range(row[SIZE] if scale < 1 else 0):
            gradient[i] *= scale
        steps[0] += 1
        if row[FIRST_MOMENT] and (steps[0] != known_steps or row[SETTINGS] != known_settings):
            known_steps, known_settings = steps[0], row[SETTINGS]
            first_bias, second_bias = 1 - settings[BETA1] ** known_steps, 1 - settings[BETA2] ** known_steps
        step_size, unbias, epsilon = settings[LEARNING_RATE] / first_bias, 1 / math.sqrt(second_bias), settings[EPSILON]
        if settings[IS_RECTIFIED]:  # Liu et al. (2020), algorithm 2
            longest = 2 / (1 - settings[BETA2]) - 1
            length = longest - 2 * known_steps * (1 - second_bias) / second_bias
            if length > 5:
                squared = (length - 4) * (length - 2) * longest / ((longest - 4) * (longest - 2) * length)
                step_size, unbias = step_size * math.sqrt(squared * second_bias), 1.0
            else:  # by the first moment alone
                unbias, epsilon = 0.0, 1.0
        _update(row, np.float32(step_size), np.float32(unbias), np.float32(epsilon))
    return 0


@flat_kernel
def _update(row: Any, step_size: np.float32, unbias: np.float32, epsilon: np.float32) -> None:
    """Kingma and Ba (2015), algorithm 1. RMSprop is that with no first moment, and no correction of the bias."""
    weights, gradient, settings = floats(row[WEIGHTS]), floats(row[GRADIENT]), doubles(row[SETTINGS])
    first, second = floats(row[FIRST_MOMENT]), floats(row[SECOND_MOMENT])
    rate1, rate2, beta2 = np.float32(1 - settings[BETA1]), np.float32(1 - settings[BETA2]), np.float32(settings[BETA2])
    decay, under_root = np.float32(settings[DECAY]), np.float32(settings[UNDER_ROOT])
    kept = np.float32(1 - settings[LEARNING_RATE] * settings[SHRINKAGE])
    if row[FIRST_MOMENT]:
        for i in range(row[SIZE]):
            slope = gradient[i] + decay * weights[i]
            mean, square = first[i] + rate1 * (slope - first[i]), beta2 * second[i] + rate2 * slope * slope
            first[i] = _ZERO if abs(mean) < _NEGLIGIBLE else mean
            second[i] = _ZERO if square < _NEGLIGIBLE else square
            weights[i] = kept * weights[i] - step_size * mean / (np.sqrt(square) * unbias + epsilon)
    else:
        for i in range(row[SIZE]):
            slope = gradient[i] + decay * weights[i]
            square = beta2 * second[i] + rate2 * slope * slope
            second[i] = _ZERO if square < _NEGLIGIBLE else square
            weights[i] -= step_size * slope / (np.sqrt(square + under_root) + epsilon)
