"""A multilayer perceptron whose weights lie in one flat vector: forward and backward.

A network is an int64 table with one row per layer and the columns named below. A layer is linear, then perhaps a
layer norm, then an activation. A forward pass returns a *trace*: the input and all that the layers computed, stacked
into one (features, samples) matrix.
"""

import numpy as np

from rlathlon.algorithms.kernels.activations import activate, layer_norm, layer_norm_backward, scale_by_derivative
from rlathlon.algorithms.kernels.borrowing import borrowed
from rlathlon.algorithms.kernels.matrix import matmul, matmul_transposed, matvec, new_matrix, transpose
from rlathlon.common.jit import kernel

# WEIGHT to SHIFT are offsets into the flat vector; GAIN is -1 with no layer norm. The last two are rows of the
# trace. A layer norm's saved rows lie between a layer's input and its output.
INPUTS, OUTPUTS, ACTIVATION, WEIGHT, BIAS, GAIN, SHIFT, INPUT_ROW, OUTPUT_ROW = range(9)
COLUMNS = 9


@kernel
def _weight_matrix(flat: np.ndarray, layer: np.ndarray) -> np.ndarray:
    start = layer[WEIGHT]
    return flat[start : start + layer[OUTPUTS] * layer[INPUTS]].reshape(layer[OUTPUTS], layer[INPUTS])


@kernel
def _per_unit(flat: np.ndarray, start: int, layer: np.ndarray) -> np.ndarray:
    return flat[start : start + layer[OUTPUTS]]


@kernel
def _layer_parts(trace: np.ndarray, layer: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The layer's input, what its layer norm saved, and its output."""
    saved, outputs = layer[INPUT_ROW] + layer[INPUTS], layer[OUTPUT_ROW]
    return trace[layer[INPUT_ROW] : saved], trace[saved:outputs], trace[outputs : outputs + layer[OUTPUTS]]


@kernel
def output(network: np.ndarray, trace: np.ndarray) -> np.ndarray:
    """The last layer's part of a trace: (outputs, samples)."""
    return trace[network[-1, OUTPUT_ROW] :]


@kernel
def _affine(weights: np.ndarray, layer: np.ndarray, inputs: np.ndarray, outputs: np.ndarray) -> None:
    bias = _per_unit(weights, layer[BIAS], layer)
    if inputs.shape[1] == 1:
        column = outputs.reshape(-1)
        matvec(_weight_matrix(weights, layer), inputs.reshape(-1), column)
        for unit in range(len(bias)):
            column[unit] += bias[unit]
    else:
        matmul(_weight_matrix(weights, layer), inputs, bias, outputs)


@kernel
def forward(weights: np.ndarray, network: np.ndarray, input_rows: np.ndarray) -> np.ndarray:
    """The trace for `input_rows` (samples, inputs)."""
    trace = new_matrix(network[-1, OUTPUT_ROW] + network[-1, OUTPUTS], len(input_rows))
    weights, network, rows = borrowed(weights), borrowed(network), borrowed(trace)
    transpose(input_rows, rows)
    for index in range(len(network)):
        layer = network[index]
        inputs, saved, outputs = _layer_parts(rows, layer)
        _affine(weights, layer, inputs, outputs)
        if layer[GAIN] >= 0:
            layer_norm(outputs, _per_unit(weights, layer[GAIN], layer), _per_unit(weights, layer[SHIFT], layer), saved)
        activate(layer[ACTIVATION], outputs.reshape(-1))
    return trace


@kernel
def backward(
    weights: np.ndarray,
    network: np.ndarray,
    input_rows: np.ndarray,
    trace: np.ndarray,
    output_gradient: np.ndarray,
    gradient: np.ndarray,
) -> np.ndarray:
    """Set this network's part of `gradient`, given d loss / d output (outputs, samples), which is overwritten.

    With an empty `gradient` it returns d loss / d input (inputs, samples) instead.
    """
    weights, network, trace, gradient = borrowed(weights), borrowed(network), borrowed(trace), borrowed(gradient)
    samples, upstream, for_weights, no_bias = trace.shape[1], output_gradient, len(gradient) > 0, weights[:0]
    for index in range(len(network) - 1, -1, -1):
        layer = network[index]
        inputs, saved, outputs = _layer_parts(trace, layer)
        scale_by_derivative(layer[ACTIVATION], outputs.reshape(-1), upstream.reshape(-1))
        if layer[GAIN] >= 0:
            gain, shift = _per_unit(gradient, layer[GAIN], layer), _per_unit(gradient, layer[SHIFT], layer)
            layer_norm_backward(upstream, _per_unit(weights, layer[GAIN], layer), saved, gain, shift)
        scratch = new_matrix(samples, layer[INPUTS])
        if for_weights:
            for unit in range(layer[OUTPUTS]):
                total = np.float32(0)
                for sample in range(samples):
                    total += upstream[unit, sample]
                gradient[layer[BIAS] + unit] = total
            if index > 0:
                transpose(inputs, scratch)
            matmul(upstream, scratch if index > 0 else input_rows, no_bias, _weight_matrix(gradient, layer))
        if index > 0 or not for_weights:
            downstream = scratch.reshape(layer[INPUTS], samples)
            matmul_transposed(_weight_matrix(weights, layer), upstream, no_bias, downstream)
            upstream = downstream
    return upstream


@kernel
def output_change(weights: np.ndarray, network: np.ndarray, trace: np.ndarray, direction: np.ndarray) -> np.ndarray:
    """The derivative of the output as the weights move along `direction`. For networks with no layer norm."""
    change = trace[:0]
    for index in range(len(network)):
        layer = network[index]
        inputs, _, outputs = _layer_parts(trace, layer)
        own = new_matrix(layer[OUTPUTS], trace.shape[1])
        _affine(direction, layer, inputs, own)
        total = own.reshape(-1)
        if index > 0:
            inherited = new_matrix(layer[OUTPUTS], trace.shape[1])
            matmul(_weight_matrix(weights, layer), change, weights[:0], inherited)
            more = inherited.reshape(-1)
            for i in range(len(total)):
                total[i] += more[i]
        scale_by_derivative(layer[ACTIVATION], outputs.reshape(-1), total)
        change = own
    return change
