"""A multilayer perceptron whose weights lie in one flat vector: forward and backward.

A network is an int64 table with one row per layer and the columns named below. A forward pass returns a *trace*:
the input and every layer's output, stacked into one (features, samples) matrix.
"""

import numpy as np

from rlathlon.algorithms.kernels.matrix import matmul, matmul_transposed, matvec, new_matrix, transpose
from rlathlon.common.jit import kernel

# WEIGHT and BIAS are offsets into the flat vector; FIRST_ROW is where the layer's input starts in the trace.
INPUTS, OUTPUTS, WEIGHT, BIAS, ACTIVATION, FIRST_ROW = range(6)
IDENTITY, TANH, RELU = range(3)

_ONE, _ZERO = np.float32(1), np.float32(0)
# tanh(x) = x P(x^2) / Q(x^2) on [-9, 9], a minimax fit with relative error 2e-8 before rounding.
_TANH_LIMIT = np.float32(9)
_P1, _P2, _P3, _P4 = np.array(
    [0.13383980405869433, 3.4989962385378963e-3, 2.0661265311463636e-5, 1.3419825869679299e-8], np.float32
)
_Q1, _Q2, _Q3, _Q4 = np.array(
    [0.46717301887810936, 2.589020698539825e-2, 3.2910386409752554e-4, 7.804730961044074e-7], np.float32
)


@kernel
def tanh(x: np.float32) -> np.float32:
    """Within 5e-7 of the true value. Unlike the C library's, it vectorises."""
    x = _TANH_LIMIT if x > _TANH_LIMIT else x
    x = -_TANH_LIMIT if x < -_TANH_LIMIT else x
    s = x * x
    numerator = _ONE + s * (_P1 + s * (_P2 + s * (_P3 + s * _P4)))
    y = np.float32(x * numerator / (_ONE + s * (_Q1 + s * (_Q2 + s * (_Q3 + s * _Q4)))))
    y = _ONE if y > _ONE else y  # rounding can pass 1
    return -_ONE if y < -_ONE else y


@kernel
def _weight_matrix(flat: np.ndarray, layer: np.ndarray) -> np.ndarray:
    start = layer[WEIGHT]
    return flat[start : start + layer[OUTPUTS] * layer[INPUTS]].reshape(layer[OUTPUTS], layer[INPUTS])


@kernel
def _layer_input(trace: np.ndarray, layer: np.ndarray) -> np.ndarray:
    return trace[layer[FIRST_ROW] : layer[FIRST_ROW] + layer[INPUTS]]


@kernel
def _layer_output(trace: np.ndarray, layer: np.ndarray) -> np.ndarray:
    start = layer[FIRST_ROW] + layer[INPUTS]
    return trace[start : start + layer[OUTPUTS]]


@kernel
def output(network: np.ndarray, trace: np.ndarray) -> np.ndarray:
    """The last layer's part of a trace: (outputs, samples)."""
    return _layer_output(trace, network[-1])


@kernel
def forward(weights: np.ndarray, network: np.ndarray, input_rows: np.ndarray) -> np.ndarray:
    """The trace for `input_rows` (samples, inputs)."""
    samples, last = input_rows.shape[0], network[-1]
    trace = new_matrix(last[FIRST_ROW] + last[INPUTS] + last[OUTPUTS], samples)
    transpose(input_rows, trace)
    for index in range(len(network)):
        layer = network[index]
        inputs, outputs = _layer_input(trace, layer), _layer_output(trace, layer)
        values = outputs.reshape(-1)
        bias = weights[layer[BIAS] : layer[BIAS] + layer[OUTPUTS]]
        if samples == 1:
            matvec(_weight_matrix(weights, layer), inputs.reshape(-1), values)
            for unit in range(len(bias)):
                values[unit] += bias[unit]
        else:
            matmul(_weight_matrix(weights, layer), inputs, outputs)
            for unit in range(len(bias)):
                shift = bias[unit]
                for sample in range(samples):
                    outputs[unit, sample] += shift
        _activate(layer[ACTIVATION], values)
    return trace


@kernel
def backward(
    weights: np.ndarray,
    network: np.ndarray,
    input_rows: np.ndarray,
    trace: np.ndarray,
    output_gradient: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """Set this network's part of `gradient`, given d loss / d output (outputs, samples), which is overwritten."""
    samples, upstream = trace.shape[1], output_gradient
    for index in range(len(network) - 1, -1, -1):
        layer = network[index]
        _scale_by_derivative(layer[ACTIVATION], _layer_output(trace, layer).reshape(-1), upstream.reshape(-1))
        for unit in range(layer[OUTPUTS]):
            total = _ZERO
            for sample in range(samples):
                total += upstream[unit, sample]
            gradient[layer[BIAS] + unit] = total
        if index == 0:
            matmul(upstream, input_rows, _weight_matrix(gradient, layer))
        else:
            rows = new_matrix(samples, layer[INPUTS])
            transpose(_layer_input(trace, layer), rows)
            matmul(upstream, rows, _weight_matrix(gradient, layer))
            downstream = rows.reshape(layer[INPUTS], samples)
            matmul_transposed(_weight_matrix(weights, layer), upstream, downstream)
            upstream = downstream


@kernel
def _activate(activation: int, values: np.ndarray) -> None:
    if activation == TANH:
        for i in range(len(values)):
            values[i] = tanh(values[i])
    elif activation == RELU:
        for i in range(len(values)):
            values[i] = _ZERO if values[i] < _ZERO else values[i]


@kernel
def _scale_by_derivative(activation: int, outputs: np.ndarray, upstream: np.ndarray) -> None:
    if activation == TANH:
        for i in range(len(outputs)):
            upstream[i] *= _ONE - outputs[i] * outputs[i]
    elif activation == RELU:
        for i in range(len(outputs)):
            upstream[i] = _ZERO if outputs[i] <= _ZERO else upstream[i]
