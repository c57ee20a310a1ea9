"""A torch optimiser whose state the kernels update in place."""

import numpy as np
import torch
from torch import nn

from rlathlon.algorithms.flat_weights import FlatWeights
from rlathlon.algorithms.kernels.adam import Adam
from rlathlon.algorithms.support import UnsupportedError


class SharedAdam:
    """Makes a torch Adam's moments and step counts views too, so that they travel in SB3's zip."""

    def __init__(self, optimizer: torch.optim.Optimizer, weights: FlatWeights) -> None:
        _require_plain_adam(optimizer, weights.parameters)
        self.torch_optimizer, self.weights = optimizer, weights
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
        states = [self.torch_optimizer.state.get(parameter, {}) for parameter in self.weights.parameters]
        return (
            len(self.torch_optimizer.param_groups) == 1
            and self.weights.is_intact()
            and all(
                self.weights.are_views([state.get(name) for state in states], vector)
                for name, vector in self._moments.items()
            )
        )

    def for_kernels(self) -> Adam:
        """With the optimiser's settings as they are now."""
        group = self.torch_optimizer.param_groups[0]
        first, second = self._moments.values()
        settings = map(float, (group["lr"], *group["betas"], group["eps"], group["weight_decay"]))
        return Adam(self.weights.flat, self.gradient, first, second, self._steps, *settings)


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
