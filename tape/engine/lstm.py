"""The part of an LSTM that must go step by step. All else is matrix products over the whole sequence.

There are ROWS steps of COLUMNS units, and every operand is dense, in row-major order. Gates come in torch's order:
input, forget, cell, output.

Forward, A has the gates' sums from the inputs, B the transposed recurrent weights, and C for each step an h, a c, and
whether the step starts from those. Out gets a *record* of each step. Backward, A has the records, B the recurrent
weights, and C the gradient by each h. Out gets the gradient by the gates' sums, and then by the h and the c before.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from rlathlon.common.jit import flat_kernel
from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine import lanes
from rlathlon.tape.engine.formulas import FORMULAS
from rlathlon.tape.engine.lanes import FLOAT, LANES, Lanes
from rlathlon.tape.engine.memory import floats

# The parts of a record after its four gates, each as long as there are units. RESTARTS has only its first number.
H_BEFORE, C_BEFORE, C_AFTER, TANH_C, H_AFTER, RESTARTS = range(4, 10)
RECORD_PARTS, SLOPE_PARTS = 10, 6
_HALF, _ONE, _ZERO = np.float32(0.5), np.float32(1), np.float32(0)
_BLOCK = 4  # vectors of a product that are summed side by side


def _each_block(builder: Any, count: Any, vectors: int) -> Any:
    return cgutils.for_range_slice(builder, count.type(0), count, count.type(vectors * LANES))


def _mask(builder: Any, count: Any, start: Any, vector: int = 0) -> Any:
    return lanes.first_lanes(builder, builder.sub(builder.sub(count, start), count.type(vector * LANES)))


@intrinsic  # type: ignore[untyped-decorator]
def _tanh(context: Any, address: Any, count: Any) -> Any:
    """In place."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        with _each_block(builder, arguments[1], 1) as (start, _):
            place, mask = (
                builder.add(arguments[0], builder.shl(start, start.type(2))),
                _mask(builder, arguments[1], start),
            )
            x = Lanes(builder, lanes.load(builder, ir.VectorType(FLOAT, LANES), place, mask))
            lanes.store(builder, FORMULAS["tanh"](x).value, place, mask)
        return context.get_dummy_value()

    return types.void(types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _times_matrix(context: Any, out: Any, x: Any, matrix: Any, depth: Any, count: Any) -> Any:
    """out = x @ matrix, where the matrix has `depth` rows of `count` numbers."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        (out, x, matrix, depth, count), vector = arguments, ir.VectorType(FLOAT, LANES)

        def place(address: Any, index: Any, part: int = 0) -> Any:
            return builder.add(address, builder.shl(builder.add(index, index.type(part * LANES)), index.type(2)))

        with _each_block(builder, count, _BLOCK) as (start, _):
            masks = [_mask(builder, count, start, part) for part in range(_BLOCK)]
            totals = [cgutils.alloca_once_value(builder, vector([0.0] * LANES)) for _ in masks]
            with cgutils.for_range(builder, depth) as loop:
                factor = builder.load(lanes.pointer(builder, FLOAT, place(x, loop.index)))
                factors = Lanes(builder, lanes.broadcast(builder, factor))
                first = builder.add(builder.mul(loop.index, count), start)
                for part, (mask, total) in enumerate(zip(masks, totals, strict=True)):
                    row = Lanes(builder, lanes.load(builder, vector, place(matrix, first, part), mask))
                    builder.store(row.through("fmuladd", factors, Lanes(builder, builder.load(total))).value, total)
            for part, (mask, total) in enumerate(zip(masks, totals, strict=True)):
                lanes.store(builder, builder.load(total), place(out, start, part), mask)
        return context.get_dummy_value()

    return types.void(*[types.int64] * 5), generate


@flat_kernel
def scan(instruction: Any) -> None:
    operands = instruction[at.OUT], instruction[at.A], instruction[at.B], instruction[at.C]
    if instruction[at.OPERATION]:
        _backward(*operands, instruction[at.ROWS], instruction[at.COLUMNS])
    else:
        _forward(*operands, instruction[at.ROWS], instruction[at.COLUMNS])


@flat_kernel
def _forward(records: int, inputs: int, weights: int, starts: int, steps: int, n: int) -> None:
    for step in range(steps):
        address = records + 4 * step * RECORD_PARTS * n
        now, sums, start = floats(address), floats(inputs + 16 * step * n), starts + 4 * step * (2 * n + 1)
        restarts, earlier = step == 0 or floats(start)[2 * n] != 0, address - 4 * RECORD_PARTS * n
        h = floats(start if restarts else earlier + 4 * H_AFTER * n)
        c = floats(start + 4 * n if restarts else earlier + 4 * C_AFTER * n)
        now[RESTARTS * n] = _ONE if restarts else _ZERO
        for i in range(n):
            now[H_BEFORE * n + i], now[C_BEFORE * n + i] = h[i], c[i]
        _times_matrix(address, address + 4 * H_BEFORE * n, weights, n, 4 * n)
        # sigmoid(x) = (1 + tanh(x / 2)) / 2, so that one pass serves all four gates.
        for i in range(4 * n):
            now[i] = (now[i] + sums[i]) * (_ONE if 2 * n <= i < 3 * n else _HALF)
        _tanh(address, 4 * n)
        for i in range(4 * n):
            now[i] = now[i] if 2 * n <= i < 3 * n else _HALF + _HALF * now[i]
        for i in range(n):
            now[C_AFTER * n + i] = now[TANH_C * n + i] = now[n + i] * now[C_BEFORE * n + i] + now[i] * now[2 * n + i]
        _tanh(address + 4 * TANH_C * n, n)
        for i in range(n):
            now[H_AFTER * n + i] = now[3 * n + i] * now[TANH_C * n + i]


@flat_kernel
def _backward(slopes: int, records: int, weights: int, by_outputs: int, steps: int, n: int) -> None:
    for step in range(steps - 1, -1, -1):
        address, now = slopes + 4 * step * SLOPE_PARTS * n, floats(records + 4 * step * RECORD_PARTS * n)
        own, by_output = floats(address), floats(by_outputs + 4 * step * n)
        goes_on = step < steps - 1 and now[(RECORD_PARTS + RESTARTS) * n] == 0
        for i in range(2 * n):
            own[4 * n + i] = own[(SLOPE_PARTS + 4) * n + i] if goes_on else _ZERO
        for i in range(n):  # a loop for each result, because LLVM vectorises none that writes to many places
            own[4 * n + i] += by_output[i]
        for i in range(n):
            squashed = now[TANH_C * n + i]
            own[5 * n + i] += own[4 * n + i] * now[3 * n + i] * (_ONE - squashed * squashed)
        for i in range(n):
            own[i] = own[5 * n + i] * now[2 * n + i] * now[i] * (_ONE - now[i])
        for i in range(n):
            own[n + i] = own[5 * n + i] * now[C_BEFORE * n + i] * now[n + i] * (_ONE - now[n + i])
        for i in range(n):
            own[2 * n + i] = own[5 * n + i] * now[i] * (_ONE - now[2 * n + i] * now[2 * n + i])
        for i in range(n):
            own[3 * n + i] = own[4 * n + i] * now[TANH_C * n + i] * now[3 * n + i] * (_ONE - now[3 * n + i])
        for i in range(n):
            own[5 * n + i] *= now[n + i]
        if now[RESTARTS * n] == 0:
            _times_matrix(address + 16 * n, address, weights, 4 * n, n)
