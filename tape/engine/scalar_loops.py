"""The instructions that take one element at a time. Those that can fail return an error, or else 0."""

import math
from typing import Any

import numpy as np

from rlathlon.common.jit import strict_kernel
from rlathlon.tape.engine import instructions as at
from rlathlon.tape.engine.memory import floats, octets

_SIN, _COS, _TAN, _ASIN, _ACOS, _ATAN, _LGAMMA, _POW, _ATAN2, _FMOD = range(len(at.SLOW_FUNCTIONS))


@strict_kernel
def _slowly(function: int, x: float, y: float) -> float:
    if function <= _TAN:
        return math.sin(x) if function == _SIN else math.cos(x) if function == _COS else math.tan(x)
    if function <= _ATAN:
        return math.asin(x) if function == _ASIN else math.acos(x) if function == _ACOS else math.atan(x)
    if function == _LGAMMA:
        return math.lgamma(x)
    return math.pow(x, y) if function == _POW else math.atan2(x, y) if function == _ATAN2 else np.fmod(x, y)


@strict_kernel
def _locate(start: int, length: int, stride: int, sign: float) -> int:
    """As in torch, NaN beats every number."""
    best, largest = 0, sign * floats(start)[0]
    for index in range(1, length):
        value = sign * floats(start + index * stride)[0]
        is_better = not (value <= largest or math.isnan(largest))
        best, largest = index if is_better else best, value if is_better else largest
    return best


@strict_kernel
def move_by_index(instruction: Any) -> int:
    """GATHER and SCATTER."""
    length, stride, columns = instruction[at.LENGTH], instruction[at.STRIDE], instruction[at.COLUMNS]
    a_column, b_column = instruction[at.A + at.COLUMN], instruction[at.B + at.COLUMN]
    out_column, is_gather = instruction[at.OUT + at.COLUMN], instruction[at.KIND] == at.GATHER
    adds, is_of_bytes = instruction[at.OPERATION] and not is_gather, instruction[at.OPERATION] and is_gather
    copies_rows = is_of_bytes or (is_gather and b_column == 0 and a_column == 4 and out_column == 4)
    for row in range(instruction[at.ROWS]):
        out = instruction[at.OUT] + row * instruction[at.OUT + at.ROW]
        a = instruction[at.A] + row * instruction[at.A + at.ROW]
        b = instruction[at.B] + row * instruction[at.B + at.ROW]
        for _ in range(1 if copies_rows else columns):
            if not 0 <= floats(b)[0] < length:
                return at.BAD_INDEX
            offset = np.int64(floats(b)[0]) * stride
            if is_of_bytes:
                for column in range(columns):
                    octets(out)[column] = octets(a + offset)[column]
            elif copies_rows:
                for column in range(columns):
                    floats(out)[column] = floats(a + offset)[column]
            elif is_gather:
                floats(out)[0] = floats(a + offset)[0]
            elif adds:
                floats(out + offset)[0] += floats(a)[0]
            else:
                floats(out + offset)[0] = floats(a)[0]
            out, a, b = out + out_column, a + a_column, b + b_column
    return 0


@strict_kernel
def compute_each(instruction: Any) -> int:
    """MAP_SLOWLY, LOCATE, ACCUMULATE and CHECK."""
    kind, operation = instruction[at.KIND], instruction[at.OPERATION]
    length, stride, out_stride = instruction[at.LENGTH], instruction[at.STRIDE], instruction[at.OUT_STRIDE]
    for row in range(instruction[at.ROWS]):
        out = instruction[at.OUT] + row * instruction[at.OUT + at.ROW]
        a = instruction[at.A] + row * instruction[at.A + at.ROW]
        b = instruction[at.B] + row * instruction[at.B + at.ROW]
        for _ in range(instruction[at.COLUMNS]):
            if kind == at.LOCATE:
                floats(out)[0] = _locate(a, length, stride, -1.0 if operation else 1.0)
            elif kind == at.ACCUMULATE:
                total = 0.0
                for index in range(length):
                    total += floats(a + index * stride)[0]
                    floats(out + index * out_stride)[0] = total
            elif kind == at.MAP_SLOWLY:
                floats(out)[0] = _slowly(operation, floats(a)[0] * 1.0, floats(b)[0] * 1.0)
            elif not floats(b)[0] <= floats(a)[0] < floats(instruction[at.C])[0]:
                return operation  # type: ignore[no-any-return]
            out += instruction[at.OUT + at.COLUMN]
            a, b = a + instruction[at.A + at.COLUMN], b + instruction[at.B + at.COLUMN]
    return 0
