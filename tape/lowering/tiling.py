"""Cuts a matrix product into blocks, which stay in the caches, and which the engine's tiles divide evenly."""

import itertools
import math
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine.folds import COLUMNS_AT_ONCE
from rlathlon.tape.engine.lanes import LANES
from rlathlon.tape.engine.tiles import TILES, Tile
from rlathlon.tape.lowering.builder import Access, Instruction
from rlathlon.tape.lowering.values import Buffer

_SUMS_UNDER_WAY = 8  # two multiply-adds start in each cycle, and each takes four
# In floats. A panel of B should stay in a first-level cache of 32 KB, and a block of A in a second-level one of 512 KB.
FIRST_CACHE, _PART_OF_SECOND_CACHE, DEEPEST = 8192, 65_536, 320
_CROWDING_STRIDE = 128
_ROWS_WORTH_PACKING_B, _COLUMNS_WORTH_PACKING_A = 24, 128


class _Block(NamedTuple):
    tile: Tile
    top: int
    left: int
    rows: int
    columns: int


def _time(tile: Tile) -> int:
    """Of one step in depth, in multiplications of a vector. Loads or latency may take longer than they do."""
    return max(tile.rows * tile.vectors, tile.rows + tile.vectors, _SUMS_UNDER_WAY)


def _blocks(top: int, left: int, rows: int, columns: int, *, may_overlap: bool = True) -> Iterator[_Block]:
    if not (rows and columns):
        return
    if may_overlap and left and columns < LANES:  # computing some columns twice is quicker than masking them
        left, columns = left + columns - LANES, LANES
    fitting = [tile for tile in TILES if tile.rows <= rows and tile.is_masked == (columns < LANES)]
    fitting = [tile for tile in fitting if tile.is_masked or tile.vectors * LANES <= columns]
    tile = max(fitting, key=lambda tile: tile.rows * tile.vectors / _time(tile))
    height, width = rows - rows % tile.rows, columns if tile.is_masked else columns - columns % (tile.vectors * LANES)
    yield _Block(tile, top, left, height, width)
    yield from _blocks(top + height, left, rows - height, width, may_overlap=may_overlap)
    yield from _blocks(top, left + width, rows, columns - width, may_overlap=may_overlap)


@lru_cache(256)
def time_of_tiles(rows: int, columns: int) -> int:
    """For each step in depth, in multiplications of a vector."""
    return sum(
        _time(tile) * (height // tile.rows) * -(-width // (tile.vectors * LANES))
        for tile, _, _, height, width in _blocks(0, 0, rows, columns)
    )


def _crowds_cache(stride: int, depth: int) -> bool:
    """Addresses that are a large power of two apart compete for a few of the cache's sets, and evict each other."""
    return stride % _CROWDING_STRIDE == 0 and stride * depth > FIRST_CACHE


def tiled(instruction: Instruction) -> list[Instruction]:
    """What the engine executes for an instruction."""
    if instruction[:2] == (at.FOLD_WITHIN, at.FOLDS.index("dot")) and instruction.rows > 1:
        return list(_dots_in_pieces(instruction))
    return list(_in_pieces(instruction)) if instruction.kind in at.PRODUCTS else [instruction]


def _dots_in_pieces(dots: Instruction) -> Iterator[Instruction]:
    """Each row reads the vectors of all columns, so a piece has as many of those as stay in the cache."""
    width = COLUMNS_AT_ONCE * max(1, _PART_OF_SECOND_CACHE // (COLUMNS_AT_ONCE * dots.along[0]))
    for left in range(0, dots.columns, width):
        operands = tuple(access.moved(0, left) for access in dots.operands)
        yield dots._replace(columns=min(width, dots.columns - left), operands=operands)


def _in_pieces(product: Instruction) -> Iterator[Instruction]:
    """A piece has some rows of A, and some of the depth. It adds to what the piece before has left in out."""
    (out, a, b, c), [depth] = product.operands, product.along
    deep, unit = _evenly(depth, DEEPEST), TILES[0].rows
    high = unit * _evenly(math.ceil(product.rows / unit), math.ceil(_PART_OF_SECOND_CACHE / (deep * unit)))
    is_crowded = _crowds_cache(a.column, deep) or (a.row > deep and _crowds_cache(a.row, high))
    for top, start in itertools.product(range(0, product.rows, high), range(0, depth, deep)):
        rows, length, block = min(high, product.rows - top), min(deep, depth - start), a.moved(top, start)
        if is_crowded and product.columns >= _COLUMNS_WORTH_PACKING_A:
            packed = Access(Buffer(high * deep), 0, deep, 1)
            yield Instruction(at.COPY, 0, rows, length, (packed, block))
            block = packed
        ending = product.operation if start + length == depth else at.ENDINGS.index("add")
        operands = out.moved(top, 0), block, b.moved(start, 0), (out if start else c).moved(top, 0)
        yield from _in_tiles(Instruction(product.kind, ending, rows, product.columns, operands, (length,)))


def _evenly(length: int, longest: int) -> int:
    """The length of the fewest equal parts."""
    return math.ceil(length / math.ceil(length / longest))


def _in_tiles(product: Instruction) -> Iterator[Instruction]:
    (out, a, b, c), [depth] = product.operands, product.along
    adds_to_out = c.buffer is out.buffer
    for tile, top, left, rows, columns in _blocks(0, 0, product.rows, product.columns, may_overlap=not adds_to_out):
        width = min(tile.vectors * LANES, columns)
        operands = [out.moved(top, left), a.moved(top, 0), b.moved(0, left), c.moved(top, left)]
        if (b.column != 1 and columns > 1) or (rows >= _ROWS_WORTH_PACKING_B and _crowds_cache(b.row, depth)):
            operands.append(Access(Buffer(depth * width), 0, width, 1))
        along = depth, TILES.index(tile), width
        yield product._replace(rows=rows, columns=columns, operands=tuple(operands), along=along)
