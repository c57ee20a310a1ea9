"""How new a state is, or how unsure its values are. Each signal is 1 for every state before any learning."""

import copy
import math
from typing import NamedTuple

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from rlathlon.tape.stepping import descend

_HIDDEN, _OUTPUTS, _CLIP = 64, 32, 5.0
_LEAST_SPREAD = 0.2  # as a share of the widest input's. One that has not changed yet would divide by zero
_UPDATES_BETWEEN_COPIES, _MASKS = 200, 4096


class Standardiser:
    def __init__(self, observations: np.ndarray) -> None:
        rows = observations.reshape(len(observations), -1).astype(np.float32)
        spread = rows.std(axis=0)
        self._mean, self._spread = rows.mean(axis=0), np.maximum(spread, _LEAST_SPREAD * (spread.max() or 1))

    def __call__(self, observations: np.ndarray) -> torch.Tensor:
        rows = (observations.reshape(len(observations), -1).astype(np.float32) - self._mean) / self._spread
        return torch.from_numpy(rows.clip(-_CLIP, _CLIP))


def _network(inputs: int, outputs: int, generator: np.random.Generator) -> nn.Sequential:
    """With He's weights from a generator of its own, so that the learner's draws stay as they are."""
    with torch.random.fork_rng(devices=[]):
        first, last = nn.Linear(inputs, _HIDDEN), nn.Linear(_HIDDEN, outputs)
    for layer in (first, last):
        weights = generator.standard_normal(layer.weight.shape, np.float32) * math.sqrt(2 / layer.in_features)
        layer.weight.data.copy_(torch.from_numpy(weights))
        layer.bias.data.copy_(torch.from_numpy(generator.normal(0, 0.1, layer.out_features)))
    return nn.Sequential(first, nn.ReLU(), last)


class Novelty:
    """Random network distillation (Burda et al. 2019). The targets are signs and the predictor starts at zero."""

    def __init__(self, inputs: int, learning_rate: float, generator: np.random.Generator) -> None:
        self._fixed = _network(inputs, _OUTPUTS, generator).requires_grad_(False)
        self._predictor = _network(inputs, _OUTPUTS, generator)
        # Or the targets of all states would share much, and learning one would explain the others away.
        self._fixed[1] = nn.Tanh()
        for part in self._predictor[2].parameters():
            nn.init.zeros_(part)
        self._optimizer = torch.optim.Adam(self._predictor.parameters(), learning_rate, fused=True)

    def __call__(self, rows: torch.Tensor) -> np.ndarray:
        with torch.no_grad():
            return self._misses(rows).square().mean(dim=1).numpy()

    def learn(self, rows: torch.Tensor) -> None:
        descend(self._optimizer, self._misses(rows).square().mean())

    def forget(self, rows: torch.Tensor) -> None:
        descend(self._optimizer, (1 - self._misses(rows).abs().mean(dim=1)).square().mean())

    def _misses(self, rows: torch.Tensor) -> torch.Tensor:
        return self._predictor(rows) - self._fixed(rows).sign()  # type: ignore[no-any-return]


class Experience(NamedTuple):
    slots: np.ndarray
    rows: torch.Tensor
    actions: torch.Tensor
    rewards: torch.Tensor
    discounts: torch.Tensor
    next_rows: torch.Tensor


class Disagreement:
    """Q-heads on one trunk, each with its own targets and its own half of replay (Da Silva et al. 2020).

    The signal is their variance, averaged over the actions, as a share of what it was in that state at first.
    """

    def __init__(
        self, inputs: int, actions: int, heads: int, learning_rate: float, generator: np.random.Generator
    ) -> None:
        self._online, self._shape = _network(inputs, heads * actions, generator), (-1, heads, actions)
        self._first, self._target = (copy.deepcopy(self._online).requires_grad_(False) for _ in range(2))
        self._optimizer = torch.optim.Adam(self._online.parameters(), learning_rate, fused=True)
        self._masks, self._updates = torch.from_numpy(generator.random((_MASKS, heads)) < 0.5), 0

    def __call__(self, rows: torch.Tensor) -> np.ndarray:
        with torch.no_grad():
            now = self._online(rows).view(self._shape).var(dim=1).mean(dim=1)
            at_first = self._first(rows).view(self._shape).var(dim=1).mean(dim=1)
        return np.asarray(now / at_first)

    def learn(self, batch: Experience) -> None:
        ahead = self._target(batch.next_rows).view(self._shape).amax(dim=2)
        values = self._online(batch.rows).view(self._shape)[torch.arange(len(ahead)), :, batch.actions]
        targets = batch.rewards[:, None] + batch.discounts[:, None] * ahead
        losses = functional.smooth_l1_loss(values, targets, reduction="none")
        descend(self._optimizer, (losses * self._masks[batch.slots % _MASKS]).mean())
        self._updates += 1
        if self._updates % _UPDATES_BETWEEN_COPIES == 0:
            self._target.load_state_dict(self._online.state_dict())
