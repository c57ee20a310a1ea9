"""A torch optimiser whose state the kernels update in place."""

from collections.abc import Sequence
from itertools import chain
from operator import is_

import numpy as np
import torch

from rlathlon.algorithms.binding.flat_weights import FlatWeights
from rlathlon.algorithms.binding.limits import UnsupportedError
from rlathlon.algorithms.kernels.optimizers import Optimizer

_NO_MOMENT = np.empty(0, np.float32)
_UNSUPPORTED_OPTIONS = ("amsgrad", "maximize", "decoupled_weight_decay", "differentiable", "momentum", "centered")


class SharedOptimizer:
    """Makes the moments and step counts of Adam or RMSprop views too, so that they travel in SB3's zip.

    With `updated`, only those parameters ever get a gradient, and only they have a state.
    """

    def __init__(
        self, optimizer: torch.optim.Optimizer, weights: FlatWeights, updated: Sequence[torch.Tensor] | None = None
    ) -> None:
        _require_plain(optimizer, weights.parameters)
        if updated is not None and optimizer.param_groups[0]["weight_decay"]:
            raise UnsupportedError("the optimiser has weight decay")
        self._optimizer, self.weights, self.gradient = optimizer, weights, weights.zeros()
        self._is_adam = type(optimizer) is torch.optim.Adam
        self._first, self._second = weights.zeros() if self._is_adam else _NO_MOMENT, weights.zeros()
        of_adam = {"exp_avg": self._first, "exp_avg_sq": self._second}
        moments = of_adam if self._is_adam else {"square_avg": self._second}
        parameters = weights.parameters if updated is None else updated
        self._steps = np.zeros(len(parameters), np.float32)
        for index, parameter in enumerate(parameters):
            views = {name: weights.view(vector, parameter) for name, vector in moments.items()}
            views["step"] = torch.from_numpy(self._steps[index : index + 1].reshape(()))
            for name, value in optimizer.state[parameter].items():
                views[name].copy_(torch.as_tensor(value))
            optimizer.state[parameter] = views
        if np.ptp(self._steps) != 0:
            raise UnsupportedError("the optimiser has updated some weights more often than others")
        self._tensors = self._state_tensors()

    def is_intact(self) -> bool:
        tensors = self._state_tensors()
        same_state = len(tensors) == len(self._tensors) and all(map(is_, tensors, self._tensors))
        return same_state and self.weights.is_intact() and len(self._optimizer.param_groups) == 1

    def for_kernels(self) -> Optimizer:
        """With the optimiser's settings as they are now."""
        group = self._optimizer.param_groups[0]
        beta1, beta2 = group["betas"] if self._is_adam else (0, group["alpha"])
        return Optimizer(
            self.weights.flat, self.gradient, self._first, self._second, self._steps,
            float(group["lr"]), float(beta1), float(beta2), float(group["eps"]), float(group["weight_decay"]),
        )  # fmt: skip

    def _state_tensors(self) -> list[torch.Tensor]:
        return list(chain.from_iterable(map(dict.values, self._optimizer.state.values())))


def _require_plain(optimizer: torch.optim.Optimizer, parameters: list[torch.Tensor]) -> None:
    if type(optimizer) not in (torch.optim.Adam, torch.optim.RMSprop):
        raise UnsupportedError(f"the optimiser is {type(optimizer).__name__}")
    # torch's learning-rate schedulers replace `step` on the instance.
    if "step" in vars(optimizer) or optimizer._optimizer_step_pre_hooks or optimizer._optimizer_step_post_hooks:
        raise UnsupportedError("the optimiser has a hook or a scheduler")
    group = optimizer.param_groups[0]
    if len(optimizer.param_groups) != 1 or list(map(id, group["params"])) != list(map(id, parameters)):
        raise UnsupportedError("the optimiser has its own parameter groups")
    for option in filter(group.get, _UNSUPPORTED_OPTIONS):
        raise UnsupportedError(f"the optimiser has {option} set")
