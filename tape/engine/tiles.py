"""The vector instructions under a matrix product and a transposition.

BLAS spends as long packing a 64x64 product as computing it, and its results change with its thread count.
These tiles keep a block of the result in registers and read the operands where they lie. Arguments are addresses
and strides in bytes.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic

from rlathlon.tape.engine import lanes
from rlathlon.tape.engine.lanes import FLOAT, LANES, broadcast, call, indices, pointer

WIDE_VECTORS = 4 if LANES == 16 else 3  # across a wide tile: 4 rows of them must fit the register file
WIDE_ROWS, NARROW_ROWS = 4, 8
TRANSPOSE_BLOCK = 8


def _times(builder: Any, stride: Any, count: int) -> Any:
    return builder.mul(stride, stride.type(count))


def _product_tile(rows: int, vectors: int, *, masked: bool) -> Callable[..., None]:
    """Sets a block of `out` to `a @ b + bias[:, None]`. It takes one tuple: see `generate`.

    A masked tile touches only its first `columns` columns, which end within its last vector.
    """
    vector = ir.VectorType(FLOAT, LANES)

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, a_row, a_step, b, b_row, bias, bias_row, out, out_row, depth, columns = cgutils.unpack_tuple(
            builder, arguments[0]
        )
        mask = lanes.first_lanes(builder, builder.sub(columns, columns.type(LANES * (vectors - 1))))

        def place(j: int, start: Any, offset: Any) -> tuple[Any, Any]:
            address = builder.add(builder.add(start, offset), start.type(4 * LANES * j))
            return address, mask if masked and j == vectors - 1 else None

        starts = [builder.load(pointer(builder, FLOAT, bias, _times(builder, bias_row, i))) for i in range(rows)]
        sums = [
            [cgutils.alloca_once_value(builder, broadcast(builder, start)) for _ in range(vectors)] for start in starts
        ]
        with cgutils.for_range(builder, depth) as loop:
            a_offset, b_offset = builder.mul(loop.index, a_step), builder.mul(loop.index, b_row)
            b_values = [lanes.load(builder, vector, *place(j, b, b_offset)) for j in range(vectors)]
            for i in range(rows):
                a_value = builder.load(pointer(builder, FLOAT, a, _times(builder, a_row, i), a_offset))
                a_values = broadcast(builder, a_value)
                for total, b_value in zip(sums[i], b_values, strict=True):
                    added = call(builder, f"llvm.fmuladd.v{LANES}f32", vector, a_values, b_value, builder.load(total))
                    builder.store(added, total)
        for i in range(rows):
            for j, total in enumerate(sums[i]):
                lanes.store(builder, builder.load(total), *place(j, out, _times(builder, out_row, i)))
        return context.get_dummy_value()

    def tile(context: Any, arguments: Any) -> Any:
        return types.void(numba.types.UniTuple(types.intp, 11)), generate

    return intrinsic(tile)  # type: ignore[no-any-return]


wide_tile = _product_tile(WIDE_ROWS, WIDE_VECTORS, masked=False)
wide_row = _product_tile(1, WIDE_VECTORS, masked=False)
triple_tile = _product_tile(WIDE_ROWS, 3, masked=True)
double_tile = _product_tile(WIDE_ROWS, 2, masked=True)
narrow_tile = _product_tile(NARROW_ROWS, 1, masked=False)
edge_tile = _product_tile(NARROW_ROWS, 1, masked=True)
edge_row = _product_tile(1, 1, masked=True)


def _transpose_tile(context: Any, source: Any, source_row: Any, out: Any, out_row: Any) -> Any:
    size = TRANSPOSE_BLOCK
    vector, half = ir.VectorType(FLOAT, size), size // 2
    interleavings = [indices([start + i // 2 + size * (i % 2) for i in range(size)]) for start in (0, half)]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, source_row, out, out_row = arguments
        rows = [
            builder.load(pointer(builder, vector, source, _times(builder, source_row, i)), align=4) for i in range(size)
        ]
        # Interleaving the upper half with the lower, log2(size) times, is a transposition.
        for _ in range(size.bit_length() - 1):
            rows = [builder.shuffle_vector(rows[i], rows[i + half], how) for i in range(half) for how in interleavings]
        for i, row in enumerate(rows):
            builder.store(row, pointer(builder, vector, out, _times(builder, out_row, i)), align=4)
        return context.get_dummy_value()

    return types.void(*[types.intp] * 4), generate


transpose_tile: Callable[..., None] = intrinsic(_transpose_tile)
