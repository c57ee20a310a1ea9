"""Where a tensor's numbers lie on a tape. The layout is the tape's own choice, and need not be torch's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

Shape = tuple[int, ...]


@dataclass(eq=False)
class Buffer:
    """Memory. Unless it has an `owner`, it is written once, and gets its address when the program is linked."""

    size: int
    dtype: str = "float32"
    constant: np.ndarray | None = None
    owner: object = None  # of memory outside the program, which may change between two runs, and within one
    address: int = 0
    writes: int = 0  # so far, if it has an owner

    @property
    def itemsize(self) -> int:
        return np.dtype(self.dtype).itemsize

    @classmethod
    def of(cls, array: np.ndarray) -> "Buffer":
        return cls(array.size, array.dtype.name, owner=array, address=array.ctypes.data)


class Value(NamedTuple):
    """Strides count elements. An axis along which it is repeated has the stride 0, and so has one of length 1."""

    buffer: Buffer
    offset: int
    shape: Shape
    strides: Shape

    @classmethod
    def dense(cls, buffer: Buffer, shape: Sequence[int], order: Sequence[int] | None = None) -> "Value":
        """`order` lists the axes from the outermost to the contiguous one."""
        strides, stride = [0] * len(shape), 1
        for axis in reversed(range(len(shape)) if order is None else order):
            strides[axis], stride = stride if shape[axis] > 1 else 0, stride * shape[axis]
        return cls(buffer, 0, tuple(shape), tuple(strides))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def order(self) -> list[int]:
        return sorted(range(len(self.shape)), key=lambda axis: -(self.strides[axis] or math.inf))

    @property
    def is_repeated(self) -> bool:
        return any(length > 1 and not stride for length, stride in zip(self.shape, self.strides, strict=True))

    @property
    def is_row_major(self) -> bool:
        return self.strides == Value.dense(self.buffer, self.shape).strides

    @property
    def number(self) -> float | None:
        """That which it is known to be throughout."""
        constant = self.buffer.constant
        return float(constant.item()) if constant is not None and constant.size == 1 else None

    def equals(self, number: float) -> bool:
        return self.number == number

    def expand(self, shape: Sequence[int]) -> "Value":
        return self._replace(shape=tuple(shape), strides=(0,) * (len(shape) - len(self.shape)) + self.strides)

    def compact(self) -> "Value":
        """Without its repetitions."""
        return self._replace(
            shape=tuple(n if stride else 1 for n, stride in zip(self.shape, self.strides, strict=True))
        )

    def permute(self, axes: Sequence[int]) -> "Value":
        """An axis that is left out must have the length 1."""
        return self._replace(shape=tuple(self.shape[a] for a in axes), strides=tuple(self.strides[a] for a in axes))

    def narrow(self, axis: int, start: int, length: int) -> "Value":
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = length, strides[axis] if length > 1 else 0
        return Value(self.buffer, self.offset + start * self.strides[axis], tuple(shape), tuple(strides))

    def without(self, *axes: int) -> "Value":
        return self.permute([axis for axis in range(len(self.shape)) if axis not in axes])

    def with_axis(self, axis: int, length: int = 1) -> "Value":
        shape, strides = self.shape, self.strides
        return self._replace(
            shape=(*shape[:axis], length, *shape[axis:]), strides=(*strides[:axis], 0, *strides[axis:])
        )

    def seen_as(self, offset: int, shape: Shape, strides: Shape) -> "Value | None":
        """What `as_strided` would show of its numbers if they lay in row-major order. None if no strides can."""
        runs: list[list[int]] = []  # of axes that lie one after another here too: the length, the stride there and here
        there = 1
        for length, here in zip(self.shape[::-1], self.strides[::-1], strict=True):
            if runs and here == runs[-1][0] * runs[-1][2]:
                runs[-1][0] *= length
            elif length > 1:
                runs.append([length, there, here])
            there *= length
        reached = [offset // there % length for length, there, _ in runs]
        start = self.offset + sum(index * here for index, (_, _, here) in zip(reached, runs, strict=True))
        own = [0] * len(shape)
        for axis, (length, stride) in enumerate(zip(shape, strides, strict=True)):
            if length > 1 and stride:
                run = max(index for index, (_, there, _) in enumerate(runs) if there <= stride)
                steps, rest = divmod(stride, runs[run][1])
                reached[run] += steps * (length - 1)
                if rest or reached[run] >= runs[run][0]:
                    return None
                own[axis] = steps * runs[run][2]
        return Value(self.buffer, start, shape, tuple(own))


def longest_last(shape: Sequence[int]) -> list[int]:
    """An order of the axes that fills the vector registers."""
    return sorted(range(len(shape)), key=lambda axis: (shape[axis], -axis))
