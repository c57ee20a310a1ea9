"""torch is the oracle for convolutions of every geometry, from uint8, in bfloat16 and on several threads."""

import numpy as np
import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as fn

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine.machine import execute
from rlathlon.tape.lowering import precision, stages, windows
from rlathlon.tape.precision import in_bfloat16
from rlathlon.tape.tracing.trace import Rules, Trace
from tests.tape.comparing import assert_as_in_torch, random_values, with_gradients

CHANNELS = st.sampled_from([1, 2, 3, 8, 16, 17, 32, 48, 64, 70])


@st.composite
def geometries(draw):
    rank = draw(st.sampled_from([1, 2, 2, 2, 3]))

    def each(low, high):
        return draw(st.tuples(*[st.integers(low, high)] * rank))

    longest = [20, 9, 5][rank - 1]
    spacing = {"stride": each(1, 3), "padding": each(0, 2), "dilation": each(1, 2)}
    return draw(st.integers(1, 5)), draw(CHANNELS), draw(CHANNELS), each(1, longest), each(1, 4), spacing


def runs_in_torch(function, arrays):
    try:
        return function(*map(torch.as_tensor, arrays)).numel() > 0
    except RuntimeError:  # the window is larger than the picture
        return False


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(windows, "_CHUNK", 1)


@settings(max_examples=80)
@given(geometries(), st.booleans(), st.booleans(), st.booleans(), st.integers(0, 2**32))
def test_any_convolution_and_its_gradients(geometry, is_transposed, has_bias, has_relu, seed):
    (samples, inputs, outputs, places, taps, spacing), generator = geometry, np.random.default_rng(seed)
    convolve = getattr(fn, f"conv{'_transpose' * is_transposed}{len(places)}d")
    spacing = spacing | ({"output_padding": [step - 1 for step in spacing["stride"]]} if is_transposed else {})

    def function(x, weights, bias):
        y = convolve(x, weights, bias if has_bias else None, **spacing)
        return y.relu() if has_relu else y

    channels = (inputs, outputs) if is_transposed else (outputs, inputs)
    # Whole numbers sum exactly, so rounding cannot tip a ReLU.
    arrays = [
        generator.integers(-3, 4, shape).astype("f")
        for shape in ((samples, inputs, *places), (*channels, *taps), outputs)
    ]
    assume(runs_in_torch(function, arrays))
    assert_as_in_torch(function, arrays, generator, tolerance=1e-4)


def pooled(pool, **arguments):
    return lambda x, weights: pool(fn.conv2d(x, weights), **arguments)


IN_NETWORKS = {
    "two layers with tanh": lambda x, w: fn.conv2d(fn.conv2d(x, w, stride=2).tanh(), w, padding="same").flatten(1),
    "residual": lambda x, w: x + fn.conv2d(x.relu(), w, padding=1),
    "without samples": lambda x, w: fn.conv2d(x[0], w),
    "a sum, whose slope is one number": lambda x, w: fn.conv2d(x, w).sum(),
    "group norm": lambda x, w: fn.group_norm(fn.conv2d(x, w), 2, w[0, :, 0, 0], w[1, :, 0, 0]),
    "one group": lambda x, w: fn.group_norm(fn.conv2d(x, w), 1, w[0, :, 0, 0], w[1, :, 0, 0]),
    "group norm without weights": lambda x, w: fn.group_norm(fn.conv2d(x, w), 4),
    "batch norm": lambda x, w: fn.batch_norm(fn.conv2d(x, w), None, None, w[0, :, 0, 0], w[1, :, 0, 0], training=True),
    "max pool": pooled(fn.max_pool2d, kernel_size=2),
    "overlapping max pool": pooled(fn.max_pool2d, kernel_size=3, stride=2, padding=1),
    "max pool with ties": lambda x, w: fn.max_pool2d((fn.conv2d(x, w) * 0 + 1), (2, 3), 1, dilation=(2, 1)),
    "max pool that rounds up": pooled(fn.max_pool2d, kernel_size=2, ceil_mode=True),
    "max pool with its places": lambda x, w: fn.max_pool2d(x[0, :5], 3, 2, 1, ceil_mode=True, return_indices=True),
    "average pool": pooled(fn.avg_pool2d, kernel_size=2),
    "average pool with a rest": pooled(fn.avg_pool2d, kernel_size=(3, 4), divisor_override=5),
    "global pool": pooled(fn.adaptive_avg_pool2d, output_size=1),
    "zero padding": lambda x, w: fn.conv2d(fn.pad(x, (1, 2, 0, 1)), w),
}  # fmt: skip


