"""Products and transposes of small float32 matrices, on one thread. Rows must be contiguous."""

import numpy as np

from rlathlon.algorithms.kernels.simd import (
    LANES,
    NARROW_ROWS,
    TRANSPOSE_BLOCK,
    WIDE_ROWS,
    WIDE_VECTORS,
    double_tile,
    edge_row,
    edge_tile,
    narrow_tile,
    transpose_tile,
    triple_tile,
    wide_row,
    wide_tile,
)
from rlathlon.common.jit import kernel

CACHE_LINE = 16  # floats
_ZERO = np.zeros(1, np.float32)


@kernel
def new_matrix(rows: int | np.intp, columns: int) -> np.ndarray:
    """Uninitialised, and aligned so that no vector load straddles two cache lines."""
    block = np.empty(rows * columns + CACHE_LINE, np.float32)
    start = (-(np.intp(block.ctypes.data) // 4)) % CACHE_LINE
    return block[start : start + rows * columns].reshape(rows, columns)


@kernel
def matmul(a: np.ndarray, b: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    """out = a @ b + bias[:, None], where `bias` may be empty."""
    _multiply(np.intp(a.ctypes.data), a.strides[0], a.itemsize, b, bias, out)


@kernel
def matmul_transposed(a: np.ndarray, b: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    """out = a.T @ b + bias[:, None]"""
    _multiply(np.intp(a.ctypes.data), a.itemsize, a.strides[0], b, bias, out)


@kernel
def _multiply(a: np.intp, a_row: int, a_step: int, b: np.ndarray, bias: np.ndarray, out: np.ndarray) -> None:
    bias_at, bias_row = (np.intp(bias.ctypes.data), 4) if len(bias) else (np.intp(_ZERO.ctypes.data), 0)
    rows, columns = out.shape
    depth, b_row, out_row = b.shape[0], b.strides[0], out.strides[0]
    column = 0
    while column < columns:
        left = columns - column
        b_at, out_at = np.intp(b.ctypes.data) + 4 * column, np.intp(out.ctypes.data) + 4 * column
        wide = left >= LANES * WIDE_VECTORS
        # A tile of one vector spends more time loading than multiplying, so the last columns go together too.
        vectors = WIDE_VECTORS if wide else 1 if rows % WIDE_ROWS else min(3, (left + LANES - 1) // LANES)
        row = 0
        while row < rows:
            a_at, start_at = a + row * a_row, bias_at + row * bias_row
            tile = (a_at, a_row, a_step, b_at, b_row, start_at, bias_row, out_at + row * out_row, out_row, depth, left)
            if wide and rows - row >= WIDE_ROWS:
                wide_tile(tile)
                row += WIDE_ROWS
            elif wide:
                wide_row(tile)
                row += 1
            elif vectors == 3:
                triple_tile(tile)
                row += WIDE_ROWS
            elif vectors == 2:
                double_tile(tile)
                row += WIDE_ROWS
            elif rows - row < NARROW_ROWS:
                edge_row(tile)
                row += 1
            elif left >= LANES:
                narrow_tile(tile)
                row += NARROW_ROWS
            else:
                edge_tile(tile)
                row += NARROW_ROWS
        column += LANES * vectors


@kernel
def matvec(a: np.ndarray, x: np.ndarray, out: np.ndarray) -> None:
    """out = a @ x"""
    for row in range(a.shape[0]):
        total = np.float32(0)
        for k in range(a.shape[1]):
            total += a[row, k] * x[k]
        out[row] = total


@kernel
def transpose(source: np.ndarray, out: np.ndarray) -> None:
    rows, columns = source.shape
    block_rows, block_columns = rows - rows % TRANSPOSE_BLOCK, columns - columns % TRANSPOSE_BLOCK
    source_at, source_row = np.intp(source.ctypes.data), source.strides[0]
    out_at, out_row = np.intp(out.ctypes.data), out.strides[0]
    for row in range(0, block_rows, TRANSPOSE_BLOCK):
        for column in range(0, block_columns, TRANSPOSE_BLOCK):
            transpose_tile(
                source_at + row * source_row + 4 * column, source_row, out_at + column * out_row + 4 * row, out_row
            )
    for row in range(rows):
        for column in range(block_columns if row < block_rows else 0, columns):
            out[column, row] = source[row, column]


@kernel
def transposed(source: np.ndarray) -> np.ndarray:
    out = np.empty((source.shape[1], source.shape[0]), np.float32)
    transpose(source, out)
    return out


@kernel
def gather_rows(source: np.ndarray, indices: np.ndarray) -> np.ndarray:
    """source[indices]"""
    out = new_matrix(len(indices), source.shape[1])
    for row in range(len(indices)):
        index = indices[row]
        for column in range(source.shape[1]):
            out[row, column] = source[index, column]
    return out
