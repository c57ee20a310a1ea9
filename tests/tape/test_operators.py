"""torch is the oracle for every operator's values and gradients, and for random programs of them."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import distributions
from torch.nn import functional as fn

from rlathlon.tape.lowering.operators import OPERATORS
from rlathlon.tape.lowering.rewrites import REWRITES
from rlathlon.tape.quantiles import quantile_huber
from rlathlon.tape.tracing.recorder import Recorder
from rlathlon.tape.tracing.trace import Rules, Trace, without_validation
from tests.tape.comparing import assert_as_in_torch, random_values, with_gradients


def by_name(owner, names):
    return {name: getattr(owner, name) for name in names.split()}


def positive(x):
    return x.abs() + 0.1


def chosen(x, dim=-1):
    """Indices that depend on the data."""
    return x.detach().argmax(dim, keepdim=True)


# These must agree on NaN, infinities and zeros too.
UNARY = by_name(
    torch, "abs neg sqrt rsqrt reciprocal exp expm1 log log1p log2 log10 erf tanh sigmoid square sign isnan isinf"
)
UNARY |= by_name(torch, "floor ceil trunc round relu sin cos atan asin acos isfinite nan_to_num logical_not clone")
UNARY |= by_name(fn, "elu selu celu leaky_relu relu6 hardtanh softplus softsign")
UNARY |= {f"pow {power}": lambda x, power=power: x**power for power in (0, 1, 1.5, 2, 3, -1, -2, 0.3, 5)}
UNARY |= {"1 - x": lambda x: 1 - x, "clamp": lambda x: x.clamp(-0.5, 1), "clamp_min": lambda x: x.clamp_min(0.5)}
UNARY |= {"clamp_max": lambda x: x.clamp_max(0), "bool": lambda x: x.bool(), "elu 0.3": lambda x: fn.elu(x, 0.3)}
BINARY = by_name(torch, "add sub mul div maximum minimum max min lt le gt ge eq ne logical_and logical_or logical_xor")
BINARY |= {
    "add with alpha": lambda x, y: torch.add(x, y, alpha=3),
    "rsub": lambda x, y: torch.rsub(x, y, alpha=2),
    "where": lambda x, y: torch.where(x > 0, x, y),
    "masked_fill": lambda x, y: (x + y).masked_fill(y < 0, -np.inf),
    "clamp": lambda x, y: torch.clamp(x, y, y + 1),
    "bits": lambda x, y: [(x > 0) & (y > 0), (x > 0) | ~(y > 0), (x > 0) ^ (y > 0), (x > 0) + (y > 0)],
}
REDUCING = by_name(torch, "sum mean amax amin argmax argmin max min any all")
# These are compared on ordinary numbers. Each takes two matrices of one shape, with at least two rows and columns.
ON_MATRICES = {name: lambda x, y, f=f: f(x) for name, f in by_name(fn, "gelu silu mish hardswish logsigmoid").items()}
ON_MATRICES |= by_name(fn, "mse_loss l1_loss smooth_l1_loss huber_loss cosine_similarity") | by_name(torch, "atan2")
ON_MATRICES |= {
    "tan and lgamma": lambda x, y: [x.tanh().tan(), positive(y.detach()).lgamma()],
    "powers": lambda x, y: [positive(x) ** y.tanh(), 2**x, x.abs().sqrt().pow(-0.5)],
    "remainders": lambda x, y: [x.remainder(positive(y)), x % -0.7, x.fmod(0.7), x.detach() // 0.7],
    "rounding division": lambda x, y: [x.div(y, rounding_mode="trunc"), x.div(y, rounding_mode="floor")],
    "lerp": lambda x, y: [torch.lerp(x, y, 0.3), torch.lerp(x, y, x.sigmoid()), torch.addcmul(x, x, y, value=2)],
    "softmax": lambda x, y: [x.softmax(0), y.log_softmax(1), x.logsumexp(1), x.logaddexp(y)],
    "spread": lambda x, y: [x.var(), y.std(), x.std(0), x.var(1, unbiased=False), *torch.var_mean(y, 1, keepdim=True)],
    "norms": lambda x, y: [x.norm(), x.norm(dim=1), x.norm(p=1, dim=0), fn.normalize(y)],
    "layer norm": lambda x, y: fn.layer_norm(x, x.shape[1:], y[0], y[1], eps=0.01),
    "rms norm": lambda x, y: fn.rms_norm(x, x.shape[1:], y[0], eps=0.01),
    "batch norm": lambda x, y: fn.batch_norm(x, None, None, y[0], y[1], training=True, eps=0.01),
    "batch norm in use": lambda x, y: fn.batch_norm(x, y[0].detach(), positive(y[1].detach()), y[0], y[1]),
    "cross entropy": lambda x, y: [fn.cross_entropy(x, y.argmax(1)), fn.cross_entropy(x, y.softmax(1))],
    "binary cross entropy": lambda x, y: fn.binary_cross_entropy_with_logits(x, y.sigmoid()),
    "kl": lambda x, y: fn.kl_div(x.log_softmax(1), y.detach().softmax(1), reduction="batchmean"),
    "sorting": lambda x, y: [*x.sort(0), *y.sort(descending=True), *x.topk(2), *y.flatten().topk(3, largest=False)],
    "sorting ties": lambda x, y: [*x.round().sort(stable=True), *y.round().sort(dim=0, descending=True, stable=True)],
    "quantile huber": lambda x, y: [
        quantile_huber(x, y[:, 1:]),
        quantile_huber(torch.stack([x, 2 * y], 1), y[:, None]),
        quantile_huber(x[:1], y[:1]),
    ],
    "cumsum": lambda x, y: [x.cumsum(0), y.cumsum(-1), (x > 0).cumsum(1)],
    "products": lambda x, y: [x @ y.T, x.T @ y, x @ y[0], x[:, 0] @ y, x[0] @ y[1], torch.outer(x[0], y[:, 0])],
    "linear": lambda x, y: [
        fn.linear(x, y, y[:, 0]),
        fn.linear(x[:1], y, y[:, 1]),
        fn.linear(x, y[:1]),
        fn.linear(x.expand(3, -1, -1), y),
    ],
    "addmm": lambda x, y: [torch.addmm(x[:, :1], x, y.T, beta=0.5, alpha=2), torch.addmm(x @ x.T, x, y.T)],
    "bmm": lambda x, y: [torch.stack([x, y]) @ torch.stack([y.T, x.T]), torch.einsum("ab,cb->ca", x, y)],
    "joining": lambda x, y: [
        torch.cat([x, y]),
        torch.cat([x, y[:, :1], x[:, :0]], -1),
        torch.stack([x, y], 1),
        torch.cat([x]),
    ],
    "splitting": lambda x, y: [*x.split(3, 1), *y.unbind(0)[:2], *x.chunk(2)],
    "slices": lambda x, y: [x[1:, ::2] * 2, (x * y)[-1], (x + y)[:, 1], (x - y).T[1:].flatten(), (x * y).diagonal()],
    "reshapes": lambda x, y: [
        (x @ y.T).reshape(-1)[1:],
        (x * y).T.reshape(x.shape),
        (x @ y.T)[None, :, None].expand(2, -1, 3, -1) * 2,
    ],
    "repeats": lambda x, y: [x.repeat(2, 3), y.repeat_interleave(2, 0), x.flip(0, 1), y.roll(1, 1), x.tril()],
    "gather": lambda x, y: [
        x.gather(1, chosen(y)),
        x.gather(0, chosen(y, 0).expand(3, -1)),
        x.gather(1, chosen(y)[:1]),
    ],
    "scatter": lambda x, y: [
        x.scatter(1, chosen(y), y[:, :1]),
        x.scatter(0, chosen(y, 0), 2.0),
        x.scatter_add(1, chosen(y).expand_as(y), y),
    ],
    "selecting": lambda x, y: [
        x.index_select(0, y.argmax(0)),
        x.index_select(1, y.argmax(1)),
        fn.embedding(chosen(y, 0), x),
    ],
    "indexing": lambda x, y: [
        x[torch.arange(len(x)), y.argmax(1)],
        x[y.argmax(0) - 1],
        x[:, chosen(y)],
        torch.stack([x, y])[[0, 1], :, [1, 0]],
    ],
    "one hot": lambda x, y: fn.one_hot(y.argmax(1), x.shape[1]) * x,
    "types": lambda x, y: [
        (3 * x).long(),
        (x > y).float().mean(),
        (x > y).sum(),
        x.int() * 2,
        ((x.double() + 1e6) - (y.double() + 1e6)).float(),
    ],
    "creating": lambda x, y: [
        x + torch.ones_like(y),
        torch.zeros(3),
        x.new_full((2,), 7),
        torch.eye(len(x)) @ x,
        torch.linspace(0, 1, 5),
        torch.tensor([1, 2]) * x[0, 0],
    ],
    "second derivatives": lambda x, y: torch.autograd.grad((x @ y.T).tanh().sum(), x, create_graph=True)[0].norm(dim=1),
    "normal": lambda x, y: [
        (d := distributions.Normal(x, positive(y))).log_prob(y),
        d.entropy(),
        distributions.kl_divergence(d, distributions.Normal(0.0, 1.0)),
    ],
    "categorical": lambda x, y: [
        (d := distributions.Categorical(logits=x)).log_prob(y.argmax(1)),
        d.entropy(),
        distributions.kl_divergence(d, distributions.Categorical(logits=y)),
    ],
    "bernoulli": lambda x, y: [(d := distributions.Bernoulli(logits=x)).log_prob((y > 0).float()), d.entropy()],
}


def in_place(x, y):
    z, total = x * 1, torch.tensor(0.0)
    row, before = z[0], z.clone()
    z[:, 1] += y[:, 0]
    z[1:].mul_(2).neg_()
    z[z > 1] = 1
    row -= 3
    w = torch.zeros_like(z)
    w[torch.arange(len(y)), y.argmax(1)] = z[:, 0]
    w.T[0].fill_(4)
    w[0, :1].zero_()
    total += fn.elu(z + w, inplace=True).sum() + (z - w).relu_().mean()
    return z, row, before, w, total


ON_MATRICES["in place"] = in_place


def some_shape(generator, least=1, axes=None):
    lengths = generator.choice([1, 2, 3, 7, 16, 17, 33, 70], generator.integers(4) if axes is None else axes)
    return tuple(int(length) for length in np.maximum(least, lengths if lengths.prod() < 3000 else lengths % 11))


@pytest.mark.parametrize("name", [name for name in ON_MATRICES if name != "types"])
def test_nan_is_never_hidden(name):
    """Else a run that has diverged would go on, with gradients of 0."""
    for which in range(2):
        # From 16 numbers on, torch's AVX2 code differs from its own plain code about a few gradients at NaN.
        inputs = list(torch.rand(2, 3, 3, generator=torch.Generator().manual_seed(0)).add(0.1))
        run = with_gradients(ON_MATRICES[name], [tensor.requires_grad_() for tensor in inputs], 0)
        program = Trace(run, Rules(), ()).program
        inputs[which].detach()[1, 2] = torch.nan
        program.run()
        with without_validation():
            in_torch = run()
        for key, expected in in_torch.items():
            assert np.isnan(program.results[key]).any() or not expected.isnan().any(), key


@pytest.mark.parametrize("name", UNARY)
def test_unary(name):
    for seed in range(4):
        generator = np.random.default_rng(seed)
        values = random_values(generator, some_shape(generator) if seed else (300,), special=True)
        assert_as_in_torch(UNARY[name], [values], generator)


@pytest.mark.parametrize("name", BINARY)
def test_binary_with_broadcasting(name):
    for seed in range(8):
        generator = np.random.default_rng(seed)
        shape = some_shape(generator)
        shapes = [[n if generator.random() < 0.7 else 1 for n in shape][generator.integers(2) :] for _ in range(2)]
        arrays = [random_values(generator, each if seed else (400,), special=seed % 2 == 0) for each in shapes]
        # A sum of huge numbers of both signs depends on its order.
        arrays = (
            arrays
            if not seed
            else [np.where(abs(abs(x) - 1e30) < 1e29, 2, np.where(abs(x) < 1e-20, 0, x)) for x in arrays]
        )
        assert_as_in_torch(BINARY[name], arrays, generator)


@pytest.mark.parametrize("name", REDUCING)
def test_reductions(name):
    for seed in range(12):
        generator = np.random.default_rng(seed)
        shape = some_shape(generator)
        values = random_values(generator, shape, special=seed % 3 == 0)
        dim = int(generator.integers(-len(shape), len(shape))) if shape and seed % 4 else None
        dim = (0, -1) if len(shape) > 1 and seed % 4 == 1 and name in ("sum", "mean", "amax", "amin") else dim
        options = {} if dim is None else {"dim": dim, "keepdim": seed % 2 == 0}
        values = np.where(abs(values) == np.float32(1e30), 2, values).astype("f")
        assert_as_in_torch(
            lambda x, options=options, reduce=REDUCING[name]: reduce(x * 2, **options), [values], generator
        )


@pytest.mark.parametrize("name", ON_MATRICES)
def test_on_matrices(name):
    for seed in range(4):
        generator = np.random.default_rng(seed)
        shape = some_shape(generator, least=2, axes=2)
        assert_as_in_torch(
            ON_MATRICES[name], [random_values(generator, shape) for _ in range(2)], generator, tolerance=1e-4
        )


def test_every_operator_is_among_those_cases(monkeypatch):
    met, record = set(), Recorder._record

    def noting(self, func, *arguments):
        met.add(func._schema.name.partition("::")[2].removesuffix("_"))
        return record(self, func, *arguments)

    monkeypatch.setattr(Recorder, "_record", noting)
    for count, cases in ((1, UNARY), (1, REDUCING), (2, BINARY), (2, ON_MATRICES)):
        for function in cases.values():
            Trace(
                with_gradients(function, [torch.rand(3, 3, requires_grad=True) for _ in range(count)], 0), Rules(), ()
            )
    assert {*OPERATORS, *REWRITES} - met == {  # those of test_convolutions.py
        name + suffix
        for name in ("convolution", "avg_pool2d", "max_pool2d_with_indices")
        for suffix in ("", "_backward")
    }


@given(st.integers(1, 80), st.integers(1, 80), st.integers(1, 80), st.integers(0, 1000))
@settings(max_examples=60)
def test_products_of_every_size(rows, depth, columns, seed):
    generator = np.random.default_rng(seed)
    arrays = [random_values(generator, shape) for shape in ((rows, depth), (columns, depth), (columns,))]
    assert_as_in_torch(fn.linear, arrays, generator)


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "tanh", "erf", "sigmoid"])
def test_functions_keep_their_relative_precision(name):
    sizes = np.geomspace(1e-38, 80, 20_000)
    x = torch.tensor(np.concatenate([sizes, -sizes, 1 + sizes]), dtype=torch.float32)
    trace = Trace(lambda: {"y": getattr(torch, name)(x)}, Rules(), ())
    trace.program.run()
    np.testing.assert_allclose(trace.program.results["y"], getattr(torch, name)(x.double()), rtol=1e-6, atol=1e-37)


STEPS = [
    lambda x, y: x + y,
    lambda x, y: x * y.tanh(),
    lambda x, y: torch.minimum(x, y + 0.1) - y.mean(0),
    lambda x, y: (x @ y.T).tanh() @ y / len(x),
    lambda x, y: x.T.reshape(x.shape) - y[:1],
    lambda x, y: torch.cat([x, y], 1)[:, 1 : 1 + x.shape[1]],
    lambda x, y: x.softmax(1) * y.sum(1, keepdim=True),
    lambda x, y: x.clone().add_(y).sigmoid_(),
    lambda x, y: (x - x.mean()) / (y.std() + 1),
    lambda x, y: x.detach() * fn.softplus(y),
    lambda x, y: 1 - x.tanh() ** 2 + y,
    lambda x, y: x[:, :1].expand_as(y) + torch.zeros_like(y),
    lambda x, y: torch.slice_scatter(x, y[::2], step=2),
]


@given(
    st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 99), st.integers(0, 99)), min_size=1, max_size=12),
    st.integers(0, 1000),
)
@settings(max_examples=60)
def test_random_programs(steps, seed):
    def program(*values):
        values = list(values)
        for step, first, second in steps:
            values.append(step(values[first % len(values)], values[second % len(values)]))
        return values[-1], values[len(values) // 2] * 2

    generator = np.random.default_rng(seed)
    shape = some_shape(generator, least=2, axes=2)
    assert_as_in_torch(program, [random_values(generator, shape) for _ in range(3)], generator, tolerance=2e-4)


@pytest.mark.parametrize("index", [-1, 3, np.nan, 1e9])
def test_no_index_goes_unchecked(index):
    table, at = torch.rand(3, 2), torch.zeros(1)
    for read in (lambda: table.index_select(0, at.long()), lambda: table.scatter(0, at.long()[None], 1.0)):
        at[0] = 0
        trace = Trace(lambda read=read: {"read": read()}, Rules(), ())
        at[0] = index
        with pytest.raises((IndexError, OverflowError)):
            trace.program.run()