@pytest.mark.parametrize("name", IN_NETWORKS)
def test_the_layers_around_convolutions(name, small_chunks):
    generator = np.random.default_rng(0)
    arrays = [
        generator.standard_normal(shape, np.float32) * scale
        for shape, scale in (((5, 16, 9, 8), 1), ((16, 16, 3, 3), 0.1))
    ]
    assert_as_in_torch(IN_NETWORKS[name], arrays, generator, tolerance=1e-4)


def test_a_second_derivative_such_as_trpo_takes():
    def product(x, first, second):
        y = fn.conv2d(fn.conv2d(x, first, stride=2).tanh(), second, padding=1)
        slopes = torch.autograd.grad(y.square().sum(), (first, second), create_graph=True)
        return [slope.sin() for slope in slopes]

    generator = np.random.default_rng(0)
    arrays = [
        0.2 * generator.standard_normal(shape, np.float32) for shape in ((3, 2, 7, 8), (5, 2, 3, 2), (4, 5, 2, 2))
    ]
    assert_as_in_torch(product, arrays, generator, tolerance=2e-4)


def test_convolutions_in_groups_are_left_to_torch():
    x, weights = torch.ones(1, 4, 3, 3), torch.ones(4, 1, 2, 2)
    assert "in groups" in Trace(lambda: {"y": fn.conv2d(x, weights, groups=4)}, Rules(), ()).obstacle


class Update:
    """The gradients of a small network, on some rows of a table of pictures."""

    def __init__(self, samples, planes=4):
        torch.manual_seed(0)
        layers = nn.Conv2d(planes, 16, 4, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2, 1), nn.ReLU(), nn.Flatten()
        self.network = nn.Sequential(*layers, nn.Linear(800, 64), nn.Tanh(), nn.Linear(64, 3))
        self.table, self.rows = (
            torch.zeros(90, planes, 20, 22, dtype=torch.uint8),
            torch.zeros(samples, dtype=torch.int64),
        )
        self.run = with_gradients(
            lambda *_: self.network(self.table.index_select(0, self.rows).float() / 255),
            [*self.network.parameters()],
            0,
        )

    def fill(self):
        self.table.copy_(torch.randint(256, self.table.shape, generator=torch.Generator().manual_seed(0)))
        self.rows.copy_(torch.arange(len(self.rows)) * 7 % len(self.table))

    def run_in_bfloat16(self):
        with in_bfloat16():
            return self.run()

    def on_tape(self, function):
        program = Trace(function, Rules(), ()).program
        self.fill()
        program.run()
        return program


def largest_error(results, expected):
    errors = (
        np.linalg.norm(results[name] - x.detach().numpy()) / x.detach().norm().item() for name, x in expected.items()
    )
    return max(errors)


def test_pictures_stay_uint8_until_a_convolution_takes_them(small_chunks):
    program = (update := Update(7)).on_tape(update.run)
    assert largest_error(program.results, update.run()) < 1e-5
    assert not any(each.kind == at.COPY and each.operands[1].buffer.dtype == "uint8" for each in program.instructions)
    update.rows[3] = len(update.table)
    with pytest.raises(IndexError):
        program.run()


@pytest.mark.parametrize("may_pair", [True, False])
@pytest.mark.parametrize(("samples", "planes"), [(64, 4), (67, 3)])
def test_bfloat16_stays_near_float32_on_a_tape_and_in_torch(monkeypatch, may_pair, samples, planes):
    monkeypatch.setattr(precision, "MULTIPLIES_PAIRS", precision.MULTIPLIES_PAIRS and may_pair)
    update = Update(samples, planes)
    for index in (1, 3):
        update.network[index] = nn.Tanh()  # a ReLU that rounding tips would hide a larger fault
    on_tape = update.on_tape(update.run_in_bfloat16).results
    in_torch = {name: x.detach().numpy() for name, x in update.run_in_bfloat16().items()}
    for results in (on_tape, in_torch):
        assert 5e-4 < largest_error(results, update.run()) < 0.1


