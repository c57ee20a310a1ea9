"""Products and copies of small matrices, on one thread."""

from typing import Any

from rlathlon.common.jit import flat_kernel
from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine import tiles
from rlathlon.tape.engine.lanes import LANES
from rlathlon.tape.engine.memory import doubles, floats, int32s, int64s, octets
from rlathlon.tape.engine.tiles import NARROW_ROWS, TRANSPOSE_BLOCK, WIDE_ROWS, WIDE_VECTORS

_FLOAT32, _FLOAT64, _INT64, _INT32, _UINT8 = range(len(at.TYPES))
_TYPES = len(at.TYPES)


@flat_kernel
def multiply(instruction: Any) -> None:
    """Each element is summed in the same order whichever tile it falls in."""
    rows, columns, depth = instruction[at.ROWS], instruction[at.COLUMNS], instruction[at.LENGTH]
    a, a_row, a_step = instruction[at.A], instruction[at.A + at.ROW], instruction[at.A + at.COLUMN]
    b_row, out_row = instruction[at.B + at.ROW], instruction[at.OUT + at.ROW]
    bias_at, bias_row = instruction[at.C], instruction[at.C + at.ROW]
    column = 0
    while column < columns:
        left = columns - column
        b_at, out_at = instruction[at.B] + 4 * column, instruction[at.OUT] + 4 * column
        wide = left >= LANES * WIDE_VECTORS
        # A tile of one vector spends more time loading than multiplying, so the last columns go together too.
        vectors = WIDE_VECTORS if wide else 1 if rows % WIDE_ROWS else min(3, (left + LANES - 1) // LANES)
        row = 0
        while row < rows:
            a_at, start_at = a + row * a_row, bias_at + row * bias_row
            tile = (a_at, a_row, a_step, b_at, b_row, start_at, bias_row, out_at + row * out_row, out_row, depth, left)
            if wide and rows - row >= WIDE_ROWS:
                tiles.wide_tile(tile)
                row += WIDE_ROWS
            elif wide:
                tiles.wide_row(tile)
                row += 1
            elif vectors == 3:
                tiles.triple_tile(tile)
                row += WIDE_ROWS
            elif vectors == 2:
                tiles.double_tile(tile)
                row += WIDE_ROWS
            elif rows - row < NARROW_ROWS:
                tiles.edge_row(tile)
                row += 1
            elif left >= LANES:
                tiles.narrow_tile(tile)
                row += NARROW_ROWS
            else:
                tiles.edge_tile(tile)
                row += NARROW_ROWS
        column += LANES * vectors


@flat_kernel
def copy(instruction: Any) -> None:
    rows, columns = instruction[at.ROWS], instruction[at.COLUMNS]
    source, source_row, source_column = instruction[at.A], instruction[at.A + at.ROW], instruction[at.A + at.COLUMN]
    out, out_row, out_column = instruction[at.OUT], instruction[at.OUT + at.ROW], instruction[at.OUT + at.COLUMN]
    block_rows = block_columns = 0
    if source_row == 4 and out_column == 4:
        block_rows, block_columns = rows - rows % TRANSPOSE_BLOCK, columns - columns % TRANSPOSE_BLOCK
    for column in range(0, block_columns, TRANSPOSE_BLOCK):
        for row in range(0, block_rows, TRANSPOSE_BLOCK):
            block = source + column * source_column + 4 * row
            tiles.transpose_tile(block, source_column, out + row * out_row + 4 * column, out_row)
    for row in range(rows):
        for column in range(block_columns if row < block_rows else 0, columns):
            value = floats(source + row * source_row + column * source_column)[0]
            floats(out + row * out_row + column * out_column)[0] = value


@flat_kernel
def convert(instruction: Any) -> int:
    source_type, out_type = instruction[at.OPERATION] // _TYPES, instruction[at.OPERATION] % _TYPES
    columns, source_column = instruction[at.COLUMNS], instruction[at.A + at.COLUMN]
    out_column = instruction[at.OUT + at.COLUMN]
    for row in range(instruction[at.ROWS]):
        source = instruction[at.A] + row * instruction[at.A + at.ROW]
        out = instruction[at.OUT] + row * instruction[at.OUT + at.ROW]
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
