"""Writes instructions. What has been computed once is not computed again."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine.formulas import FOR_DOUBLES, FORMULAS, OF_PAIRS
from rlathlon.tape.engine.lanes import LANES
from rlathlon.tape.errors import UnsupportedError
from rlathlon.tape.lowering.values import Buffer, Shape, Value, longest_last

Operand = Value | float
_NUMBERS = {name: number for number, name in enumerate(FORMULAS)}
_NEUTRAL = {"add": 0, "sub": 0, "mul": 1, "div": 1}  # as the second operand


class Access(NamedTuple):
    """An operand of an instruction, in elements."""

    buffer: Buffer
    offset: int
    row: int
    column: int

    def moved(self, rows: int, columns: int) -> "Access":
        return self._replace(offset=self.offset + rows * self.row + columns * self.column)


class Instruction(NamedTuple):
    kind: int
    operation: int
    rows: int
    columns: int
    operands: tuple[Access, ...]  # out comes first
    along: tuple[Any, ...] = ()  # the length of an axis, and its strides in bytes. A CONVOLUTION has its `Plan` here


class Builder:
    def __init__(self) -> None:
        self.instructions: list[Instruction] = []
        self._known: dict[object, Value] = {}
        self._origins: dict[Value, tuple[object, ...]] = {}
        self._scaled_bytes: dict[Buffer, tuple[Value, float]] = {}  # see `unscaled`
        self.in_bfloat16 = False  # for the large products and the convolutions that come now

    def constant(self, numbers: float | np.ndarray, dtype: str = "float32") -> Value:
        with np.errstate(over="ignore"):
            array = np.array(numbers, dtype, order="C")
        if array.size > 1 and array.tobytes() == array.flat[0].tobytes() * array.size:
            return self.constant(array.flat[0], dtype).expand(array.shape)
        buffer = self._known.setdefault(
            (dtype, array.tobytes()), Value(Buffer(array.size, dtype, array), 0, (), ())
        ).buffer
        return Value.dense(buffer, array.shape)

    def new(self, shape: Sequence[int], order: Sequence[int] | None = None, dtype: str = "float32") -> Value:
        return Value.dense(Buffer(math.prod(shape), dtype), shape, longest_last(shape) if order is None else order)

    def once(self, name: object, operands: Sequence[Value], compute: Callable[[], Value]) -> Value:
        if (key := self._key(name, operands)) not in self._known:
            self._known[key] = compute()
        return self._known[key]

    def _key(self, name: object, operands: Sequence[Value]) -> object:
        return name, *operands, *(operand.buffer.writes for operand in operands)

    def emit(self, kind: int, operation: int, shape: Shape, operands: Sequence[Value], *along: int) -> None:
        """For each place in `shape`, to which all operands are expanded. Axes are merged, or else unrolled, to two."""
        if kind not in (at.COPY, at.MAP_DOUBLES) and any(each.buffer.dtype != "float32" for each in operands):
            raise UnsupportedError("computes in float64")
        if 0 in shape:
            return
        operands = [operand.expand(shape) for operand in operands]
        loops: list[tuple[int, Shape]] = []
        for axis in (axis for axis in operands[0].order if shape[axis] > 1):
            length, strides = shape[axis], tuple(operand.strides[axis] for operand in operands)
            if loops and loops[-1][1] == tuple(length * stride for stride in strides):
                length *= loops.pop()[0]
            loops.append((length, strides))
        single = (1, (0,) * len(operands))
        columns, column_strides = loops.pop() if loops else single
        # A copy transposes whole squares at once, if its source is contiguous from row to row.
        transposing = [loop for loop in loops if kind == at.COPY and loop[1][1] == 1 and min(loop[0], columns) >= LANES]
        rows, row_strides = loops.pop(loops.index(max(transposing or loops))) if loops else single
        for place in itertools.product(*(range(length) for length, _ in loops)):
            shifts = [sum(i * loop[1][n] for i, loop in zip(place, loops, strict=True)) for n in range(len(operands))]
            parts = zip(operands, shifts, row_strides, column_strides, strict=True)
            accesses = tuple(Access(each.buffer, each.offset + shift, *strides) for each, shift, *strides in parts)
            self.instructions.append(Instruction(kind, operation, rows, columns, accesses, along))

    def store(self, out: Value, value: Value) -> Value:
        """Copy into `out`, which is returned."""
        if value.buffer is out.buffer:
            value = self.store(self.new(value.shape, value.order, value.buffer.dtype), value)
        value, source, kind = value.expand(out.shape), value.buffer.dtype, out.buffer.dtype
        if source not in at.TYPES or kind not in at.TYPES[:2]:
            raise UnsupportedError(f"reads {source}" if source not in at.TYPES else f"writes to {kind} in place")
        inner = out.order[-1:]
        if source == kind and all(out.strides[axis] <= 1 and value.strides[axis] <= 1 for axis in inner):
            self.emit(at.MAP if kind == "float32" else at.MAP_DOUBLES, _NUMBERS["copy"], out.shape, (out, value))
        else:
            self.emit(at.COPY, len(at.TYPES) * at.TYPES.index(source) + at.TYPES.index(kind), out.shape, (out, value))
        out.buffer.writes += out.buffer.owner is not None
        return out

    def copied(self, value: Value, order: Sequence[int] | None = None, dtype: str | None = None) -> Value:
        """Dense, and inside the program."""
        out = self.new(value.shape, value.order if order is None else order, dtype or value.buffer.dtype)
        return self.once(("copy", out.strides, out.buffer.dtype), [value], lambda: self.store(out, value))

    def as_type(self, value: Value, dtype: str) -> Value:
        if value.buffer.dtype == dtype:
            return value
        converted = self.copied(value.compact(), None, dtype)
        if value.buffer.dtype == "uint8" and converted.strides == value.strides:
            self._scaled_bytes[converted.buffer] = value, 1.0
        return converted.expand(value.shape)

    def unscaled(self, value: Value) -> tuple[Value, float]:
        """The uint8 of which it is a multiple, with the factor. Or else itself and 1.

        Whoever reads the bytes in its place spares the program a picture of four times their size.
        """
        if value.buffer not in self._scaled_bytes:
            return value, 1.0
        first, factor = self._scaled_bytes[value.buffer]
        return value._replace(buffer=first.buffer, offset=first.offset + value.offset), factor

    def lasting(self, value: Value) -> Value:
        """With the numbers that it has now, whatever is written later."""
        return value if value.buffer.owner is None else self.copied(value.compact()).expand(value.shape)

    def values(self, *operands: Operand) -> list[Value]:
        """Of one type and one shape."""
        dtype = next((each.buffer.dtype for each in operands if isinstance(each, Value)), "float32")
        values = [each if isinstance(each, Value) else self.constant(each, dtype) for each in operands]
        shape = np.broadcast_shapes(*(value.shape for value in values))
        return [value.expand(shape) for value in values]

    def map(self, name: str, *operands: Operand) -> Value:
        """One of the engine's formulas, or of its slow functions."""
        values = self.values(*operands)
        if name in ("add", "mul") and values[0].equals(_NEUTRAL[name]):
            return values[1]
        if name in _NEUTRAL and values[1].equals(_NEUTRAL[name]):
            return values[0]
        whole = values[0].shape
        shape = tuple(n if any(value.strides[axis] for value in values) else 1 for axis, n in enumerate(whole))
        values = [value._replace(shape=shape) for value in values]
        result = self._without_cancellation(name, values) or self.once(name, values, lambda: self._map(name, values))
        return result.expand(whole)

    def _map(self, name: str, values: list[Value]) -> Value:
        shape, dtype = values[0].shape, values[0].buffer.dtype
        models = [value for value in values if not value.is_repeated and 1 in value.strides]
        if name in ("threshold_backward", "tanh_backward") and len(shape) > 2 and values[1] in models:
            models = [values[1]]  # a convolution wants its gradient to lie as its output does
        order = max(models, key=lambda value: shape[value.order[-1]]).order if models else longest_last(shape)
        self._origins[out := self.new(shape, order, dtype)] = (name, *values)
        if name == "div" and out.strides == values[0].strides and (divisor := values[1].number):
            pixels, factor = self.unscaled(values[0])
            if pixels.buffer.dtype == "uint8":
                self._scaled_bytes[out.buffer] = pixels, factor / divisor
        if name in at.SLOW_FUNCTIONS:
            self.emit(at.MAP_SLOWLY, at.SLOW_FUNCTIONS.index(name), shape, (out, values[0], values[-1]))
        else:
            self.map_into(out, name, *values)
        return out

    def map_into(self, out: Value, name: str, *values: Value) -> None:
        """`out` is dense."""
        inner = out.strides.index(1) if 1 in out.strides else None
        fitted = [
            value if inner is None or value.strides[inner] <= 1 else self.copied(value.compact(), out.order)
            for value in (value.expand(out.shape) for value in values)
        ]
        kind = at.MAP_DOUBLES if out.buffer.dtype == "float64" and name in FOR_DOUBLES else at.MAP
        self.emit(kind, _NUMBERS[name], out.shape, (out, *fitted))
        out.buffer.writes += out.buffer.owner is not None

    def _without_cancellation(self, name: str, values: list[Value]) -> Value | None:
        """1 - tanh(x)^2 has few digits left where tanh nears 1, and a squashed density takes its logarithm."""
        if name == "sub" and values[0].equals(1):
            match self._origins.get(values[1]):
                case ("mul", y, other) if y == other and (x := self._before_tanh(y)):
                    return self.map("sech_squared", x)
        if name == "tanh_backward" and (x := self._before_tanh(values[1])):
            slope = self._known.get(self._key("sech_squared", [x]))
            return slope and self.map("mul", values[0], slope)
        return None

    def _before_tanh(self, y: object) -> Value | None:
        match self._origins.get(y) if isinstance(y, Value) else None:
            case ("tanh", Value() as x) if x.buffer.owner is None:
                return x
        return None

    def fold(self, name: str, value: Value, axes: Sequence[int]) -> Value:
        """The sum, max or min. The axes stay, with the length 1."""
        if not value.size:
            raise UnsupportedError("reduces an empty tensor")
        left = [axis for axis in value.order if axis in axes and value.shape[axis] > 1]
        if not left:
            return value
        if value.is_repeated or 1 not in value.strides:
            value = self.copied(value, longest_last(value.shape))
        merged = [left.pop(0)]
        while left and value.strides[merged[-1]] == value.strides[left[0]] * value.shape[left[0]]:
            merged.append(left.pop(0))

        def compute() -> Value:
            shape = tuple(1 if axis in merged else length for axis, length in enumerate(value.shape))
            out, stride = self.new(shape, value.order), value.strides[merged[-1]]
            strides = tuple(0 if length == 1 else step for length, step in zip(shape, value.strides, strict=True))
            first = value._replace(shape=shape, strides=strides)
            kind, length = at.FOLD_WITHIN if stride == 1 else at.FOLD_ACROSS, value.size // out.size
            self.emit(kind, at.FOLDS.index(name), shape, (out, first), length, 4 * stride)
            return out

        return self.fold(name, self.once((name, *merged), [value], compute), left)

    def over_pairs(self, name: str, others: Value, x: Value, extra: Value) -> Value:
        """For each place in `x`, the sum of a formula over the last axis of `others`, which has one axis more."""
        length, others = others.shape[-1], others.expand((*x.shape, others.shape[-1]))
        inner = max(range(len(x.shape)), key=lambda axis: (others.strides[axis] > 0, x.shape[axis]))
        order = [*(axis for axis in range(len(x.shape)) if axis != inner), inner]

        def contiguous(value: Value, order: list[int]) -> Value:
            if value.strides[inner] == 1:
                return value
            shape = [n if axis == inner or value.strides[axis] else 1 for axis, n in enumerate(value.shape)]
            return self.copied(value._replace(shape=tuple(shape)), order).expand(value.shape)

        others, out = contiguous(others, [len(x.shape), *order]), self.new(x.shape, order)
        operands = out, others.without(len(x.shape)), contiguous(x, order), contiguous(extra.expand(x.shape), order)
        self.emit(at.FOLD_PAIRS, list(OF_PAIRS).index(name), x.shape, operands, length, 4 * others.strides[-1])
        return out

    def along(self, kind: int, operation: int, value: Value, axis: int) -> Value:
        """LOCATE, which leaves the axis with the length 1, or ACCUMULATE."""

        def compute() -> Value:
            first = value.narrow(axis, 0, 1)
            out = self.new(first.shape if kind == at.LOCATE else value.shape, value.order)
            strides = 4 * value.strides[axis], 4 * out.strides[axis]
            self.emit(kind, operation, first.shape, (out.narrow(axis, 0, 1), first), value.shape[axis], *strides)
            return out

        return self.once((kind, operation, axis), [value], compute)

    def require(self, value: Value, low: float, high: float, error: int) -> None:
        """The program fails unless low <= value < high."""
        value = value.compact()
        self.emit(at.CHECK, error, value.shape, (value, value, self.constant(low), self.constant(high)))
