"""Matrix products: their tiles and pieces, the activations that are joined to them, and the memory that they use."""

from itertools import pairwise

import numpy as np
import pytest
import torch
from torch.nn import functional

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine.lanes import LANES
from rlathlon.tape.engine.tiles import TILES
from rlathlon.tape.lowering import program
from rlathlon.tape.lowering.fusing import fused
from rlathlon.tape.lowering.tiling import tiled
from rlathlon.tape.tracing.trace import Rules, Trace
from tests.tape.comparing import assert_as_in_torch, laid_out, random_values, with_gradients

LENGTHS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 48, 64, 65, 100]
# Rows, depth and columns that need several pieces, packed panels, or a packed A.
LARGE = [
    (256, 256, 256),
    (530, 128, 128),
    (37, 700, 69),
    (128, 641, 131),
    (140, 512, 130),
    (3, 1000, 128),
    (900, 330, 5),
    (1, 400, 70),
]


def whole_numbers(generator, *shape):
    """Their sums are exact in any order, so results must be equal."""
    return torch.tensor(generator.integers(-3, 4, shape), dtype=torch.float32)


def traced(function):
    trace = Trace(function, Rules(), ())
    assert trace.obstacle is None
    return trace.program


def assert_exact(function):
    compiled = traced(function)
    for _ in range(2):  # the second run finds the first one's numbers in the arena
        compiled.run()
        for name, expected in function().items():
            np.testing.assert_array_equal(compiled.results[name], expected.detach(), err_msg=name)
    return compiled


def endings(compiled):
    return [at.ENDINGS[each.operation] for each in fused(compiled.instructions) if each.kind == at.PRODUCT]


def check_product(generator, rows, depth, columns, flips):
    a = whole_numbers(generator, depth, rows).T if flips & 1 else whole_numbers(generator, rows, depth)
    b = whole_numbers(generator, columns, depth).T if flips & 2 else whole_numbers(generator, depth, columns)
    shape = [(columns,), (rows, 1), (rows, columns), ()][generator.integers(4)]
    bias, y = laid_out(generator, whole_numbers(generator, *shape).numpy()), whole_numbers(generator, rows, columns)
    y = y.T.contiguous().T if generator.integers(2) else y
    assert_exact(lambda: {"plain": torch.addmm(bias, a, b)})
    assert_exact(lambda: {"relu": torch.addmm(bias, a, b).relu()})

    def derivative(operator, *more):
        doubled = y * 2
        return {"derivative": operator(a @ b, doubled, *more)}

    assert_exact(lambda: derivative(torch.ops.aten.threshold_backward, 0))
    assert_exact(lambda: derivative(torch.ops.aten.tanh_backward))


@pytest.mark.parametrize("flips", range(4))
def test_small_products_are_exact(flips):
    generator = np.random.default_rng(flips)
    for _ in range(25):
        check_product(generator, *generator.choice(LENGTHS, 3).tolist(), flips)


@pytest.mark.parametrize("shape", LARGE)
def test_large_products_are_exact(shape):
    generator = np.random.default_rng(0)
    for flips in range(4):
        check_product(generator, *shape, flips)


def test_every_tile_is_used_and_exact():
    generator, used = np.random.default_rng(0), set()
    for rows in (9, 10, 15, 16, 23):
        for columns in (LANES - 1, LANES, 2 * LANES, 6 * LANES + 1, 7 * LANES):
            a, b = whole_numbers(generator, rows, 2), whole_numbers(generator, 2, columns)
            instructions = assert_exact(lambda a=a, b=b: {"product": a @ b}).instructions
            used |= {part.along[1] for each in instructions if each.kind == at.PRODUCT for part in tiled(each)}
    assert used == set(range(len(TILES)))


def network(activation):
    def forward(x, *weights):
        for weight, bias in zip(weights[:-2:2], weights[1:-2:2], strict=True):
            x = activation(functional.linear(x, weight, bias))
        return functional.linear(x, *weights[-2:])

    return forward


def arrays_of_network(generator, batch, widths):
    shapes = [shape for before, after in pairwise(widths) for shape in ((after, before), (after,))]
    return [random_values(generator, (batch, widths[0]))] + [random_values(generator, each) / 8 for each in shapes]


