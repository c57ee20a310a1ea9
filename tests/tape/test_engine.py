import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from rlathlon.tape.recurrent import run_lstm, step_lstm
from rlathlon.tape.stepping import descend
from rlathlon.tape.taped import Lull, Taped
from rlathlon.tape.tracing.trace import Rules

sizes = st.integers(1, 140)


def compiled(function):
    taped = Taped(lambda: {"result": function()}, Rules(), Lull())
    assert taped.obstacle() is None
    return taped(np.random.default_rng(0))["result"]


@settings(max_examples=100)
@given(sizes, sizes, sizes, st.booleans(), st.booleans())
def test_products_equal_numpys_and_stay_inside_their_result(rows, depth, columns, flips_left, flips_right):
    torch.manual_seed(0)
    left = torch.randn(depth, rows).T if flips_left else torch.randn(rows, depth)
    right = torch.randn(columns, depth).T if flips_right else torch.randn(depth, columns)
    bias, guarded = torch.randn(columns), torch.full((rows * columns + 64,), 7.0)
    compiled(lambda: guarded[32:-32].view(rows, columns).copy_(torch.addmm(bias, left, right)))
    expected = left.double().numpy() @ right.double().numpy() + bias.numpy()
    np.testing.assert_allclose(guarded[32:-32].view(rows, columns), expected, atol=1e-4)
    assert guarded[:32].tolist() == guarded[-32:].tolist() == [7] * 32


@pytest.mark.long
@pytest.mark.parametrize(("features", "lanes"), [("", 4), ("+avx,+avx2,+fma", 8)])
def test_every_operator_with_narrower_vectors(features, lanes, tmp_path):
    if lanes == 8 and torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("needs AVX2")
    here = Path(__file__).parent
    code = f"""
import pytest, sys
from rlathlon.tape.engine.lanes import LANES
assert LANES == {lanes}
sys.exit(pytest.main(["-qx", {str(here)!r}]))
"""
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": features, "NUMBA_CACHE_DIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", code], env=os.environ | generic, check=True)


def test_tanh_is_within_its_stated_error():
    x = np.concatenate([np.linspace(-12, 12, 2_000_001), np.geomspace(1e-30, 1e30, 1000)]).astype(np.float32)
    tensor = torch.from_numpy(x)
    y = compiled(lambda: tensor.tanh())
    assert np.abs(y / np.tanh(x.astype(float) + 1e-300) - 1)[x != 0].max() < 5e-7
    assert np.abs(y).max() <= 1


def test_categorical_samples_follow_the_softmax():
    logits = torch.tensor([0.3, -torch.inf, -1.0, 2.0, -torch.inf]).repeat(100_000, 1)
    drawn = compiled(lambda: torch.distributions.Categorical(logits=logits).sample())
    counts, shares = np.bincount(drawn.astype(int), minlength=5), logits[0].double().softmax(0).numpy()
    assert counts[[1, 4]].tolist() == [0, 0]
    assert stats.chisquare(counts[[0, 2, 3]], shares[[0, 2, 3]] * len(logits)).pvalue > 0.01


@settings(max_examples=25)
@given(st.integers(1, 40), st.integers(1, 70), st.integers(1, 2), st.booleans(), st.sampled_from([0, 0.2, 1]))
def test_an_lstm_is_torchs_step_by_step(rows, units, layers, bias, share_of_restarts):
    torch.manual_seed(0)
    lstm, inputs = torch.nn.LSTM(3, units, layers, bias=bias), torch.randn(rows, 3, requires_grad=True)
    (h, c), restarts = torch.randn(2, layers, rows, units), (torch.rand(rows) < share_of_restarts).float()
    weights, slopes = [inputs, *lstm.parameters()], torch.randn(rows, units)

    def with_gradients(outputs):
        gradients = torch.autograd.grad(outputs, weights, slopes)
        return torch.cat([part.flatten() for part in (outputs.detach(), *gradients)])

    outputs, state = [], None
    for row in range(rows):
        state = (h[:, row], c[:, row]) if row == 0 or restarts[row] else state
        output, state = lstm(inputs[row : row + 1], tuple(part.contiguous() for part in state))
        outputs.append(output)
    expected = with_gradients(torch.cat(outputs))

    def ours():
        return with_gradients(run_lstm(lstm, inputs, h, c, restarts))

    np.testing.assert_allclose(compiled(ours), expected, atol=2e-5)
    np.testing.assert_allclose(ours(), expected, atol=2e-5)
    after = compiled(lambda: torch.stack(step_lstm(lstm, inputs, h, c)))
    np.testing.assert_allclose(after, torch.stack(lstm(inputs[None], (h, c))[1]).detach(), atol=1e-5)


def test_a_sort_puts_nan_where_torch_does():
    x = torch.tensor([[1, torch.nan, torch.inf, -0.0, 0, torch.nan, -torch.inf, 1]]).repeat(2, 1)
    for descending in (False, True):
        found = compiled(lambda descending=descending: x.sort(descending=descending, stable=True).indices)
        np.testing.assert_array_equal(found, x.sort(descending=descending, stable=True).indices)


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.AdamW, torch.optim.RAdam, torch.optim.RMSprop])
def test_an_optimiser_takes_torchs_steps(kind):
    ends = []
    for is_eager in (False, True):
        weight = torch.linspace(-1, 2, 37).requires_grad_()
        optimizer = kind([weight], lr=0.02, weight_decay=0.1)
        step = partial(lambda *both: descend(both[0], both[1].sin().sum(), max_norm=4.5) or {}, optimizer, weight)
        taped = Taped(step, Rules(), Lull(), is_eager=is_eager)
        assert taped.obstacle() is None
        for _ in range(30):
            taped(np.random.default_rng(0))
        ends.append(weight.detach())
    np.testing.assert_allclose(*ends, atol=2e-5)


def test_a_counter_beyond_float32_is_read_exactly_as_a_double():
    counter = torch.tensor(2**24 + 1)
    assert compiled(lambda: (counter.double() - 2**24).float()) == 1
