"""One flat vector that torch and the kernels both read and write."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import nn

from rlathlon.algorithms.kernels import mlp
from rlathlon.algorithms.kernels.adam import Adam
from rlathlon.algorithms.kernels.matrix import CACHE_LINE, new_vector
from rlathlon.algorithms.support import UnsupportedError

_ACTIVATIONS: dict[type, int] = {nn.Identity: mlp.IDENTITY, nn.Tanh: mlp.TANH, nn.ReLU: mlp.RELU}


class SharedWeights:
    """Makes torch parameters views of one NumPy vector, so `save` and `predict` see each update with no copy."""

    def __init__(self, parameters: Iterable[nn.Parameter]) -> None:
        self.parameters = list(parameters)
        self._offsets: dict[nn.Parameter, int] = {}
        self._size = 0
        for parameter in self.parameters:
            self._offsets[parameter] = self._size
            self._size += -(-parameter.numel() // CACHE_LINE) * CACHE_LINE
        self.flat = self.zeros()
        for parameter in self.parameters:
            parameter.data = self.view(self.flat, parameter).copy_(parameter.data)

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


class SharedAdam:
    """Makes a torch Adam's moments and step counts views too, so that they travel in SB3's zip."""

    def __init__(self, optimizer: torch.optim.Optimizer, weights: SharedWeights) -> None:
        _require_plain_adam(optimizer, weights.parameters)
        self.optimizer, self.weights = optimizer, weights
        self.gradient = weights.zeros()
        self._moments = {"exp_avg": weights.zeros(), "exp_avg_sq": weights.zeros()}
        self._steps = np.zeros(len(weights.parameters), np.float32)
        for index, parameter in enumerate(weights.parameters):
            views = {name: weights.view(vector, parameter) for name, vector in self._moments.items()}
            views["step"] = torch.from_numpy(self._steps[index : index + 1].reshape(()))
            for name, value in optimizer.state[parameter].items():
                views[name].copy_(torch.as_tensor(value))
            optimizer.state[parameter] = views
        if np.ptp(self._steps) != 0:
            raise UnsupportedError("the optimiser has updated some weights more often than others")

    def is_intact(self) -> bool:
        states = [self.optimizer.state.get(parameter, {}) for parameter in self.weights.parameters]
        return (
            len(self.optimizer.param_groups) == 1
            and self.weights.is_intact()
            and all(
                self.weights.are_views([state.get(name) for state in states], vector)
                for name, vector in self._moments.items()
            )
        )

    def for_kernels(self) -> Adam:
        """With the optimiser's settings as they are now."""
        group = self.optimizer.param_groups[0]
        settings = map(float, (group["lr"], *group["betas"], group["eps"], group["weight_decay"]))
        return Adam(self.weights.flat, self.gradient, *self._moments.values(), self._steps, *settings)  # type: ignore[arg-type]


def _require_plain_adam(optimizer: torch.optim.Optimizer, parameters: list[nn.Parameter]) -> None:
    if type(optimizer) is not torch.optim.Adam:
        raise UnsupportedError(f"the optimiser is {type(optimizer).__name__}")
    # torch's learning-rate schedulers replace `step` on the instance.
    if "step" in vars(optimizer) or optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
        raise UnsupportedError("the optimiser has a hook or a scheduler")
    group = optimizer.param_groups[0]
    if len(optimizer.param_groups) != 1 or list(map(id, group["params"])) != list(map(id, parameters)):
        raise UnsupportedError("the optimiser has its own parameter groups")
    for option in ("amsgrad", "maximize", "decoupled_weight_decay", "differentiable"):
        if group.get(option):
            raise UnsupportedError(f"Adam has {option} set")
