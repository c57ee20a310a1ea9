"""The vector instructions under `matmul`, written as LLVM IR because numba has no vector type.

BLAS spends as long packing a 64x64 product as computing it, and its results change with its thread count.
These tiles keep a block of the result in registers and read the operands where they lie. Arguments are addresses
and strides in bytes.
"""

from collections.abc import Callable
from typing import Any

import numba
from llvmlite import ir
from numba.core import cgutils, codegen, types
from numba.extending import intrinsic

_features = numba.config.CPU_FEATURES if numba.config.CPU_FEATURES is not None else codegen.get_host_cpu_features()
# Floats in a vector register, and the vectors across a wide tile: 4 rows of them must fit the register file.
LANES, WIDE_VECTORS = (16, 4) if "+avx512f" in _features else (8, 3) if "+avx" in _features else (4, 3)
WIDE_ROWS, NARROW_ROWS = 4, 8
TRANSPOSE_BLOCK = 8

_FLOAT, _INT32 = ir.FloatType(), ir.IntType(32)


def _pointer(builder: Any, pointee: Any, address: Any, *offsets: Any) -> Any:
    for offset in offsets:
        address = builder.add(address, address.type(offset) if isinstance(offset, int) else offset)
    return builder.inttoptr(address, pointee.as_pointer())


def _times(builder: Any, stride: Any, count: int) -> Any:
    return builder.mul(stride, stride.type(count))


def _indices(values: list[int]) -> Any:
    return ir.Constant(ir.VectorType(_INT32, len(values)), values)


def _broadcast(builder: Any, scalar: Any) -> Any:
    vector = builder.insert_element(ir.Constant(ir.VectorType(scalar.type, LANES), None), scalar, _INT32(0))
    return builder.shuffle_vector(vector, vector, _indices([0] * LANES))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _product_tile(rows: int, vectors: int, *, masked: bool) -> Callable[..., None]:
    """Sets a block of `out` to `a @ b + bias[:, None]`. It takes one tuple: see `generate`.

    A masked tile touches only its first `columns` columns, which end within its last vector.
    """
    vector = ir.VectorType(_FLOAT, LANES)
    zero, suffix = ir.Constant(vector, None), f"v{LANES}f32"

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        a, a_row, a_step, b, b_row, bias, bias_row, out, out_row, depth, columns = cgutils.unpack_tuple(
            builder, arguments[0]
        )
        last = range(LANES * (vectors - 1), LANES * vectors)
        mask = builder.icmp_signed("<", _indices(list(last)), _broadcast(builder, builder.trunc(columns, _INT32)))

        def load(j: int, *row: Any) -> Any:
            pointer = _pointer(builder, vector, *row, 4 * LANES * j)
            if masked and j == vectors - 1:
                return _call(builder, f"llvm.masked.load.{suffix}.p0", vector, pointer, _INT32(4), mask, zero)
            return builder.load(pointer, align=4)

        def store(value: Any, j: int, *row: Any) -> None:
            pointer = _pointer(builder, vector, *row, 4 * LANES * j)
            if masked and j == vectors - 1:
                _call(builder, f"llvm.masked.store.{suffix}.p0", ir.VoidType(), value, pointer, _INT32(4), mask)
            else:
                builder.store(value, pointer, align=4)

        starts = [builder.load(_pointer(builder, _FLOAT, bias, _times(builder, bias_row, i))) for i in range(rows)]
        sums = [
            [cgutils.alloca_once_value(builder, _broadcast(builder, start)) for _ in range(vectors)] for start in starts
        ]
        with cgutils.for_range(builder, depth) as loop:
            a_offset, b_offset = builder.mul(loop.index, a_step), builder.mul(loop.index, b_row)
            b_values = [load(j, b, b_offset) for j in range(vectors)]
            for i in range(rows):
                a_value = builder.load(_pointer(builder, _FLOAT, a, _times(builder, a_row, i), a_offset))
                a_values = _broadcast(builder, a_value)
                for total, b_value in zip(sums[i], b_values, strict=True):
                    added = _call(builder, f"llvm.fmuladd.{suffix}", vector, a_values, b_value, builder.load(total))
                    builder.store(added, total)
        for i in range(rows):
            for j, total in enumerate(sums[i]):
                store(builder.load(total), j, out, _times(builder, out_row, i))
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
    vector, half = ir.VectorType(_FLOAT, size), size // 2
    interleavings = [_indices([start + i // 2 + size * (i % 2) for i in range(size)]) for start in (0, half)]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        source, source_row, out, out_row = arguments
        rows = [
            builder.load(_pointer(builder, vector, source, _times(builder, source_row, i)), align=4)
            for i in range(size)
        ]
        # Interleaving the upper half with the lower, log2(size) times, is a transposition.
        for _ in range(size.bit_length() - 1):
            rows = [builder.shuffle_vector(rows[i], rows[i + half], how) for i in range(half) for how in interleavings]
        for i, row in enumerate(rows):
            builder.store(row, _pointer(builder, vector, out, _times(builder, out_row, i)), align=4)
        return context.get_dummy_value()

    return types.void(*[types.intp] * 4), generate


transpose_tile: Callable[..., None] = intrinsic(_transpose_tile)
