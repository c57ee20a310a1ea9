"""Takes torch code's normal, uniform and categorical draws from a NumPy generator, on a tape and in torch alike."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

Shape = tuple[int, ...]
Distribution = Callable[[np.random.Generator, Shape], np.ndarray]
Draw = Callable[[Distribution, Shape], Tensor]
_BELOW_ONE = 1 - 2.0**-23  # so that even a rounded product with it lies below the other factor


def normal(generator: np.random.Generator, shape: Shape) -> np.ndarray:
    return generator.standard_normal(shape, np.float32)


def uniform(generator: np.random.Generator, shape: Shape) -> np.ndarray:
    return generator.random(shape, np.float32)


def share(generator: np.random.Generator, shape: Shape) -> np.ndarray:
    return generator.random(shape)


def _normal_(draw: Draw, tensor: Tensor, mean: Any = 0, std: Any = 1) -> Tensor:
    return tensor.copy_(draw(normal, tuple(tensor.shape)) * std + mean)


def _uniform_(draw: Draw, tensor: Tensor, low: Any = 0, to: Any = 1) -> Tensor:
    return tensor.copy_(draw(uniform, tuple(tensor.shape)) * (to - low) + low)


def _filled(empty: Callable[..., Tensor], fill: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def make(draw: Draw, *args: Any, requires_grad: bool = False, **kwargs: Any) -> Tensor:
        return fill(draw, empty(*args, **kwargs)).requires_grad_(requires_grad)

    return make


def _normal(draw: Draw, mean: Any = 0.0, std: Any = 1.0, size: Any = None, **options: Any) -> Tensor:
    """As in torch, no gradient flows through it."""
    tensors = [each for each in (mean, std) if isinstance(each, Tensor)]
    empty = torch.empty_like(torch.broadcast_tensors(*tensors)[0]) if tensors else torch.empty(size, **options)
    with torch.no_grad():
        return _normal_(draw, empty, mean, std)


def _multinomial(draw: Draw, input: Tensor, num_samples: int, replacement: bool = False) -> Tensor:
    """Inverts the cumulative distribution. A choice with no weight is never the first to pass the draw."""
    if num_samples != 1:
        return torch.multinomial(input, num_samples, replacement)
    totals = input.detach().cumsum(-1)
    shares = draw(share, (*input.shape[:-1], 1)).to(input.device).clamp(max=_BELOW_ONE)
    return (totals <= shares * totals[..., -1:]).sum(-1, keepdim=True)


_REDRAWN: dict[Any, Callable[..., Tensor]] = {
    Tensor.normal_: _normal_,
    Tensor.uniform_: _uniform_,
    torch.randn: _filled(torch.empty, _normal_),
    torch.randn_like: _filled(torch.empty_like, _normal_),
    torch.rand: _filled(torch.empty, _uniform_),
    torch.rand_like: _filled(torch.empty_like, _uniform_),
    torch.normal: _normal,
    torch.multinomial: _multinomial,
    Tensor.multinomial: _multinomial,
}


class Drawing(TorchFunctionMode):
    """Other kinds of draw, and those that name a generator, stay torch's."""

    def __init__(self, draw: Draw) -> None:
        super().__init__()
        self._draw = draw

    @classmethod
    def from_generator(cls, generator: np.random.Generator) -> "Drawing":
        return cls(lambda distribution, shape: torch.as_tensor(distribution(generator, shape), dtype=torch.float32))

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _REDRAWN and not (kwargs and kwargs.keys() & {"generator", "out", "from"}):
            return _REDRAWN[func](self._draw, *args, **kwargs or {})
        return func(*args, **kwargs or {})


class DrawnAhead:
    """Stands in for a generator that is asked for these rows in turn, by one of the distributions above."""

    def __init__(self, rows: np.ndarray) -> None:
        self._rows: Iterator[np.ndarray] = iter(rows.astype(np.float32))

    def random(self, *_: Any) -> np.ndarray:
        return next(self._rows)

    standard_normal = random
