import os
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from torch import nn

from rlathlon.algorithms.binding.flat_weights import FlatWeights
from rlathlon.algorithms.kernels import activations, distributions, matrix, mlp
from tests.helpers import relative_error

sizes = st.integers(1, 140)


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)


@settings(max_examples=150)
@given(sizes, sizes, sizes)
def test_products_equal_numpys_and_stay_inside_their_result(rows, depth, columns):
    a, b, bias = normal(rows, depth), normal(depth, columns, seed=1), normal(rows, seed=2)
    for multiply, left in ((matrix.matmul, a), (matrix.matmul_transposed, np.ascontiguousarray(a.T))):
        guarded = np.full(rows * columns + 64, 7, np.float32)
        multiply(left, b, bias, guarded[32:-32].reshape(rows, columns))
        np.testing.assert_allclose(
            guarded[32:-32].reshape(rows, columns), a.astype(float) @ b + bias[:, None], atol=1e-4
        )
        assert (guarded[:32] == 7).all()
        assert (guarded[-32:] == 7).all()


@given(sizes, sizes)
def test_transpose(rows, columns):
    source, out = normal(rows, columns), np.empty((columns, rows), np.float32)
    matrix.transpose(source, out)
    np.testing.assert_array_equal(out, source.T)


@pytest.mark.parametrize(("features", "lanes"), [("", 4), ("+avx,+avx2,+fma", 8)])
def test_products_with_narrower_vectors(features, lanes, tmp_path):
    if lanes == 8 and torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("needs AVX2")
    code = f"""
import numpy as np
from rlathlon.algorithms.kernels import matrix
assert matrix.LANES == {lanes}
for rows, depth, columns in np.random.default_rng(0).integers(1, 90, (200, 3)):
    a, b = (np.random.default_rng(1).standard_normal(shape, np.float32) for shape in ((rows, depth), (depth, columns)))
    out = np.empty((rows, columns), np.float32)
    matrix.matmul(a, b, np.empty(0, np.float32), out)
    np.testing.assert_allclose(out, a @ b, atol=1e-4)
"""
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=os.environ | generic, check=True)


def test_tanh_is_within_its_stated_error():
    x = np.concatenate([np.linspace(-12, 12, 2_000_001), np.geomspace(1e-30, 1e30, 1000)]).astype(np.float32)
    y = x.copy()
    activations.activate(activations.TANH, y)
    assert np.abs(y / np.tanh(x.astype(float) + 1e-300) - 1)[x != 0].max() < 5e-7
    assert np.abs(y).max() <= 1


@pytest.mark.parametrize("activation", [activations.TANH, activations.RELU, activations.ELU])
def test_activations_pass_nan_on(activation):
    values = np.full(100, np.nan, np.float32)
    activations.activate(activation, values)
    assert np.isnan(values).all()


@settings(max_examples=60)
@given(
    st.lists(st.integers(3, 70), min_size=2, max_size=5),
    st.sampled_from([nn.Tanh, nn.ReLU, nn.ELU]),
    st.booleans(),
    st.integers(1, 70),
)
def test_forward_and_backward_equal_autograd(widths, activation, normed, samples):
    torch.manual_seed(0)
    norm = nn.LayerNorm if normed else nn.Identity
    modules = [part for pair in pairwise(widths) for part in (nn.Linear(*pair), norm(pair[1]), activation())]
    module, inputs, upstream = nn.Sequential(*modules), normal(samples, widths[0]), normal(widths[-1], samples, seed=1)
    for parameter in module.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    given_inputs = torch.tensor(inputs, requires_grad=True)
    expected = module(given_inputs)
    expected.backward(torch.from_numpy(upstream.T.copy()))

    weights = FlatWeights(module.parameters())
    network, gradient = weights.network(modules), weights.zeros()
    trace = mlp.forward(weights.flat, network, inputs)
    np.testing.assert_allclose(mlp.output(network, trace).T, expected.detach(), atol=2e-5)
    mlp.backward(weights.flat, network, inputs, trace, upstream.copy(), gradient)
    for parameter in module.parameters():
        assert relative_error(weights.view(gradient, parameter), parameter.grad) < 1e-4
    by_input = mlp.backward(weights.flat, network, inputs, trace, upstream, gradient[:0])
    assert relative_error(by_input.T, given_inputs.grad) < 1e-4


def test_categorical_samples_follow_the_softmax():
    logits, samples = np.array([0.3, -1.0, 2.0, 5.0, 4.0], np.float32), 100_000
    actions, log_probs = np.zeros((samples, 2), np.int64), np.zeros(samples, np.float32)
    uniform = np.random.default_rng(0).random((samples, 2))
    distributions.sample_categorical(np.tile(logits[:, None], samples), np.array([3, 2]), uniform, actions, log_probs)
    joint = np.outer(*(torch.softmax(torch.tensor(part, dtype=float), 0) for part in (logits[:3], logits[3:])))
    counts = np.bincount(actions[:, 0] * 2 + actions[:, 1], minlength=6)
    assert stats.chisquare(counts, joint.ravel() * samples).pvalue > 0.01
    np.testing.assert_allclose(log_probs, np.log(joint[actions[:, 0], actions[:, 1]]), atol=1e-5)


def test_the_cache_notices_an_edit_to_a_callee(tmp_path):
    header = "from rlathlon.common.jit import kernel\n"
    (tmp_path / "caller.py").write_text(
        header + "from callee import inner\n@kernel\ndef outer():\n    return inner()\n"
    )
    for value in (1, 22):
        (tmp_path / "callee.py").write_text(header + f"@kernel\ndef inner():\n    return {value}\n")
        command = [sys.executable, "-c", "import caller; print(caller.outer())"]
        assert subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip() == str(value)
