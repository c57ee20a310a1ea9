"""Convolutions and their gradients, along any number of axes.

Pictures have torch's axes: samples, channels, and then those of the places. The results lie with their channels side
by side, and the weights are copied so that their output channels do. An input may lie in any way.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.errors import UnsupportedError
from rlathlon.tape.lowering.builder import Access, Builder, Instruction
from rlathlon.tape.lowering.precision import in_bfloat16
from rlathlon.tape.lowering.values import Value
from rlathlon.tape.lowering.windows import Alike, Axis, Plan, partial_sums

# Along one axis, for each place of a result: its taps, with the places that they read.
Links = list[list[tuple[int, int]]]


class _Geometry:
    """Of a convolution from `inputs` places to `outputs` places, along each axis."""

    def __init__(
        self, inputs: Sequence[int], outputs: Sequence[int], taps: Sequence[int], *spacing: Sequence[int]
    ) -> None:
        """`spacing` is torch's stride, padding and dilation."""
        self.forward: list[Axis] = []
        self.backward: list[Axis] = []
        for axis, (before, after, width) in enumerate(zip(inputs, outputs, taps, strict=True)):
            stride, padding, dilation = (each[axis % len(each)] for each in spacing)
            forward: Links = [[] for _ in range(after)]
            backward: Links = [[] for _ in range(before)]
            for tap in range(width):
                for place in range(after):
                    if 0 <= (source := place * stride - padding + tap * dilation) < before:
                        forward[place].append((tap, source))
                        backward[source].append((tap, place))
            self.forward.append(_grouped(forward))
            self.backward.append(_grouped(backward))


def _grouped(links: Links) -> Axis:
    """Places at an edge have fewer taps. Treating them apart spares the padding, and all products with its zeros."""
    groups = defaultdict(list)
    for place, own in enumerate(links):
        first = own[0][1] if own else 0
        groups[tuple((source - first, tap) for tap, source in own)].append((first, place))
    return tuple(Alike(tuple(places), taps) for taps, places in groups.items())


def convolution(
    builder: Builder,
    x: Value,
    weights: Value,
    bias: Value | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
) -> Value:
    _require_plain(x, weights, groups)
    taps, places = weights.shape[2:], []
    for axis, length in enumerate(x.shape[2:]):
        step, pad, gap, extra = (each[axis % len(each)] for each in (stride, padding, dilation, output_padding))
        reach = gap * (taps[axis] - 1) + 1
        places.append(
            (length - 1) * step - 2 * pad + reach + extra if transposed else (length + 2 * pad - reach) // step + 1
        )
    if transposed:
        axes = _Geometry(places, x.shape[2:], taps, stride, padding, dilation).backward
        return _slide(builder, x, _swapped(weights), bias, axes)
    return _slide(builder, x, weights, bias, _Geometry(x.shape[2:], places, taps, stride, padding, dilation).forward)


def gradients(
    builder: Builder,
    slope: Value,
    x: Value,
    weights: Value,
    bias_shape: Any,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    wanted: Sequence[bool],
) -> tuple[Value | None, ...]:
    """By the input, the weights and the bias."""
    _require_plain(x, weights, groups)
    slope = _channels_last(builder, slope)
    before, after = (slope, _channels_last(builder, x)) if transposed else (x, slope)
    geometry = _Geometry(before.shape[2:], after.shape[2:], weights.shape[2:], stride, padding, dilation)
    back = (weights, None, geometry.forward) if transposed else (_swapped(weights), None, geometry.backward)
    return (
        _slide(builder, slope, *back) if wanted[0] else None,
        _by_weights(builder, before, after, weights, geometry.forward) if wanted[1] else None,
        builder.fold("sum", builder.fold("sum", slope, range(2, len(slope.shape))), [0]) if wanted[2] else None,
    )


def _require_plain(x: Value, weights: Value, groups: int) -> None:
    if groups != 1:
        raise UnsupportedError("has a convolution in groups")
    if x.buffer.dtype != "float32" or not (x.size and weights.size):
        raise UnsupportedError("has a convolution that is empty or not float32")


def _swapped(weights: Value) -> Value:
    return weights.permute((1, 0, *range(2, len(weights.shape))))


def _channels_last(builder: Builder, pictures: Value) -> Value:
    is_ready = pictures.shape[1] == 1 or pictures.strides[1] == 1
    return pictures if is_ready else builder.copied(pictures, (0, *range(2, len(pictures.shape)), 1))


def _slide(builder: Builder, x: Value, weights: Value, bias: Value | None, axes: Sequence[Axis]) -> Value:
    added = (bias or builder.constant(0)).expand(weights.shape[:1])

    def compute() -> Value:
        source, factor = builder.unscaled(x)
        scaled, rank = builder.map("mul", weights, factor), len(x.shape)
        rounded = in_bfloat16(builder, scaled, 1) if builder.in_bfloat16 else scaled
        packed = builder.copied(rounded, (*range(1, rank), 0))
        places = (sum(len(alike.places) for alike in axis) for axis in axes)
        out = builder.new((x.shape[0], weights.shape[0], *places), (0, *range(2, rank), 1))
        row = added if added.strides[0] <= 1 else builder.copied(added)
        c = Access(row.buffer, row.offset, 0, row.strides[0])
        _emit(builder, out, source, packed, c, axes, sums_over_places=False)
        return out

    return builder.once(("convolution", *axes), [x, weights, added], compute)


def _by_weights(builder: Builder, x: Value, slope: Value, weights: Value, axes: Sequence[Axis]) -> Value:
    source, factor = builder.unscaled(x)
    sums = builder.new((partial_sums(x.shape, slope.shape), *weights.shape), (0, *range(2, len(x.shape) + 1), 1))
    _emit(builder, sums, source, slope, Access(sums.buffer, 0, 1, 1), axes, sums_over_places=True)
    return builder.map("mul", builder.fold("sum", sums, [0]).without(0), factor)


def _emit(
    builder: Builder, out: Value, a: Value, b: Value, c: Access, axes: Sequence[Axis], *, sums_over_places: bool
) -> None:
    columns = out.shape[1]
    operands = Access(out.buffer, 0, columns, 1), Access(a.buffer, a.offset, 0, 0), Access(b.buffer, b.offset, 0, 0), c
    layouts = tuple((each.shape, each.strides) for each in (out, a, b))
    plan = Plan(layouts, tuple(axes), sums_over_places, builder.in_bfloat16)
    builder.instructions.append(
        Instruction(at.CONVOLUTION, at.ENDINGS.index("add"), out.size // columns, columns, operands, plan)
    )
