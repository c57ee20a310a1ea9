"""bfloat16 is the upper half of a float32. A *pair* is two of them in the place of one float32.

One instruction multiplies two vectors of pairs and adds both products to float32 sums, so a product of pairs takes
half as many steps. Whatever only moves numbers need not know that they are pairs.
"""

import math
from typing import Any

import numba
from llvmlite import binding, ir

from rlathlon.tape.engine import lanes
from rlathlon.tape.engine.lanes import FEATURES, FLOAT, INT32, LANES, Lanes, where

# The instruction has been measured only on AMD's processors, where it is as quick as a multiply-add of float32.
MULTIPLIES_PAIRS = "+avx512bf16" in FEATURES and (numba.config.CPU_NAME or binding.get_host_cpu_name()).startswith(
    "znver"
)
_HALF, _LOWER_HALF = 16, 0xFFFF


class _Bfloat(ir.Type):  # type: ignore[misc]
    """llvmlite has no name for it."""

    def _to_string(self) -> str:
        return "bfloat"


_HALVES = ir.VectorType(_Bfloat(), 2 * LANES)


def rounded(x: Lanes) -> Lanes:
    """To the nearest bfloat16, and from a tie to the even one."""
    bits = where(x.is_nan(), math.nan, x).cast("bitcast", INT32)
    return ((bits + _LOWER_HALF // 2 + ((bits >> _HALF) & 1)) & ~_LOWER_HALF).cast("bitcast", FLOAT)


def pair(first: Lanes, second: Lanes) -> Lanes:
    lower, upper = (rounded(each).cast("bitcast", INT32) for each in (first, second))
    return (((lower >> _HALF) & _LOWER_HALF) | upper).cast("bitcast", FLOAT)


def add_products(total: Lanes, x: Lanes, y: Lanes) -> Lanes:
    """Of pairs. It needs MULTIPLIES_PAIRS."""
    builder: Any = total.builder
    halves = (builder.bitcast(each.value, _HALVES) for each in (x, y))
    return Lanes(
        builder, lanes.call(builder, "llvm.x86.avx512bf16.dpbf16ps.512", total.value.type, total.value, *halves)
    )
