"""Matrix products. A *tile* of the result is summed in registers, and its operands are read where they lie.

BLAS spends as long packing a 64x64 product as computing it, and its results change with its thread count.

A PRODUCT's LENGTH is its depth, and its TILE numbers one of `TILES`, which must divide the result evenly. The rows of
out are contiguous. So are those of C, which for the endings that add it may also be constant. B is read in *panels*
as wide as the tile. If D is given, each panel is copied there first. If not, the rows of B must be contiguous.
"""

import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from numba.core import types
from numba.extending import intrinsic

from rlathlon.tape.engine import bfloat16, lanes
from rlathlon.tape.engine import instructions as at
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


Step = Callable[[Lanes, Lanes, Lanes], Lanes]  # a sum with one more product
Place = Callable[[int, int], Any]  # the address of out or of C, in one of the tile's rows


def add_product(total: Lanes, x: Lanes, y: Lanes) -> Lanes:
    return x.through("fmuladd", y, total)


class Sums:
    """Of one tile. Each element is summed in the same order whichever tile it falls in."""

    def __init__(self, loops: Loops, tile: Tile, step: Step) -> None:
        self._loops, self._tile, self._step = loops, tile, step
        self._mask = lanes.first_lanes(loops.builder, loops.fields[at.COLUMNS]) if tile.is_masked else None
        self._rows = [[Variable(loops.filled(0.0)) for _ in range(tile.vectors)] for _ in range(tile.rows)]

    def add(self, a_column: Iterable[Any], b: Any) -> None:
        """One step in depth, from the addresses of each row's element of A, and of the row of B."""
        loops = self._loops
        b_row = [loops.load(loops.plus(b, j, 4 * LANES), self._mask) for j in range(self._tile.vectors)]
        for a, totals in zip(a_column, self._rows, strict=True):
            factor = loops.load_copies(a)
            for total, part in zip(totals, b_row, strict=True):
                total.set(self._step(total.get(), factor, part))

    def finish(self, place: Place) -> None:
        """The ending is applied while the sums are in registers, which saves a pass over the result."""
        loops, mask = self._loops, self._mask
        builder, ending = loops.builder, loops.fields[at.OPERATION]
        is_relu = builder.icmp_signed("==", ending, INT64(at.ENDINGS.index("add_relu")))
        floor = Lanes(builder, builder.select(is_relu, loops.filled(0.0).value, loops.filled(-math.inf).value))

        def add(total: Lanes, c: Lanes) -> Lanes:
            return where((total := total + c) < floor, floor, total)

        # "add_relu" shares the code of "add", so its own number is free for a C that is constant within a row.
        formulas = add, add, lambda x, c: FORMULAS["threshold_backward"](x, c, 0.0), FORMULAS["tanh_backward"]
        number = builder.select(loops.is_constant(at.C), INT64(1), builder.select(is_relu, INT64(0), ending))
        for own, formula in cases(builder, number, enumerate(formulas)):
            for i, totals in enumerate(self._rows):
                start = place(at.C, i)
                for j, total in enumerate(totals):
                    c = loops.load_copies(start) if own == 1 else loops.load(loops.plus(start, j, 4 * LANES), mask)
                    total.set(formula(total.get(), c))
        # Only now, because C may be out, and two of the rows may be the same.
        for i, totals in enumerate(self._rows):
            start = place(at.OUT, i)
            for j, total in enumerate(totals):
                lanes.store(builder, total.get().value, loops.plus(start, j, 4 * LANES), mask)


def _tile(loops: Loops, sums: Sums, rows: range, first: Any, panel: _Panel) -> None:
    with loops.counting(at.LENGTH) as step:
        a, b = loops.address(at.A, first, step), loops.plus(panel.start, step, panel.row)
        sums.add((loops.plus(a, i, loops.fields[at.A + at.ROW]) for i in rows), b)
    sums.finish(
        lambda operand, i: loops.plus(loops.address(operand, first, panel.column), i, loops.fields[operand + at.ROW])
    )


def _panel_multiplier(step: Step) -> Any:
    """A function of an instruction and a `_Panel`'s fields, which computes all of the result's rows for that panel."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        for tile in cases(builder, Loops(builder, arguments[0]).fields[TILE], TILES):
            loops = Loops(builder, arguments[0])
            with loops.stepping(INT64(0), loops.fields[at.ROWS], tile.rows) as first:
                _tile(loops, Sums(loops, tile, step), range(tile.rows), first, _Panel(*arguments[1:]))
        return context.get_dummy_value()

    return intrinsic(
        lambda context, instruction, start, row, column: (types.void(instruction, *[types.int64] * 3), generate)
    )


multiply_panel, multiply_panel_of_pairs = map(_panel_multiplier, (add_product, bfloat16.add_products))
