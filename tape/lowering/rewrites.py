"""Operators in terms of others, where torch has no decomposition, or one that is slow on a tape.

Each returns NotImplemented for arguments that it leaves to `operators.py` or to torch's decomposition.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from rlathlon.tape.errors import UnsupportedError

aten: Any = torch.ops.aten
_MEAN = 1  # among the reductions of a loss


def _var_mean(
    x: Tensor, dim: Any = None, unbiased: bool = True, keepdim: bool = False, *, correction: Any = None
) -> Any:
    dim, unbiased = (None, dim) if isinstance(dim, bool) else (dim, unbiased)  # one overload has no `dim`
    mean = x.mean(dim, keepdim=True)
    squares = (x - mean).square().sum(dim, keepdim=keepdim)
    freedom = x.numel() // mean.numel() - (unbiased if correction is None else correction)
    return squares / max(freedom, 0), mean.reshape(squares.shape)


def _is_mask(index: Tensor | None) -> bool:
    return index is not None and index.dtype in (torch.bool, torch.uint8)


def _index(x: Tensor, indices: Sequence[Tensor | None]) -> Any:
    if any(map(_is_mask, indices)):
        raise UnsupportedError("indexes with a mask, so that a shape depends on the data")
    return NotImplemented


def _index_put(x: Tensor, indices: Sequence[Any], values: Tensor, accumulate: bool = False) -> Any:
    if len(indices) == 1 and _is_mask(mask := indices[0]) and values.numel() == 1 and not accumulate:
        return torch.where(mask.bool().reshape(*mask.shape, *[1] * (x.dim() - mask.dim())), values.reshape(()), x)
    return _index(x, indices)


def _of_truth_values(logical: Callable[..., Tensor]) -> Callable[..., Any]:
    def rewrite(x: Tensor, *others: Any) -> Any:
        operands = [torch.as_tensor(each) for each in (x, *others)]
        if any(each.dtype != torch.bool for each in operands):
            raise UnsupportedError("works on the bits of integers")
        return logical(*operands)

    return rewrite


def _placed(view: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The gradient of a view."""

    def rewrite(slope: Tensor, shape: Sequence[int], *where: Any) -> Tensor:
        view(whole := slope.new_zeros(shape), *where).copy_(slope)
        return whole

    return rewrite


def _flip(x: Tensor, dims: Sequence[int]) -> Tensor:
    for dim in dims if x.dim() else ():
        x = x.index_select(dim, torch.arange(x.shape[dim] - 1, -1, -1))
    return x.clone()


def _batch_norm(
    x: Tensor, gain: Any, shift: Any, mean: Any, variance: Any, training: bool, momentum: float, epsilon: float
) -> tuple[Tensor, Tensor, Tensor]:
    """torch's schema does not say that this one writes to its arguments."""
    shape, count = (1, -1, *[1] * (x.dim() - 2)), x.numel() // x.shape[1]
    if training:
        own_variance, own_mean = _var_mean(x, [0, *range(2, x.dim())], correction=0)
        if mean is not None:
            mean.lerp_(own_mean, momentum)
            variance.lerp_(own_variance * (count / (count - 1)), momentum)
        mean, variance = own_mean, own_variance
    scale = (variance + epsilon).rsqrt()
    y = (x - mean.reshape(shape)) * scale.reshape(shape)
    y = y if gain is None else y * gain.reshape(shape)
    y = y if shift is None else y + shift.reshape(shape)
    return (y, mean, scale) if training else (y, x.new_empty(0), x.new_empty(0))


def _logsumexp(x: Tensor, dim: Any, keepdim: bool = False) -> Tensor:
    largest = x.amax(dim, keepdim=True)
    largest = largest.masked_fill(largest.isinf(), 0)
    result = (x - largest).exp().sum(dim, keepdim=True).log() + largest
    return result if keepdim else result.squeeze(dim)


def _topk(x: Tensor, k: int, dim: int = -1, largest: bool = True, sorted: bool = True) -> Any:
    return tuple(part.narrow(dim, 0, k).clone() for part in x.sort(dim=dim, descending=largest, stable=True))


def _smooth_l1_slope(slope: Tensor, x: Tensor, target: Tensor, reduction: int, beta: float) -> Any:
    """torch's decomposition turns NaN into 0, which would hide a divergence."""
    if not beta:
        return NotImplemented
    return slope * ((x - target) / beta).clamp(-1, 1) / (x.numel() if reduction == _MEAN else 1)


def _tiling_window(kernel: Sequence[int], stride: Sequence[int], padding: Sequence[int], rounds_up: bool) -> Any:
    """Its height and width, if the windows lie side by side."""
    window, steps = ((each[0], each[-1]) for each in (kernel, stride or kernel))
    return window if window == steps and not any(padding) and not rounds_up else None


def _in_windows(x: Tensor, window: Sequence[int]) -> Tensor:
    """A view, whose last four axes are the windows' rows, the rows within one, and the same for columns."""
    rows, columns = x.shape[-2] // window[0], x.shape[-1] // window[1]
    covered = x[..., : rows * window[0], : columns * window[1]]
    return covered.view(*x.shape[:-2], rows, window[0], columns, window[1])


def _average_pool(
    x: Tensor,
    kernel: Any,
    stride: Any = (),
    padding: Any = (),
    rounds_up: bool = False,
    _: bool = True,
    divisor: Any = None,
) -> Any:
    if (window := _tiling_window(kernel, stride, padding, rounds_up)) is None:
        return NotImplemented
    return _in_windows(x, window).sum((-3, -1)) / (divisor or math.prod(window))


def _average_pool_slope(
    slope: Tensor, x: Tensor, kernel: Any, stride: Any, padding: Any, rounds_up: bool, _: bool, divisor: Any
) -> Any:
    if (window := _tiling_window(kernel, stride, padding, rounds_up)) is None:
        return NotImplemented
    _in_windows(whole := torch.zeros_like(x), window).copy_(slope[..., None, :, None] / (divisor or math.prod(window)))
    return whole


REWRITES: dict[str, Callable[..., Any]] = {
    "var_mean": _var_mean,
    "var": lambda *args, **kwargs: _var_mean(*args, **kwargs)[0],
    "std": lambda *args, **kwargs: _var_mean(*args, **kwargs)[0].sqrt(),
    "index": _index,
    "index_put": _index_put,
    "bitwise_not": _of_truth_values(torch.logical_not),
    "bitwise_and": _of_truth_values(torch.logical_and),
    "bitwise_or": _of_truth_values(torch.logical_or),
    "bitwise_xor": _of_truth_values(torch.logical_xor),
    "slice_backward": _placed(aten.slice),
    "select_backward": _placed(aten.select),
    "smooth_l1_loss_backward": _smooth_l1_slope,
    # In torch 2.8, the decompositions of these two branch on data.
    "isinf": lambda x: x.abs() == math.inf,
    "logsumexp": _logsumexp,
    "topk": _topk,
    "flip": _flip,
    "avg_pool2d": _average_pool,
    "avg_pool2d_backward": _average_pool_slope,
    "native_batch_norm": _batch_norm,
    "mv": lambda matrix, vector: matrix.mm(vector.unsqueeze(1)).squeeze(1),
    "dot": lambda x, y: (x * y).sum(),
    "lerp": lambda x, y, share: x + share * (y - x),
    "embedding": lambda table, index, *_: table.index_select(0, index.reshape(-1)).reshape(*index.shape, -1),
}
