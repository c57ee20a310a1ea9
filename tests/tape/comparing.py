"""Runs a function on a tape and in torch, with its gradients."""

import numpy as np
import torch

from rlathlon.tape.tracing.trace import Rules, Trace

SPECIAL = [np.nan, np.inf, -np.inf, 0.0, -0.0, 1.0, -1.0, 1e-30, 1e30, -1e30, 88.0, -100.0, 0.5]


def laid_out(generator, values):
    """A tensor with these values, whose strides are random: permuted, and with gaps."""
    order = generator.permutation(values.ndim)
    steps = generator.choice([1, 1, 2], values.ndim)
    room = torch.zeros([values.shape[axis] * steps[axis] + generator.integers(2) for axis in order])
    room = room.permute(*np.argsort(order)) if values.ndim else room
    view = room[tuple(slice(0, length * step, step) for length, step in zip(values.shape, steps, strict=True))]
    return view.copy_(torch.as_tensor(values))


def random_values(generator, shape, *, special=False):
    values = np.array(generator.standard_normal(shape) * generator.choice([0.1, 1, 3]), np.float32)
    return np.where(generator.random(shape) < 0.3 * special, generator.choice(SPECIAL, shape), values).astype("f")


def with_gradients(function, inputs, seed):
    def run():
        outputs = function(*inputs)
        outputs = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
        results = {f"output {index}": output for index, output in enumerate(outputs)}
        if differentiable := [output for output in outputs if output.requires_grad]:
            slopes = [torch.arange(x.numel()).reshape(x.shape).add(seed % 100).cos() for x in differentiable]
            found = torch.autograd.grad(differentiable, inputs, slopes, allow_unused=True)
            results |= {f"gradient {index}": each for index, each in enumerate(found) if each is not None}
        return results

    return run


def assert_as_in_torch(function, arrays, generator, *, tolerance=2e-5):
    """It is traced on other numbers than it then runs on, so nothing can have been frozen."""
    inputs = [laid_out(generator, np.full_like(array, 0.5)).detach().requires_grad_() for array in arrays]
    run = with_gradients(function, inputs, int(generator.integers(100)))
    trace = Trace(run, Rules(), ())
    assert trace.obstacle is None
    for tensor, array in zip(inputs, arrays, strict=True):
        tensor.detach().copy_(torch.as_tensor(array))
    trace.program.run()
    expected = {name: tensor.detach().float().numpy() for name, tensor in run().items()}
    assert trace.program.results.keys() == expected.keys()
    for name, result in trace.program.results.items():
        usual = np.abs(expected[name][np.abs(expected[name]) < 1e6]).max(initial=1)
        np.testing.assert_allclose(
            result, expected[name], rtol=tolerance, atol=tolerance * usual, err_msg=name, strict=True
        )
