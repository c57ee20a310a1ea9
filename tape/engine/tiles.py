"""Matrix products. A *tile* of the result is summed in registers, and its operands are read where they lie.

BLAS spends as long packing a 64x64 product as computing it, and its results change with its thread count.

A PRODUCT's LENGTH is its depth, and its TILE numbers one of `TILES`, which must divide the result evenly. The rows of
out are contiguous. So are those of C, which for the endings that add it may also be constant. B is read in *panels*
as wide as the tile. If D is given, each panel is copied there first. If not, the rows of B must be contiguous.
"""

import math
from typing import Any, NamedTuple

from numba.core import types
from numba.extending import intrinsic

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine import lanes
from rlathlon.tape.engine.formulas import FORMULAS
from rlathlon.tape.engine.lanes import INT64, LANES, REGISTERS, Lanes, where
from rlathlon.tape.engine.loops import Loops, Variable, cases

TILE, PANEL_WIDTH = at.STRIDE, at.OUT_STRIDE


class Tile(NamedTuple):
    rows: int
    vectors: int
    is_masked: bool = False  # for a result that is narrower than one vector


# The first is the largest that leaves registers for a row of B and an element of A. The others are for what it leaves.
TILES = (
    *([Tile(4, 4), Tile(4, 3), Tile(8, 2)] if REGISTERS == 32 else [Tile(6, 2)]),
    *(Tile(*shape) for shape in [(4, 2), (2, 4), (8, 1), (1, 4), (2, 2), (2, 1), (1, 2), (1, 1)]),
    *(Tile(rows, 1, is_masked=True) for rows in (8, 1)),
)


class _Panel(NamedTuple):
    start: Any
    row: Any  # the bytes from one to the next
    column: Any  # of the result, at which it begins
    mask: Any


def _sums(loops: Loops, tile: Tile, row: Any, panel: _Panel) -> list[list[Variable]]:
    """Each element is summed in the same order whichever tile it falls in."""
    sums = [[Variable(loops.filled(0.0)) for _ in range(tile.vectors)] for _ in range(tile.rows)]
    with loops.counting(at.LENGTH) as step:
        a, b = loops.address(at.A, row, step), loops.plus(panel.start, step, panel.row)
        b_row = [loops.load(loops.plus(b, j, 4 * LANES), panel.mask) for j in range(tile.vectors)]
        for i, totals in enumerate(sums):
            factor = loops.load_copies(loops.plus(a, i, loops.fields[at.A + at.ROW]))
            for total, part in zip(totals, b_row, strict=True):
                total.set(factor.through("fmuladd", part, total.get()))
    return sums


def _finish(loops: Loops, sums: list[list[Variable]], row: Any, panel: _Panel) -> None:
    """The ending is applied while the sums are in registers, which saves a pass over the result."""
    builder, ending = loops.builder, loops.fields[at.OPERATION]
    places = [(i, j, total) for i, totals in enumerate(sums) for j, total in enumerate(totals)]

    def place(operand: int, i: int, j: int) -> Any:
        corner = loops.address(operand, row, panel.column)
        return loops.plus(loops.plus(corner, i, loops.fields[operand + at.ROW]), j, 4 * LANES)

    is_relu = builder.icmp_signed("==", ending, INT64(at.ENDINGS.index("add_relu")))
    floor = Lanes(builder, builder.select(is_relu, loops.filled(0.0).value, loops.filled(-math.inf).value))

    def add(total: Lanes, c: Lanes) -> Lanes:
        return where((total := total + c) < floor, floor, total)

    # "add_relu" shares the code of "add", so its own number is free for a C that is constant within a row.
    formulas = add, add, lambda x, c: FORMULAS["threshold_backward"](x, c, 0.0), FORMULAS["tanh_backward"]
    number = builder.select(loops.is_constant(at.C), INT64(1), builder.select(is_relu, INT64(0), ending))
    for own, formula in cases(builder, number, enumerate(formulas)):
        copies = [loops.load_copies(place(at.C, i, 0)) for i in range(len(sums))] if own == 1 else None
        for i, j, total in places:
            c = copies[i] if copies else loops.load(place(at.C, i, j), panel.mask)
            lanes.store(builder, formula(total.get(), c).value, place(at.OUT, i, j), panel.mask)


@intrinsic  # type: ignore[untyped-decorator]
def multiply_panel(context: Any, instruction: Any, start: Any, row: Any, column: Any) -> Any:
    """All of the result's rows, for the panel of B at `start`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for tile in cases(builder, Loops(builder, arguments[0]).fields[TILE], TILES):
            loops = Loops(builder, arguments[0])
            mask = lanes.first_lanes(builder, loops.fields[at.COLUMNS]) if tile.is_masked else None
            panel = _Panel(arguments[1], arguments[2], arguments[3], mask)
            with loops.stepping(INT64(0), loops.fields[at.ROWS], tile.rows) as first:
                _finish(loops, _sums(loops, tile, first, panel), first, panel)
        return context.get_dummy_value()

    return types.void(instruction, *[types.int64] * 3), generate
