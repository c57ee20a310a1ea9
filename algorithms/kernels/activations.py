"""Activation functions and layer normalisation, in place."""

import numpy as np

from rlathlon.common.jit import kernel

IDENTITY, TANH, RELU, ELU = range(4)
LAYER_NORM_EPSILON = 1e-5

_ZERO, _HALF, _ONE = np.array([0, 0.5, 1], np.float32)
# tanh(x) = x P(x^2) / Q(x^2) on [-9, 9], a minimax fit with relative error 2e-8 before rounding.
_TANH_LIMIT = np.float32(9)
_P1, _P2, _P3, _P4 = np.array([0.133839804059, 3.49899623854e-3, 2.06612653115e-5, 1.34198258697e-8], np.float32)
_Q1, _Q2, _Q3, _Q4 = np.array([0.467173018878, 2.58902069854e-2, 3.29103864098e-4, 7.80473096104e-7], np.float32)


@kernel
def tanh(x: np.float32) -> np.float32:
    """Within a relative 5e-7 of the true value. Unlike the C library's, it vectorises."""
    x = _TANH_LIMIT if x > _TANH_LIMIT else x
    x = -_TANH_LIMIT if x < -_TANH_LIMIT else x
    s = x * x
    numerator = _ONE + s * (_P1 + s * (_P2 + s * (_P3 + s * _P4)))
    y = np.float32(x * numerator / (_ONE + s * (_Q1 + s * (_Q2 + s * (_Q3 + s * _Q4)))))
    y = _ONE if y > _ONE else y  # rounding can pass 1
    return -_ONE if y < -_ONE else y


@kernel
def activate(activation: int, values: np.ndarray) -> None:
    if activation == TANH:
        for i in range(len(values)):
            values[i] = tanh(values[i])
    elif activation == RELU:
        for i in range(len(values)):
            values[i] = _ZERO if values[i] < _ZERO else values[i]
    elif activation == ELU:
        for i in range(len(values)):
            half = tanh(_HALF * values[i])  # exp(x) - 1 = 2 tanh(x/2) / (1 - tanh(x/2))
            values[i] = (half + half) / (_ONE - half) if values[i] < _ZERO else values[i]


@kernel
def scale_by_derivative(activation: int, outputs: np.ndarray, upstream: np.ndarray) -> None:
    if activation == TANH:
        for i in range(len(outputs)):
            upstream[i] *= _ONE - outputs[i] * outputs[i]
    elif activation == RELU:
        for i in range(len(outputs)):
            upstream[i] = _ZERO if outputs[i] <= _ZERO else upstream[i]
    elif activation == ELU:
        for i in range(len(outputs)):
            upstream[i] *= outputs[i] + _ONE if outputs[i] <= _ZERO else _ONE


@kernel
def layer_norm(values: np.ndarray, gain: np.ndarray, shift: np.ndarray, saved: np.ndarray) -> None:
    """`values` is (units, samples). `saved` gets the standardised values and, as its last row, 1 / deviation."""
    units, samples = values.shape
    mean, scale, share = np.zeros(samples, np.float32), np.zeros(samples, np.float32), np.float32(1 / units)
    for unit in range(units):
        for sample in range(samples):
            mean[sample] += share * values[unit, sample]
    for unit in range(units):
        for sample in range(samples):
            saved[unit, sample] = centred = values[unit, sample] - mean[sample]
            scale[sample] += share * centred * centred
    for sample in range(samples):
        saved[units, sample] = scale[sample] = _ONE / np.sqrt(scale[sample] + np.float32(LAYER_NORM_EPSILON))
    for unit in range(units):
        unit_gain, unit_shift = gain[unit], shift[unit]
        for sample in range(samples):
            saved[unit, sample] = standard = saved[unit, sample] * scale[sample]
            values[unit, sample] = unit_gain * standard + unit_shift


@kernel
def layer_norm_backward(
    upstream: np.ndarray, gain: np.ndarray, saved: np.ndarray, gain_gradient: np.ndarray, shift_gradient: np.ndarray
) -> None:
    """Turn `upstream` into the gradient by the layer's input. The two gradients are set unless they are empty."""
    units, samples = upstream.shape
    for unit in range(len(gain_gradient)):
        gain_total, shift_total = _ZERO, _ZERO
        for sample in range(samples):
            gain_total += upstream[unit, sample] * saved[unit, sample]
            shift_total += upstream[unit, sample]
        gain_gradient[unit], shift_gradient[unit] = gain_total, shift_total
    mean, projection, share = np.zeros(samples, np.float32), np.zeros(samples, np.float32), np.float32(1 / units)
    for unit in range(units):
        unit_gain = gain[unit]
        for sample in range(samples):
            upstream[unit, sample] = slope = upstream[unit, sample] * unit_gain
            mean[sample] += share * slope
            projection[sample] += share * slope * saved[unit, sample]
    for unit in range(units):
        for sample in range(samples):
            slope = upstream[unit, sample] - mean[sample] - saved[unit, sample] * projection[sample]
            upstream[unit, sample] = slope * saved[units, sample]
