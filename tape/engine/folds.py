"""The instructions that reduce an axis.

The columns of out are contiguous. Within a row of a "dot", B is constant, and C is constant or contiguous.
"""

import math
from collections.abc import Callable
from typing import Any

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine import lanes
from rlathlon.tape.engine.formulas import FORMULAS, OF_PAIRS
from rlathlon.tape.engine.lanes import INT64, LANES, Lanes
from rlathlon.tape.engine.loops import Loops, Variable, choosing

# How each fold combines two values, and what it starts from.
_FOLDS = {"sum": ("add", 0.0), "max": ("max", -math.inf), "min": ("min", math.inf), "dot": ("add", 0.0)}
# One sum alone would wait for each of its additions, so several go side by side.
COLUMNS_AT_ONCE, _VECTORS_AT_ONCE = min(8, LANES), 4


def _fold_within(loops: Loops, name: str) -> None:
    with loops.counting(at.ROWS) as row:
        grouped = INT64(0)
        if name in ("sum", "dot"):
            grouped = loops.rounded_down(at.COLUMNS, COLUMNS_AT_ONCE)
            with loops.stepping(INT64(0), grouped, COLUMNS_AT_ONCE) as column:
                _fold_columns(loops, name, row, column, COLUMNS_AT_ONCE)
        with loops.stepping(grouped, loops.fields[at.COLUMNS], 1) as column:
            _fold_columns(loops, name, row, column, 1)


def _fold_columns(loops: Loops, name: str, row: Any, column: Any, count: int) -> None:
    builder, combine, start = loops.builder, FORMULAS[_FOLDS[name][0]], _FOLDS[name][1]
    totals, first = [Variable(loops.filled(start)) for _ in range(count)], loops.address(at.A, row, column)

    def take(index: Any, mask: Any) -> None:
        factor = loops.load(loops.plus(loops.address(at.B, row), index, 4), mask) if name == "dot" else None
        for i, total in enumerate(totals):
            part = loops.load(loops.plus(loops.plus(first, index, 4), i, loops.fields[at.A + at.COLUMN]), mask, start)
            total.set(combine(total.get(), part) if factor is None else part.through("fmuladd", factor, total.get()))

    loops.each_vector(at.LENGTH, take)
    results = _each_folded([total.get() for total in totals], combine)
    if name == "dot":
        results = results + _added(loops, row, column, count)
    kept = builder.shuffle_vector(results.value, results.value, lanes.indices(list(range(count))))
    lanes.store(builder, kept, loops.address(at.OUT, row, column))


def _added(loops: Loops, row: Any, column: Any, count: int) -> Lanes:
    place = loops.address(at.C, row, column)
    added = Variable(loops.load_copies(place))
    if count > 1:
        with loops.builder.if_then(loops.builder.not_(loops.is_constant(at.C))):
            added.set(loops.load(place, lanes.first_lanes(loops.builder, INT64(count))))
    return added.get()


def _each_folded(vectors: list[Lanes], combine: Callable[..., Lanes]) -> Lanes:
    """Lane i gets the fold of vector i's lanes. They are paired alike however many vectors there are."""
    count, half = len(vectors), LANES // 2
    while half:
        # Two vectors become one: the first keeps the lanes without the bit `half`, and the second gets the others.
        own = [lane + LANES * bool(lane & half) for lane in range(LANES)]
        opposite = [lane ^ half for lane in own]
        middle = len(vectors) // 2
        pairs = zip(vectors[:middle], vectors[middle:], strict=True) if middle else [(vectors[0], vectors[0])]
        vectors, half = [combine(x.shuffled(y, own), x.shuffled(y, opposite)) for x, y in pairs], half // 2
    return vectors[0].shuffled(vectors[0], [lane * (LANES // count) % LANES for lane in range(LANES)])


def _fold_across(loops: Loops, name: str) -> None:
    combine, start = FORMULAS[_FOLDS[name][0]], _FOLDS[name][1]
    with loops.counting(at.ROWS) as row:

        def fold(column: Any, mask: Any, count: int = 1) -> None:
            totals = [Variable(loops.filled(start)) for _ in range(count)]
            with loops.counting(at.LENGTH) as along:
                first = loops.plus(loops.address(at.A, row, column), along, loops.fields[at.STRIDE])
                for i, total in enumerate(totals):
                    total.set(combine(total.get(), loops.load(loops.plus(first, i, 4 * LANES), mask)))
            for i, total in enumerate(totals):
                place = loops.plus(loops.address(at.OUT, row, column), i, 4 * LANES)
                lanes.store(loops.builder, total.get().value, place, mask)

        grouped = INT64(0)
        if name == "sum":
            grouped = loops.rounded_down(at.COLUMNS, _VECTORS_AT_ONCE * LANES)
            with loops.stepping(INT64(0), grouped, _VECTORS_AT_ONCE * LANES) as column:
                fold(column, None, _VECTORS_AT_ONCE)
        loops.each_vector(at.COLUMNS, fold, grouped)


def _fold_pairs(loops: Loops, formula: Callable[..., Lanes]) -> None:
    with loops.counting(at.ROWS) as row:

        def fold(column: Any, mask: Any) -> None:
            own = [loops.load(loops.address(operand, row, column), mask) for operand in (at.B, at.C)]
            total, index = Variable(loops.filled(0.0)), Variable(loops.filled(0.0))
            with loops.counting(at.LENGTH) as along:
                other = loops.load(loops.plus(loops.address(at.A, row, column), along, loops.fields[at.STRIDE]), mask)
                total.set(formula(other, *own, index.get()) + total.get())
                index.set(index.get() + 1.0)
            lanes.store(loops.builder, total.get().value, loops.address(at.OUT, row, column), mask)

        loops.each_vector(at.COLUMNS, fold)


fold_within = choosing(_fold_within, at.FOLDS)
fold_across = choosing(_fold_across, at.FOLDS[:-1])
fold_pairs = choosing(_fold_pairs, OF_PAIRS.values())
