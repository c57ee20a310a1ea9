"""torch's operators as instructions, by name. Each takes the builder, then torch's arguments with values for tensors.

A result may keep axes of length 1 that torch drops. An operator that is missing here is taken apart into these, by
`rewrites.py` or by torch's own decompositions.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.errors import UnsupportedError
from rlathlon.tape.lowering import convolutions, indexing, pooling
from rlathlon.tape.lowering.builder import Builder, Operand
from rlathlon.tape.lowering.products import product
from rlathlon.tape.lowering.values import Value

_LONGEST_SORT = 2048


def _formula(name: str, *, is_swapped: bool = False) -> Callable[..., Value]:
    return lambda b, *operands: b.map(name, *(operands[::-1] if is_swapped else operands))


def _scaled(b: Builder, x: Operand, factor: float) -> Operand:
    return b.map("mul", x, factor) if isinstance(x, Value) else x * factor


def _div(b: Builder, x: Operand, y: Operand, rounding_mode: str | None = None) -> Value:
    if rounding_mode is None:
        return b.map("div", x, y)
    rest = _remainder(b, x, y) if rounding_mode == "floor" else b.map("fmod", x, y)
    by_zero = b.map("eq", y, 0)
    return b.map("where", by_zero, b.map("div", x, y), b.map("round", b.map("div", b.map("sub", x, rest), y)))


def _remainder(b: Builder, x: Operand, y: Operand) -> Value:
    """It has the divisor's sign."""
    rest = b.map("fmod", x, y)
    has_other_sign = b.map("mul", b.map("ne", rest, 0), b.map("ne", b.map("lt", rest, 0), b.map("lt", y, 0)))
    return b.map("where", has_other_sign, b.map("add", rest, y), rest)


def _pow(b: Builder, x: Operand, exponent: Operand) -> Value:
    if isinstance(exponent, Value) or not isinstance(x, Value) or exponent not in (0, 0.5, 1, 1.5, 2, 3, -0.5, -1, -2):
        return b.map("pow", x, exponent)
    if exponent < 0:
        return b.map("div", 1, _pow(b, x, -exponent))
    if exponent == 1.5:  # the sign is that of pow(-inf, 1.5)
        return b.map("where", b.map("eq", x, -math.inf), math.inf, b.map("mul", x, b.map("sqrt", x)))
    if exponent < 1:
        return b.map("sqrt", x) if exponent else b.values(1, x)[0]
    return b.map("mul", x, _pow(b, x, exponent - 1))


def _clamp(b: Builder, x: Value, min: Operand | None = None, max: Operand | None = None) -> Value:
    x = x if min is None else b.map("max", x, min)
    return x if max is None else b.map("min", x, max)


