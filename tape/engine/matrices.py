"""Products and copies of small matrices, on one thread."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from rlathlon.common.jit import flat_kernel
from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine import lanes, tiles
from rlathlon.tape.engine.lanes import FLOAT, INT64, LANES
from rlathlon.tape.engine.memory import doubles, floats, int32s, int64s, octets

_FLOAT32, _FLOAT64, _INT64, _INT32, _UINT8 = range(len(at.TYPES))
_TYPES = len(at.TYPES)


@flat_kernel
def multiply(instruction: Any) -> None:
    column = 0
    while column < instruction[at.COLUMNS]:
        start, row = panel(instruction, column)
        tiles.multiply_panel(instruction, start, row, column)
        column += instruction[tiles.PANEL_WIDTH]


@flat_kernel
def panel(instruction: Any, column: int) -> tuple[int, int]:
    """Of B, from this column on: its address, and the bytes from one row to the next."""
    width, depth, room = instruction[tiles.PANEL_WIDTH], instruction[at.LENGTH], instruction[at.D]
    b_row, b_column = instruction[at.B + at.ROW], instruction[at.B + at.COLUMN]
    start = instruction[at.B] + column * b_column
    if not room:
        return start, b_row
    _copy(room, 4 * width, instruction[at.D + at.COLUMN], start, b_row, b_column, depth, width)
    return room, 4 * width


@intrinsic  # type: ignore[untyped-decorator]
def _copy_vector(context: Any, out: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        lanes.store(builder, lanes.load(builder, ir.VectorType(FLOAT, LANES), arguments[1]), arguments[0])
        return context.get_dummy_value()

    return types.void(types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _transpose_square(context: Any, out: Any, out_row: Any, source: Any, source_row: Any) -> Any:
    """Of LANES rows and columns."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        def place(start: Any, stride: Any, row: int) -> Any:
            return builder.add(start, builder.mul(stride, INT64(row)))

        vector, half = ir.VectorType(FLOAT, LANES), LANES // 2
        rows = [lanes.load(builder, vector, place(arguments[2], arguments[3], i)) for i in range(LANES)]
        orders = [lanes.indices([start + i // 2 + LANES * (i % 2) for i in range(LANES)]) for start in (0, half)]
        # Interleaving the upper half with the lower, log2(LANES) times, is a transposition.
        for _ in range(LANES.bit_length() - 1):
            rows = [builder.shuffle_vector(rows[i], rows[i + half], order) for i in range(half) for order in orders]
        for i, row in enumerate(rows):
            lanes.store(builder, row, place(arguments[0], arguments[1], i))
        return context.get_dummy_value()

    return types.void(*[types.int64] * 4), generate


@flat_kernel
def copy(instruction: Any) -> None:
    out = instruction[at.OUT], instruction[at.OUT + at.ROW], instruction[at.OUT + at.COLUMN]
    source = instruction[at.A], instruction[at.A + at.ROW], instruction[at.A + at.COLUMN]
    _copy(*out, *source, instruction[at.ROWS], instruction[at.COLUMNS])


@flat_kernel
def _copy(
    out: int, out_row: int, out_step: int, source: int, row_step: int, step: int, rows: int, columns: int
) -> None:
    """Where the vectors do not come out even, the last one overlaps the one before."""
    if out_step == 4 and step == 4 and columns >= LANES:
        for row in range(rows):
            for start in range(0, columns, LANES):
                offset = 4 * min(start, columns - LANES)
                _copy_vector(out + row * out_row + offset, source + row * row_step + offset)
    elif out_step == 4 and row_step == 4 and min(rows, columns) >= LANES:
        for top in range(0, rows, LANES):
            for left in range(0, columns, LANES):
                row, column = min(top, rows - LANES), min(left, columns - LANES)
                _transpose_square(out + row * out_row + 4 * column, out_row, source + 4 * row + column * step, step)
    else:
        if columns < rows:
            rows, columns, out_row, out_step, row_step, step = columns, rows, out_step, out_row, step, row_step
        for row in range(rows):
            for column in range(columns):
                floats(out + row * out_row + column * out_step)[0] = floats(source + row * row_step + column * step)[0]


@flat_kernel
def convert(instruction: Any) -> int:
    source_type, out_type = instruction[at.OPERATION] // _TYPES, instruction[at.OPERATION] % _TYPES
    columns, source_column = instruction[at.COLUMNS], instruction[at.A + at.COLUMN]
    out_column = instruction[at.OUT + at.COLUMN]
    for row in range(instruction[at.ROWS]):
        source = instruction[at.A] + row * instruction[at.A + at.ROW]
        out = instruction[at.OUT] + row * instruction[at.OUT + at.ROW]
        if source_type == _UINT8 and out_type == _FLOAT32 and source_column == 1 and out_column == 4:
            for column in range(columns):  # pictures take this way, which vectorises
                floats(out)[column] = np.float32(octets(source)[column])
            continue
        for _ in range(columns):
            if source_type == _FLOAT32:
                value = floats(source)[0] * 1.0
            elif source_type == _FLOAT64:
                value = doubles(source)[0]
            elif source_type == _UINT8:
                value = octets(source)[0] * 1.0
            else:
                value = (int64s(source)[0] if source_type == _INT64 else int32s(source)[0]) * 1.0
                if out_type == _FLOAT32 and abs(value) > at.LARGEST_WHOLE:
                    return at.TOO_LARGE
            if out_type == _FLOAT32:
                floats(out)[0] = value
            else:
                doubles(out)[0] = value
            source, out = source + source_column, out + out_column
    return 0