@pytest.mark.parametrize("activation", [torch.relu, torch.tanh])
@pytest.mark.parametrize("batch", [1, 4, 32, 100])
@pytest.mark.parametrize("special", [None, np.nan])
def test_a_network_and_its_gradients_are_torchs(activation, batch, special):
    generator = np.random.default_rng(batch)
    for widths in ([4, 64, 64, 2], [3, 33, 17, 1]):
        arrays = arrays_of_network(generator, batch, widths)
        if special is not None:
            chosen = arrays[generator.integers(len(arrays))]
            chosen.flat[generator.integers(chosen.size)] = special
        assert_as_in_torch(network(activation), arrays, generator, tolerance=1e-4)


@pytest.mark.parametrize(
    ("activation", "joined"),
    [(torch.relu, ["add_relu"] * 2 + ["relu_backward"] * 2), (torch.tanh, ["tanh_backward"] * 2)],
)
@pytest.mark.parametrize("batch", [64, 100])
def test_joining_activations_changes_no_number(activation, joined, batch, monkeypatch):
    arrays = arrays_of_network(np.random.default_rng(0), batch, [4, 64, 64, 2])
    arrays[0][:3, 0] = np.inf, -np.inf, np.nan
    inputs = [torch.tensor(array, requires_grad=True) for array in arrays]
    function = with_gradients(network(activation), inputs, 0)
    together = traced(function)
    monkeypatch.setattr(program, "fused", list)
    apart = traced(function)
    assert [name for name in endings(together) if name != "add"] == joined
    together.run(), apart.run()
    np.testing.assert_equal(together.results, apart.results)


def test_a_product_that_is_used_again_or_in_part_is_kept():
    generator = np.random.default_rng(0)
    a, b = whole_numbers(generator, 32, 32), whole_numbers(generator, 32, 32)
    backward = torch.ops.aten.threshold_backward
    for function in (
        lambda: {"both": (x := a @ b).relu() + x},
        lambda: {"part": (a @ b)[1:].relu()},
        lambda: {"repeated": (a @ b)[:1].expand(32, 32).relu()},
        lambda: {"itself": backward(x := a @ b, x, 0)},
        lambda: {"later": backward(a @ b, a + b, 0)},
        lambda: {"threshold": backward(self=a + b, grad_output=a @ b, threshold=1)},
        lambda: {"biased": backward(self=a + b, grad_output=torch.addmm(b[0], a, b), threshold=0)},
    ):
        assert endings(assert_exact(function)) == ["add"]


def test_operands_may_change_between_a_product_and_its_activation():
    generator = np.random.default_rng(0)
    a, b, y = (whole_numbers(generator, 32, 32) for _ in range(3))
    expected = {"relu": (a @ b).relu(), "slope": torch.where(y < 0, b @ a, 0), "square": a @ a}

    def function():
        first, second = a @ b, b @ a
        b.zero_(), y.neg_(), a.copy_(a @ a)
        return {"relu": first.relu(), "slope": torch.ops.aten.threshold_backward(second, y, 0), "square": a}

    (compiled := traced(function)).run()
    np.testing.assert_equal(compiled.results, {name: each.numpy() for name, each in expected.items()})


@pytest.mark.parametrize("rows", [1, 7, 8, 19, 64, 83])
def test_sums_side_by_side_keep_nan_to_themselves(rows):
    generator = np.random.default_rng(rows)
    for columns in (3, 16, 70, 150):
        x, vector = whole_numbers(generator, rows, columns), whole_numbers(generator, columns)
        x[generator.integers(rows), generator.integers(columns)] = torch.nan
        assert_exact(lambda x=x, vector=vector: {"within": x.sum(1), "across": x.sum(0), "dots": x @ vector})


@pytest.mark.parametrize("shape", [(1, 1), (1, 3), (5, 1), (17, 33), (40, 16)])
def test_nothing_is_written_beside_a_result(shape):
    x, guarded = whole_numbers(np.random.default_rng(0), *shape), torch.full((2, 800), 7.0)
    expected = guarded.clone()

    def write(into):
        into[0, 1 : 1 + x.numel()].view(shape).copy_(x + 1)
        into[1, 1 : 1 + x.numel()].view(shape[::-1]).copy_(x.T)
        return {}

    traced(lambda: write(guarded)).run()
    write(expected)
    np.testing.assert_array_equal(guarded, expected)
