"""Torch parameters laid out in the one flat vector that the kernels work on."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
import torch
from torch import nn

from rlathlon.algorithms.kernels import mlp
from rlathlon.algorithms.kernels.matrix import CACHE_LINE, new_vector
from rlathlon.algorithms.support import UnsupportedError

_ACTIVATIONS: dict[type, int] = {nn.Identity: mlp.IDENTITY, nn.Tanh: mlp.TANH, nn.ReLU: mlp.RELU}


class FlatWeights:
    """A copy of the parameters, until `share()`."""

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        self.parameters = list(parameters)
        self._offsets: dict[nn.Parameter, int] = {}
        self._size = 0
        for parameter in self.parameters:
            self._offsets[parameter] = self._size
            self._size += -(-parameter.numel() // CACHE_LINE) * CACHE_LINE
        self.flat = self.zeros()
        for parameter in self.parameters:
            self.view(self.flat, parameter).copy_(parameter.data)

    def share(self) -> Self:
        """Make the parameters views of the vector, so that `save` and `predict` see each update with no copy."""
        for parameter in self.parameters:
            parameter.data = self.view(self.flat, parameter)
        return self

    def zeros(self) -> np.ndarray:
        """A new vector with the same layout."""
        vector = new_vector(self._size)
        vector.fill(0)
        return vector

    def offset(self, parameter: nn.Parameter) -> int:
        return self._offsets[parameter]

    def view(self, vector: np.ndarray, parameter: nn.Parameter) -> torch.Tensor:
        start = self._offsets[parameter]
        return torch.from_numpy(vector[start : start + parameter.numel()].reshape(parameter.shape))

    def are_views(self, tensors: Iterable[torch.Tensor | None], vector: np.ndarray) -> bool:
        """Whether `tensors`, one per parameter, still lie in `vector`. `.to()` and the like rebind them silently."""
        base = vector.ctypes.data
        return all(
            tensor is not None and tensor.data_ptr() == base + 4 * offset
            for tensor, offset in zip(tensors, self._offsets.values(), strict=True)
        )

    def is_intact(self) -> bool:
        return self.are_views(self.parameters, self.flat) and all(p.requires_grad for p in self.parameters)

    def network(self, modules: Sequence[nn.Module]) -> np.ndarray:
        """The kernels' table (see `kernels.mlp`) for a chain of linear layers and activations."""
        layers: list[list[int]] = []
        first_row = 0
        for module in modules:
            if type(module) is nn.Linear and module.bias is not None:
                weight, bias = self._offsets[module.weight], self._offsets[module.bias]  # type: ignore[index]
                layers.append([module.in_features, module.out_features, weight, bias, mlp.IDENTITY, first_row])
                first_row += module.in_features
            elif type(module) in _ACTIVATIONS and layers and layers[-1][mlp.ACTIVATION] == mlp.IDENTITY:
                layers[-1][mlp.ACTIVATION] = _ACTIVATIONS[type(module)]
            else:
                raise UnsupportedError(f"the network has a {type(module).__name__} layer")
        return np.array(layers, np.int64)
