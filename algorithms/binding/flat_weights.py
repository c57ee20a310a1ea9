"""Torch parameters laid out in the one flat vector that the kernels work on."""

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, Self

import numpy as np
import torch
from torch import nn

from rlathlon.algorithms.binding.limits import UnsupportedError
from rlathlon.algorithms.kernels import activations, mlp
from rlathlon.algorithms.kernels.matrix import CACHE_LINE

_ACTIVATIONS: dict[type, int] = {
    nn.Identity: activations.IDENTITY,
    nn.Tanh: activations.TANH,
    nn.ReLU: activations.RELU,
    nn.ELU: activations.ELU,
}
_requires_grad = attrgetter("requires_grad")


def _addresses(tensors: Iterable[torch.Tensor]) -> list[int]:
    return list(map(torch.Tensor.data_ptr, tensors))


class FlatWeights:
    """A copy of the parameters, until `share()`.

    `followed_by` puts a parameter directly behind another, so that two layers with one input can run as one.
    """

    def __init__(
        self, parameters: Iterable[torch.Tensor], followed_by: Mapping[torch.Tensor, torch.Tensor] | None = None
    ) -> None:
        self.parameters = list(parameters)
        self._offsets: dict[torch.Tensor, int] = {}
        self._in_networks: set[torch.Tensor] = set()
        self._addresses: list[int] = []
        self._size = 0
        for parameter in self.parameters:
            if parameter not in self._offsets:
                self._size += -self._size % CACHE_LINE
                self._place(parameter)
                if followed_by and parameter in followed_by:
                    self._place(followed_by[parameter])
                    self._in_networks.add(followed_by[parameter])
        self.flat = self.zeros()
        for parameter in self.parameters:
            self.view(self.flat, parameter).copy_(parameter.data)

    def _place(self, parameter: torch.Tensor) -> None:
        self._offsets[parameter] = self._size
        self._size += parameter.numel()

    def share(self) -> Self:
        """Make the parameters views of the vector, so that `save` and `predict` see each update with no copy."""
        for parameter in self.parameters:
            parameter.data = self.view(self.flat, parameter)
        self._addresses = _addresses(self.parameters)
        return self

    def is_intact(self) -> bool:
        """Whether they still are such views. `.to()`, `vector_to_parameters` and the like rebind them silently."""
        return _addresses(self.parameters) == self._addresses and all(map(_requires_grad, self.parameters))

    def zeros(self) -> np.ndarray:
        """A new vector with the same layout, starting at a cache line."""
        block = np.zeros(self._size + CACHE_LINE, np.float32)
        start = -(block.ctypes.data // 4) % CACHE_LINE
        return block[start : start + self._size]

    def view(self, vector: np.ndarray, parameter: torch.Tensor) -> torch.Tensor:
        start = self._offsets[parameter]
        return torch.from_numpy(vector[start : start + parameter.numel()].reshape(parameter.shape))

    def use(self, parameter: torch.Tensor) -> int:
        """The parameter's offset, for a kernel that computes with it."""
        if parameter in self._in_networks or parameter not in self._offsets:
            raise UnsupportedError("layers share their weights")
        self._in_networks.add(parameter)
        return self._offsets[parameter]

    def require_all_used(self) -> None:
        if len(self._in_networks) != len(self.parameters):
            raise UnsupportedError("the policy has weights outside its layers")

    def network(self, modules: Sequence[Any]) -> np.ndarray:
        """The kernels' table (see `kernels.mlp`) for a chain of linear layers, layer norms and activations."""
        layers: list[np.ndarray] = []
        for module in modules:
            kind, is_open = type(module), bool(layers) and layers[-1][mlp.ACTIVATION] == activations.IDENTITY
            if kind is nn.Linear and module.bias is not None:
                layer = np.zeros(mlp.COLUMNS, np.int64)
                layer[[mlp.INPUTS, mlp.OUTPUTS, mlp.GAIN]] = module.in_features, module.out_features, -1
                layer[[mlp.WEIGHT, mlp.BIAS]] = self.use(module.weight), self.use(module.bias)
                layer[mlp.INPUT_ROW] = layers[-1][mlp.OUTPUT_ROW] if layers else 0
                layer[mlp.OUTPUT_ROW] = layer[mlp.INPUT_ROW] + module.in_features
                layers.append(layer)
            elif is_open and layers[-1][mlp.GAIN] < 0 and _is_plain_layer_norm(module):
                layers[-1][[mlp.GAIN, mlp.SHIFT]] = self.use(module.weight), self.use(module.bias)
                layers[-1][mlp.OUTPUT_ROW] += layers[-1][mlp.OUTPUTS] + 1
            elif is_open and kind in _ACTIVATIONS and getattr(module, "alpha", 1) == 1:
                layers[-1][mlp.ACTIVATION] = _ACTIVATIONS[kind]
            else:
                raise UnsupportedError(f"the network has a {kind.__name__} layer")
        return np.array(layers, np.int64).reshape(-1, mlp.COLUMNS)


def _is_plain_layer_norm(module: nn.Module) -> bool:
    return type(module) is nn.LayerNorm and module.eps == activations.LAYER_NORM_EPSILON and module.bias is not None
