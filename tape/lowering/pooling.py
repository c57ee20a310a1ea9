"""Max pooling over two axes, and its gradient."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from rlathlon.tape.engine import instructions as at
from rlathlon.tape.errors import UnsupportedError
from rlathlon.tape.lowering.builder import Access, Builder, Instruction
from rlathlon.tape.lowering.values import Buffer, Value

_CHANNELS_LAST = 0, 2, 3, 1


def _windows(length: int, width: int, stride: int, padding: int, dilation: int, rounds_up: bool) -> np.ndarray:
    """(windows, width): the places along one axis. One in the padding repeats the window's first that is not."""
    room = (length + 2 * padding - dilation * (width - 1) - 1) / stride
    starts = np.arange((math.ceil(room) if rounds_up else math.floor(room)) + 1) * stride - padding
    places = starts[starts < length, None] + np.arange(width) * dilation
    is_inside = (places >= 0) & (places < length)
    if not is_inside.any(axis=1).all():
        raise UnsupportedError("pools a window that holds only padding")
    return np.where(is_inside, places, np.take_along_axis(places, is_inside.argmax(axis=1)[:, None], 1))


def _dense(builder: Builder, pictures: Value) -> Value:
    """With the channels side by side, and an axis for the samples."""
    pictures = pictures if len(pictures.shape) == 4 else pictures.with_axis(0)
    is_ready = pictures.permute(_CHANNELS_LAST).narrow(0, 0, 1).is_row_major
    return pictures if is_ready else builder.copied(pictures, _CHANNELS_LAST)


def max_pool(
    builder: Builder,
    x: Value,
    kernel: Sequence[int],
    stride: Sequence[int] = (),
    padding: Sequence[int] = (0,),
    dilation: Sequence[int] = (1,),
    ceil_mode: bool = False,
) -> tuple[Value, Value]:
    """With the place of each maximum."""
    if x.buffer.dtype != "float32" or not x.size:
        raise UnsupportedError("pools a tensor that is empty or not float32")
    x, spacing = _dense(builder, x), (kernel, stride or kernel, padding, dilation)
    samples, channels, height, width = x.shape
    down = _windows(height, spacing[0][0], spacing[1][0], spacing[2][0], spacing[3][0], ceil_mode)
    across = _windows(width, spacing[0][-1], spacing[1][-1], spacing[2][-1], spacing[3][-1], ceil_mode)
    table = (width * down[:, None, :, None] + across[None, :, None, :]).reshape(len(down) * len(across), -1)
    out = builder.new((samples, 2, channels, len(down), len(across)), (0, 1, 3, 4, 2))
    operands = (
        Access(out.buffer, 0, out.strides[0], 1),
        Access(x.buffer, x.offset, x.strides[0], 1),
        Access(Buffer(table.size, "int64", table.astype(np.int64)), 0, 0, 0),
    )
    builder.instructions.append(Instruction(at.POOL, 0, samples, channels, operands, table.shape[::-1]))
    return out.narrow(1, 0, 1).without(1), out.narrow(1, 1, 1).without(1)


def max_pool_gradient(builder: Builder, slope: Value, x: Value, *others: Any) -> Value:
    """The last argument has the places of the maxima."""
    slope, places = _dense(builder, slope), _dense(builder, others[-1])
    out = builder.store(builder.new((*slope.shape[:2], *x.shape[-2:]), _CHANNELS_LAST), builder.constant(0))
    channels, windows = slope.shape[1], math.prod(slope.shape[2:])
    for sample in range(slope.shape[0]):
        operands = tuple(
            Access(each.buffer, each.offset + sample * each.strides[0], 0 if each is out else channels, 1)
            for each in (out, slope, places)
        )
        along = math.prod(x.shape[-2:]), 4 * channels
        builder.instructions.append(Instruction(at.SCATTER, 1, windows, channels, operands, along))
    return out
