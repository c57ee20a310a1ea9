"""Arrays whose type is known only at run time, so that the loops are compiled once for all of them."""

from typing import Any, NamedTuple

import numpy as np

from rlathlon.common.jit import strict_kernel
from rlathlon.tape.engine.memory import doubles, floats, int64s, octets

TYPES = tuple(map(np.dtype, ("float32", "float64", "int64", "uint8")))


class Table(NamedTuple):
    """Whoever makes it keeps the array alive."""

    address: int
    kind: int  # an index into TYPES

    @classmethod
    def of(cls, array: np.ndarray) -> "Table":
        return cls(array.ctypes.data, TYPES.index(array.dtype))


NO_TABLE = Table(0, 0)


def can_be_table(array: Any) -> bool:
    return type(array) is np.ndarray and array.dtype in TYPES and array.flags.c_contiguous and array.flags.writeable


@strict_kernel
def _write(target: Any, start: int, values: np.ndarray) -> None:
    for index in range(len(values)):
        target[start + index] = values[index]


@strict_kernel
def _read(source: Any, start: int, out: np.ndarray) -> None:
    for index in range(len(out)):
        out[index] = source[start + index]


@strict_kernel
def put(table: Table, row: int, values: np.ndarray) -> None:
    """The table's rows are as long as `values`."""
    start = row * len(values)
    if table.kind == 0:
        _write(floats(table.address), start, values)
    elif table.kind == 1:
        _write(doubles(table.address), start, values)
    elif table.kind == 2:
        _write(int64s(table.address), start, values)
    else:
        _write(octets(table.address), start, values)


@strict_kernel
def take(table: Table, row: int, out: np.ndarray) -> None:
    start = row * len(out)
    if table.kind == 0:
        _read(floats(table.address), start, out)
    elif table.kind == 1:
        _read(doubles(table.address), start, out)
    elif table.kind == 2:
        _read(int64s(table.address), start, out)
    else:
        _read(octets(table.address), start, out)


@strict_kernel
def put_rows(table: Table, first: int | np.intp, rows: np.ndarray) -> None:
    for row in range(len(rows)):
        put(table, int(first) + row, rows[row])
