"""The instructions that only some programs have. Each is compiled apart, so that the others never wait for it."""

from functools import cache

import numba

from rlathlon.common.jit import compile_for, strict_kernel
from rlathlon.common.kernels.calls import address_of
from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine import matrices, pooling, tiles, windows
from rlathlon.tape.engine.memory import int64s


@strict_kernel
def multiply_pairs(address: int) -> int:
    instruction, column = int64s(address), 0
    while column < instruction[at.COLUMNS]:
        start, row = matrices.panel(instruction, column)
        tiles.multiply_panel_of_pairs(instruction, start, row, column)
        column += instruction[tiles.PANEL_WIDTH]
    return 0


@strict_kernel
def multiply_windows(address: int) -> int:
    windows.multiply(int64s(address))
    return 0


@strict_kernel
def multiply_windows_of_pairs(address: int) -> int:
    windows.multiply_pairs(int64s(address))
    return 0


@strict_kernel
def pool(address: int) -> int:
    pooling.pool(int64s(address))
    return 0


KERNELS = {
    at.POOL: pool,
    at.PRODUCT_OF_PAIRS: multiply_pairs,
    at.WINDOWS: multiply_windows,
    at.WINDOWS_OF_PAIRS: multiply_windows_of_pairs,
}


@cache
def kernel_address(kind: int) -> int:
    compile_for([(KERNELS[kind], (numba.int64,))])
    return address_of(KERNELS[kind], (numba.int64,))
