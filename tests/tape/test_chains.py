"""Elementwise operators that are fused give what they give apart."""

import operator

import numpy as np
import pytest
import torch

from rlathlon.tape.lowering import program
from rlathlon.tape.lowering.fusing import fused
from rlathlon.tape.tracing.trace import Rules, Trace
from tests.tape.comparing import random_values

ARITHMETIC = operator.add, operator.sub, operator.mul, operator.truediv


def after_running(function):
    (compiled := Trace(function, Rules(), ()).program).run()
    return compiled


@pytest.mark.parametrize("shapes", [[(64,)] * 3, [(7, 19), (19,), (7, 19)], [(5, 33), (5, 1), ()]])
def test_every_pair_has_torchs_bits(shapes):
    generator = np.random.default_rng(0)
    x, y, z = (torch.tensor(random_values(generator, shape, special=True)) for shape in shapes)
    for first in ARITHMETIC:
        for second in ARITHMETIC:
            for is_swapped in (False, True):

                def function(first=first, second=second, is_swapped=is_swapped):
                    return {"result": second(z, first(x, y)) if is_swapped else second(first(x, y), z)}

                compiled = after_running(function)
                np.testing.assert_array_equal(compiled.results["result"], function()["result"].numpy())
                if shapes[0] == shapes[1]:
                    is_fused = not is_swapped or second in (operator.add, operator.mul)
                    assert len(compiled.instructions) - len(fused(compiled.instructions)) == is_fused


def test_a_long_chain_has_half_as_many_instructions_and_the_same_numbers(monkeypatch):
    x, y = torch.tensor(random_values(np.random.default_rng(1), (2, 100), special=True))

    def function():
        return {"result": ((((x - y) * x).clamp(-1, 1) + 2).sqrt() / y) * 3}

    together = after_running(function)
    assert len(together.instructions) - len(fused(together.instructions)) == 4
    monkeypatch.setattr(program, "fused", list)
    np.testing.assert_equal(together.results, after_running(function).results)


def test_an_input_may_change_between_the_two():
    x, y = torch.arange(40.0), torch.arange(40.0).flip(0)
    expected = {"early": x * y + 1, "in place": x * x + y}

    def function():
        product = x * y
        x.copy_(x * x + y)
        return {"early": product + 1, "in place": x}

    np.testing.assert_equal(after_running(function).results, {name: each.numpy() for name, each in expected.items()})
