"""Cuts a convolution into the engine's WINDOWS, a few samples at a time.

Those samples are converted from uint8, or to bfloat16, just before they are needed, so that this stays in the cache.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine.lanes import LANES
from rlathlon.tape.engine.team import MOST_THREADS
from rlathlon.tape.engine.windows import TILES
from rlathlon.tape.lowering.builder import Access, Builder, Instruction
from rlathlon.tape.lowering.precision import in_bfloat16, makes_pairs
from rlathlon.tape.lowering.values import Buffer, Shape, Value

Indices = tuple[tuple[int, int], ...]
_CHUNK = 100_000  # floats in some samples' input and output, which should fit a second-level cache of 512 KB


class Alike(NamedTuple):
    """Places along one axis that read their surroundings in the same way."""

    places: Indices  # the first place that each reads, and its own
    taps: Indices  # how far from that first place each reads, and its index in the weights


Axis = tuple[Alike, ...]


class Plan(NamedTuple):
    """For the weights' gradient, A is the input, B is the output's gradient, and out has `partial_sums` of it.

    Otherwise B has the weights, which are in bfloat16 already if A is to be.
    """

    layouts: tuple[tuple[Shape, Shape], ...]  # the shape and the strides of out, A and B
    axes: tuple[Axis, ...]
    sums_over_places: bool
    in_bfloat16: bool

    @property
    def multiplications(self) -> int:
        weights, pictures = (self.layouts[index][0] for index in ((0, 2) if self.sums_over_places else (2, 0)))
        links = math.prod(sum(len(alike.places) * len(alike.taps) for alike in axis) for axis in self.axes)
        return pictures[0] * pictures[1] * weights[-len(self.axes) - 1] * links


def _chunks(x: Shape, y: Shape) -> list[range]:
    """Of the samples. Each but the last has an even number, as pairs need."""
    size = 2 * max(1, _CHUNK // (math.prod(x[1:]) + math.prod(y[1:])) // 2)
    return [range(start, min(start + size, x[0])) for start in range(0, x[0], size)]


def partial_sums(x: Shape, y: Shape) -> int:
    """Threads share no sum. The number does not depend on theirs, so neither does the rounding."""
    return min(MOST_THREADS, len(_chunks(x, y)))


def shares(convolution: Instruction) -> list[list[Instruction]]:
    """Its instructions, in up to MOST_THREADS parts that do not depend on each other."""
    plan = Plan(*convolution.along)
    placed = zip(convolution.operands, plan.layouts, strict=False)
    out, a, b = (Value(access.buffer, access.offset, *layout) for access, layout in placed)
    chunks = _chunks(a.shape, (b if plan.sums_over_places else out).shape)
    count, parts = min(MOST_THREADS, len(chunks)), []
    for number in range(count):
        builder, own = Builder(), chunks[number * len(chunks) // count : (number + 1) * len(chunks) // count]
        if plan.sums_over_places:
            total = builder.store(out.narrow(0, number, 1).without(0), builder.constant(0))
        for chunk in own:
            x, y = (each.narrow(0, chunk.start, len(chunk)) for each in (a, b if plan.sums_over_places else out))
            x = builder.as_type(x, "float32")
            if plan.sums_over_places:
                _add_gradient(builder, plan, total, x, y)
            else:
                _slide(builder, convolution, y, x, b)
        parts.append(builder.instructions)
    return parts


def _slide(builder: Builder, convolution: Instruction, y: Value, x: Value, weights: Value) -> None:
    plan, c = Plan(*convolution.along), convolution.operands[3]
    is_paired = plan.in_bfloat16 and makes_pairs(x.shape[1])
    x = in_bfloat16(builder, x, 1) if plan.in_bfloat16 else x
    c = c._replace(offset=c.offset + y.offset) if c.row else c
    for table in _tables(plan.axes, x.shape[:2], x.strides, y.strides, weights.strides, y.shape[1], False):
        _multiply(builder, table, convolution.operation, (y, x, weights), c, is_paired=is_paired)


def _add_gradient(builder: Builder, plan: Plan, total: Value, x: Value, slope: Value) -> None:
    is_paired = plan.in_bfloat16 and makes_pairs(x.shape[0])
    if plan.in_bfloat16:
        x, slope = in_bfloat16(builder, x, 0), in_bfloat16(builder, slope, 0)
    c = Access(total.buffer, total.offset, 1, 1)
    for table in _tables(plan.axes, x.shape[:2], x.strides, slope.strides, total.strides, slope.shape[1], True):
        _multiply(builder, table, at.ENDINGS.index("add"), (total, x, slope), c, is_paired=is_paired)


class _Table(NamedTuple):
    """For some of the result's columns."""

    access: Access
    rows: int
    depth: int
    tile: int
    left: int
    columns: int


def _multiply(
    builder: Builder, table: _Table, ending: int, values: Sequence[Value], c: Access, *, is_paired: bool
) -> None:
    out, a, b = (Access(value.buffer, value.offset, 1, 1) for value in values)
    operands = out.moved(0, table.left), a, b.moved(0, table.left), c.moved(0, table.left), table.access
    kind = at.WINDOWS_OF_PAIRS if is_paired else at.WINDOWS
    builder.instructions.append(
        Instruction(kind, ending, table.rows, table.columns, operands, (table.depth, table.tile))
    )


def _offsets(indices: Sequence[Indices], first: Shape, second: Shape) -> np.ndarray:
    """(combinations, 2), in bytes: for all ways to take a pair of indices along each axis, and two sets of strides."""
    offsets = np.zeros((1, 2), np.int64)
    for pairs, strides in zip(indices, zip(first, second, strict=True), strict=True):
        offsets = (offsets[:, None] + 4 * np.array(pairs, np.int64).reshape(-1, 2) * strides).reshape(-1, 2)
    return offsets


def _panels(columns: int) -> Iterator[tuple[int, int, int]]:
    """Each one's tile, first column and width."""
    left = 0
    for number, tile in enumerate(TILES):
        while left < columns and (tile.is_masked or columns - left >= tile.vectors * LANES):
            yield number, left, (width := min(tile.vectors * LANES, columns - left))
            left += width


@lru_cache(64)
def _tables(
    axes: tuple[Axis, ...], counts: Shape, x: Shape, y: Shape, weights: Shape, columns: int, sums_over_places: bool
) -> list[_Table]:
    """`counts` are of the input's samples and channels. `x`, `y` and `weights` are strides."""
    samples, channels = (tuple(zip(range(count), range(count), strict=True)) for count in counts)
    tables = []
    for group in itertools.product(*axes):
        places = _offsets([samples, *(alike.places for alike in group)], (x[0], *x[2:]), (y[0], *y[2:]))
        taps = _offsets([channels, *(alike.taps for alike in group)], x[1:], weights[1:])
        # A tile then reads neighbours in the input.
        rows, steps = (taps[np.argsort(taps[:, 0], kind="stable")], places) if sums_over_places else (places, taps)
        for tile, left, width in _panels(columns) if len(rows) else ():
            filled = np.pad(rows, ((0, -len(rows) % TILES[tile].rows), (0, 0)), mode="edge")
            both = np.concatenate([filled, steps])
            access = Access(Buffer(both.size, "int64", both), 0, filled.size, 0)
            tables.append(_Table(access, len(filled), len(steps), tile, left, width))
    return tables
