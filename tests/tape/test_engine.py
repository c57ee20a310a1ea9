import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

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
    here = Path(__file__)
    code = f"""
import pytest, sys
from rlathlon.tape.engine.lanes import LANES
assert LANES == {lanes}
sys.exit(pytest.main(["-qx", {str(here.with_name("test_operators.py"))!r}, {str(here)!r}]))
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