def _elu(b: Builder, x: Value, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Value:
    if (alpha, input_scale) == (1, 1):
        return b.map("mul", b.map("elu", x), scale)
    below = b.map("mul", b.map("expm1", b.map("mul", x, input_scale)), alpha * scale)
    return b.map("where", b.map("lt", 0, x), b.map("mul", x, scale), below)


def _elu_backward(
    b: Builder, slope: Value, alpha: float, scale: float, input_scale: float, is_y: bool, x: Value
) -> Value:
    if (alpha, scale, input_scale, is_y) == (1, 1, 1, False):
        return b.map("elu_backward", slope, x)
    below = (
        b.map("add", x, alpha * scale)
        if is_y
        else b.map("mul", b.map("exp", b.map("mul", x, input_scale)), alpha * scale)
    )
    return b.map("mul", slope, b.map("where", b.map("le", x, 0), b.map("mul", below, input_scale), scale))


def _axes(x: Value, dim: int | Sequence[int] | None) -> list[int]:
    given = [dim] if isinstance(dim, int) else dim or range(len(x.shape))
    return [axis % len(x.shape) for axis in given if x.shape]


def _fold(name: str, b: Builder, x: Value, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Value:
    return b.fold(name, x, _axes(x, dim))


def _mean(b: Builder, x: Value, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Value:
    return b.map("div", _fold("sum", b, x, dim), math.prod(x.shape[axis] for axis in _axes(x, dim)))


def _locate(name: str, b: Builder, x: Value, dim: int | None = None, keepdim: bool = False) -> Value:
    if dim is None or not x.shape:
        x, dim = Value.dense(b.copied(x, range(len(x.shape))).buffer, [x.size]), 0
    return b.along(at.LOCATE, name == "min", x, dim % len(x.shape))


def _extreme(name: str, b: Builder, x: Value, dim: Any = None, keepdim: bool = False) -> Any:
    if isinstance(dim, Value):
        return b.map(name, x, dim)
    return _fold(name, b, x) if dim is None else (_fold(name, b, x, dim), _locate(name, b, x, dim))


def _cat(b: Builder, parts: Sequence[Value], dim: int = 0) -> Value:
    parts = [part for part in parts if part.size]
    if len(parts) == 1:
        return parts[0]
    axis = dim % len(parts[0].shape)

    def compute() -> Value:
        shape, start = list(parts[0].shape), 0
        shape[axis] = sum(part.shape[axis] for part in parts)
        out = b.new(shape, None, parts[0].buffer.dtype)
        for part in parts:
            b.store(out.narrow(axis, start, part.shape[axis]), part)
            start += part.shape[axis]
        return out

    return b.once(("cat", axis), parts, compute)


def _addmm(b: Builder, bias: Value, x: Value, y: Value, beta: float = 1, alpha: float = 1) -> Value:
    if (beta, alpha) == (1, 1):
        return product(b, x, y, bias)
    return b.map("add", b.map("mul", product(b, x, y), alpha), b.map("mul", bias, beta) if beta else 0)


def _bmm(b: Builder, x: Value, y: Value) -> Value:
    pairs = ((each.narrow(0, index, 1).without(0) for each in (x, y)) for index in range(x.shape[0]))
    return _cat(b, [product(b, *pair).with_axis(0) for pair in pairs])


def _with_an_axis(*values: Value) -> list[Value]:
    return [value if value.shape else value.with_axis(0) for value in values]


def _gather(b: Builder, x: Value, dim: int, index: Value, sparse_grad: bool = False) -> Value:
    x, index = _with_an_axis(x, index)
    return indexing.gather(b, x, dim % len(x.shape), index)


def _index_select(b: Builder, x: Value, dim: int, index: Value) -> Value:
    table, factor = b.unscaled(x)
    if (table.buffer.dtype, factor, dim, len(index.shape)) == ("uint8", 1, 0, 1) and table.shape and table.is_row_major:
        return indexing.rows_of_bytes(b, table, index)
    return _gather(b, x, dim, indexing.spread(index, dim % max(1, len(x.shape)), x.shape))


def _scatter(b: Builder, x: Value, dim: int, index: Value, src: Operand, *, adds: bool = False) -> Value:
    source = src if isinstance(src, Value) else b.constant(src).expand(index.shape)
    x, index, source = _with_an_axis(x, index, source)
    return indexing.scatter(b, x, dim % len(x.shape), index, source, adds=adds)


def _index_add(b: Builder, x: Value, dim: int, index: Value, source: Value, alpha: float = 1) -> Value:
    return _scatter(
        b, x, dim, indexing.spread(index, dim % len(x.shape), source.shape), b.map("mul", source, alpha), adds=True
    )


def _sort(b: Builder, x: Value, dim: int = -1, descending: bool = False, stable: Any = None) -> tuple[Value, Value]:
    """Each element's rank is the number of those that precede it. That takes no branch, so it fills the vectors."""
    [x] = _with_an_axis(x)
    axis, axes = dim % len(x.shape), range(len(x.shape))
    if (length := x.shape[axis]) > _LONGEST_SORT:
        raise UnsupportedError(f"sorts more than {_LONGEST_SORT:,} numbers")
    places = indexing.spread(b.constant(np.arange(length)), axis, x.shape)
    others = x.permute([*(other for other in axes if other != axis), axis]).with_axis(axis)
    if descending:  # ties keep their order here too
        behind = b.over_pairs("precedes", others, x, b.constant(length))
        ties_before = b.map("sub", *(b.over_pairs("precedes", others, x, y) for y in (places, b.constant(0))))
        ranks = b.map("add", b.map("sub", length, behind), ties_before)
    else:
        ranks = b.over_pairs("precedes", others, x, places)
    return _scatter(b, x, axis, ranks, x), _scatter(b, x, axis, ranks, places)


def _truth(b: Builder, x: Operand) -> Value:
    return b.map("ne", x, 0)


_SAME = "add sub mul abs sqrt exp expm1 log log1p erf tanh floor trunc round relu lt le eq ne where"
_SAME += " tanh_backward threshold_backward"
OPERATORS: dict[str, Callable[..., Any]] = {name: _formula(name) for name in (*_SAME.split(), *at.SLOW_FUNCTIONS)}
OPERATORS |= {
    "add": lambda b, x, y, alpha=1: b.map("add", x, _scaled(b, y, alpha)),
    "sub": lambda b, x, y, alpha=1: b.map("sub", x, _scaled(b, y, alpha)),
    "rsub": lambda b, x, y, alpha=1: b.map("sub", y, _scaled(b, x, alpha)),
    "div": _div,
    "floor_divide": partial(_div, rounding_mode="floor"),
    "remainder": _remainder,
    "pow": _pow,
    "neg": lambda b, x: b.map("mul", x, -1),
    "reciprocal": lambda b, x: b.map("div", 1, x),
    "log2": lambda b, x: b.map("div", b.map("log", x), math.log(2)),
    "log10": lambda b, x: b.map("div", b.map("log", x), math.log(10)),
    "rsqrt": partial(_pow, exponent=-0.5),
    "ceil": lambda b, x: b.map("mul", b.map("floor", b.map("mul", x, -1)), -1),
    "sign": lambda b, x: b.map("sub", b.map("lt", 0, x), b.map("lt", x, 0)),
    "sigmoid": lambda b, x: b.map("div", 1, b.map("add", b.map("exp", b.map("mul", x, -1)), 1)),
    "elu": _elu,
    "elu_backward": _elu_backward,
    "maximum": _formula("max"),
    "minimum": _formula("min"),
    "clamp": _clamp,
    "clamp_min": _formula("max"),
    "clamp_max": _formula("min"),
    "gt": _formula("lt", is_swapped=True),
    "ge": _formula("le", is_swapped=True),
    "isnan": lambda b, x: b.map("ne", x, x),
    "masked_fill": lambda b, x, mask, value: b.map("where", mask, value, x),
    "logical_not": lambda b, x: b.map("eq", x, 0),
    "logical_and": lambda b, x, y: _truth(b, b.map("where", x, y, 0)),
    "logical_or": lambda b, x, y: _truth(b, b.map("where", x, 1, y)),
    "logical_xor": lambda b, x, y: b.map("ne", _truth(b, x), _truth(b, y)),
    "sum": partial(_fold, "sum"),
    "amax": partial(_fold, "max"),
    "amin": partial(_fold, "min"),
    "any": lambda b, x, dim=None, keepdim=False: _fold("max", b, _truth(b, x), dim),
    "all": lambda b, x, dim=None, keepdim=False: _fold("min", b, _truth(b, x), dim),
    "mean": _mean,
    "max": partial(_extreme, "max"),
    "min": partial(_extreme, "min"),
    "argmax": partial(_locate, "max"),
    "argmin": partial(_locate, "min"),
    "cumsum": lambda b, x, dim, dtype=None: b.along(at.ACCUMULATE, 0, x, dim % len(x.shape)) if x.shape else x,
    "sort": _sort,
    "cat": _cat,
    "mm": product,
    "addmm": _addmm,
    "bmm": _bmm,
    "convolution": convolutions.convolution,
    "convolution_backward": convolutions.gradients,
    "max_pool2d_with_indices": pooling.max_pool,
    "max_pool2d_with_indices_backward": pooling.max_pool_gradient,
    "gather": _gather,
    "index_select": _index_select,
    "index": indexing.take,
    "scatter": _scatter,
    "scatter_add": partial(_scatter, adds=True),
    "index_add": _index_add,
    "index_put": lambda b, x, indices, values, accumulate=False: indexing.put(b, x, indices, values, adds=accumulate),
    # The recorder makes any change of type.
    "clone": lambda b, x, **_: x,
    "_to_copy": lambda b, x, **_: x,
    "copy": lambda b, x, src, non_blocking=False: src.expand(x.shape),
    "fill": lambda b, x, value: b.values(value, x)[0],
    "zero": lambda b, x: b.values(0, x)[0],
}
OPERATORS["sgn"] = OPERATORS["sign"]