@pytest.mark.parametrize("may_pair", [True, False])
@pytest.mark.parametrize(
    ("layer", "shapes"),
    [
        (fn.conv2d, [(6, 4, 7, 8), (48, 4, 3, 2), (6, 48, 5, 7)]),
        (fn.conv2d, [(5, 3, 7, 8), (7, 3, 3, 2), (5, 7, 5, 7)]),
        (fn.linear, [(64, 700), (130, 700), (64, 130)]),
        (fn.linear, [(75, 81), (66, 81), (75, 66)]),
    ],
)
def test_bfloat16_rounds_only_the_operands(monkeypatch, may_pair, layer, shapes):
    monkeypatch.setattr(precision, "MULTIPLIES_PAIRS", precision.MULTIPLIES_PAIRS and may_pair)
    generator = torch.Generator().manual_seed(0)
    operands = [torch.randn(shape, generator=generator).requires_grad_() for shape in shapes]

    def passes(x, weights, slope):
        return dict(zip("yxw", (y := layer(x, weights), *torch.autograd.grad(y, (x, weights), slope)), strict=True))

    def function():
        with in_bfloat16():
            return passes(*operands)

    (program := Trace(function, Rules(), ()).program).run()
    assert largest_error(program.results, passes(*(each.bfloat16().float() for each in operands))) < 1e-6


def test_bfloat16_rounds_as_torch_does():
    values = random_values(np.random.default_rng(0), (64, 64), special=True)
    values[:, 0], values[0] = [1 + k * 2.0**-9 for k in range(64)], np.float32(1 + 2.0**-8)  # with ties
    x, identity = torch.as_tensor(np.nan_to_num(values, nan=0, posinf=0, neginf=0)), torch.eye(64)

    def function():
        with in_bfloat16():
            return {"y": fn.linear(x, identity, None)}

    (program := Trace(function, Rules(), ()).program).run()
    np.testing.assert_array_equal(program.results["y"], x.bfloat16().float())
    x[5, 7] = torch.nan
    program.run()
    assert np.isnan(program.results["y"][5]).all()


@pytest.mark.parametrize("function", ["run", "run_in_bfloat16"])
def test_threads_change_no_bit(monkeypatch, function):
    monkeypatch.setattr(stages, "_SMALLEST_SHARED_PROGRAM", 1)
    monkeypatch.setattr(stages, "_SMALLEST_JOB", 1000)
    monkeypatch.setattr(windows, "_CHUNK", 20_000)
    update, programs = Update(83), {}
    for threads in (1, 2, 3, 8):
        monkeypatch.setattr(torch, "get_num_threads", lambda threads=threads: threads)
        programs[threads] = update.on_tape(getattr(update, function))
        assert programs[threads].threads == threads
    for threads in (2, 3, 8):
        for _ in range(20):
            programs[threads].run()
            for name, expected in programs[1].results.items():
                np.testing.assert_array_equal(programs[threads].results[name], expected, err_msg=name)
                programs[threads].results[name][...] = 0
    update.rows[-1] = -1
    with pytest.raises(IndexError):
        programs[3].run()


@pytest.mark.parametrize(("side", "samples"), [(64, 16), (48, 32), (84, 6)])
def test_the_jobs_of_a_stage_may_run_in_any_order(monkeypatch, side, samples):
    """At these sizes, the room that one job converts its pictures in is as large as the result that all write."""
    monkeypatch.setattr(torch, "get_num_threads", lambda: 2)
    monkeypatch.setattr(stages, "_SMALLEST_SHARED_PROGRAM", 1)
    network = nn.Sequential(nn.Conv2d(4, 16, 4, 4), nn.ReLU(), nn.Conv2d(16, 32, 4, 2))
    pictures = torch.randint(256, (samples, 4, side, side), dtype=torch.uint8)
    gradients = with_gradients(lambda *_: network(pictures.float() / 255), [*network.parameters()], 0)

    def function():
        with in_bfloat16():
            return gradients()

    (program := Trace(function, Rules(), ()).program).run()
    found = []
    for sign in (1, -1):
        for address, _ in sorted(program._jobs.tolist(), key=lambda job: (job[1], sign * job[0])):
            execute(address, 1, 0, 0, 0, 0)
        found.append({name: result.copy() for name, result in program.results.items()})
    assert program.threads == 2
    np.testing.assert_equal(*found)


def test_torch_rounds_a_convolution_however_it_is_called():
    x, weights, bias = torch.randn(2, 3, 5, 5), torch.randn(4, 3, 2, 2), torch.randn(4)
    with in_bfloat16():
        found = (
            fn.conv2d(x, weights, bias, 2),
            fn.conv2d(x, weights, stride=2, bias=bias),
            fn.conv2d(x, weights, stride=2),
        )
    assert torch.equal(found[0], found[1])
    assert torch.equal(found[0], found[2] + bias[:, None, None])
    assert not torch.equal(found[0], fn.conv2d(x, weights, bias, 2))
