"""Matrix products whose operands lie where a table says, so that a convolution's windows need not be copied out.

    out[row.out + column] = ending(sum over the steps of A[row.a + step.a] * B[step.b + column], C)

D is the table, of offsets in bytes. It begins with `a` and `out` for each row. At D's own stride between rows, it has
`a` and `b` for each of the LENGTH steps. COLUMNS is the width of the tile, whose height must divide ROWS. C is the
same for all rows if its stride between them is 0, and otherwise lies as out does.
"""

from typing import Any

from rlathlon.tape.engine import bfloat16, lanes
from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine.lanes import INT64, REGISTERS
from rlathlon.tape.engine.loops import Loops, choosing
from rlathlon.tape.engine.tiles import TILE, Step, Sums, Tile, add_product

# Each row keeps its address in a register, of which there are 16.
TILES = (*([Tile(6, 4), Tile(8, 2)] if REGISTERS == 32 else [Tile(6, 2)]), Tile(8, 1), Tile(8, 1, is_masked=True))
_ENTRY = 16  # bytes


def _offset(loops: Loops, entry: Any, skipped: int) -> Any:
    return loops.builder.load(lanes.pointer(loops.builder, INT64, entry, 8 * skipped))


def _multiply(loops: Loops, tile_and_step: tuple[Tile, Step]) -> None:
    (tile, step), builder, fields = tile_and_step, loops.builder, loops.fields
    steps = builder.add(fields[at.D], fields[at.D + at.ROW])
    with loops.stepping(INT64(0), fields[at.ROWS], tile.rows) as first:
        sums, rows = Sums(loops, tile, step), loops.plus(fields[at.D], first, _ENTRY)
        starts = [builder.add(fields[at.A], _offset(loops, rows, 2 * i)) for i in range(tile.rows)]
        with loops.stepping(steps, loops.plus(steps, fields[at.LENGTH], _ENTRY), _ENTRY) as entry:
            a, b = _offset(loops, entry, 0), _offset(loops, entry, 1)
            sums.add((builder.add(start, a) for start in starts), builder.add(fields[at.B], b))

        def place(operand: int, i: int) -> Any:
            is_shared = builder.icmp_signed("==", fields[operand + at.ROW], INT64(0))
            return builder.add(fields[operand], builder.select(is_shared, INT64(0), _offset(loops, rows, 2 * i + 1)))

        sums.finish(place)


multiply, multiply_pairs = (
    choosing(_multiply, [(tile, step) for tile in TILES], by=TILE) for step in (add_product, bfloat16.add_products)
)
