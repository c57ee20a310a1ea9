"""Reading and writing by index. Every index is checked as the program runs."""

import math
from collections.abc import Sequence

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.errors import UnsupportedError
from rlathlon.tape.lowering.builder import Access, Builder, Instruction
from rlathlon.tape.lowering.values import Value


def _first_along(value: Value, axis: int, shape: Sequence[int]) -> Value:
    """Its first slice along the axis, repeated to `shape`, which may be smaller than it on the other axes."""
    for other, length in enumerate(shape):
        value = value.narrow(other, 0, 1 if other == axis else length)
    return value.expand(shape)


def gather(builder: Builder, source: Value, axis: int, index: Value) -> Value:
    def compute() -> Value:
        copies_rows = not index.strides[-1] and source.strides[-1] == 1 and source.shape[-1] > 1
        out = builder.new(index.shape, range(len(index.shape)) if copies_rows else None)
        operands = out, _first_along(source, axis, index.shape), index
        builder.emit(at.GATHER, 0, out.shape, operands, source.shape[axis], 4 * source.strides[axis])
        return out

    return builder.once(("gather", axis), [source, index], compute)


def rows_of_bytes(builder: Builder, table: Value, index: Value) -> Value:
    """table[index] for a row-major table of uint8, of which only these rows are converted."""

    def compute() -> Value:
        out, width = (
            builder.new((index.size, *table.shape[1:]), range(len(table.shape)), "uint8"),
            math.prod(table.shape[1:]),
        )
        operands = (
            Access(out.buffer, 0, width, 1),
            Access(table.buffer, table.offset, 0, 1),
            Access(index.buffer, index.offset, index.strides[0], 0),
        )
        builder.instructions.append(Instruction(at.GATHER, 1, index.size, width, operands, (table.shape[0], width)))
        return builder.as_type(out, "float32")

    return builder.once("rows of bytes", [table, index], compute)


def scatter(builder: Builder, base: Value, axis: int, index: Value, source: Value, *, adds: bool) -> Value:
    out = builder.store(builder.new(base.shape), base)
    operands = _first_along(out, axis, index.shape), _first_along(source, -1, index.shape), index
    builder.emit(at.SCATTER, adds, index.shape, operands, out.shape[axis], 4 * out.strides[axis])
    return out


def spread(index: Value, axis: int, shape: Sequence[int]) -> Value:
    """A vector of indices, along one axis of `shape` and repeated on the others."""
    index = index if index.shape else index.with_axis(0)
    for other, length in enumerate(shape):
        index = index if other == axis else index.with_axis(other, length)
    return index


def take(builder: Builder, source: Value, indices: Sequence[Value | None]) -> Value:
    """source[indices], by NumPy's rules."""
    first, offsets, extent = _indexed(builder, source, indices)
    out = builder.new(first.shape)
    builder.emit(at.GATHER, 0, out.shape, (out, first, offsets), extent, 4)
    return out


def put(builder: Builder, base: Value, indices: Sequence[Value | None], source: Value, *, adds: bool) -> Value:
    out = builder.store(builder.new(base.shape), base)
    first, offsets, extent = _indexed(builder, out, indices)
    builder.emit(at.SCATTER, adds, first.shape, (first, source, offsets), extent, 4)
    return out


def _indexed(builder: Builder, value: Value, indices: Sequence[Value | None]) -> tuple[Value, Value, int]:
    """In the result's shape: what index 0 would take, and how many elements further the real one lies. Then a bound."""
    by_axis = {axis: index for axis, index in enumerate(indices) if index is not None}
    offsets, extent = builder.constant(0), 1
    for axis, index in by_axis.items():
        length, stride = value.shape[axis], value.strides[axis]
        builder.require(index, -length, length, at.BAD_INDEX)
        from_start = builder.map("where", builder.map("lt", index, 0), builder.map("add", index, length), index)
        offsets, extent = (
            builder.map("add", offsets, builder.map("mul", from_start, stride)),
            extent + (length - 1) * stride,
        )
    if extent > at.LARGEST_WHOLE:
        raise UnsupportedError("indexes a very large tensor")
    first = value.without(*by_axis)
    place = min(by_axis) if max(by_axis) - min(by_axis) < len(by_axis) else 0
    trailing = len(first.shape) - place
    for length in reversed(offsets.shape):
        first = first.with_axis(place, length)
    for _ in range(trailing):
        offsets = offsets.with_axis(len(offsets.shape))
    return first, offsets, extent
