"""A transition as one row of numbers, which is what the networks that tell the domains apart read.

A row leaves out the `desired_goal`. The physics does not depend on it, and hindsight replay swaps it for an achieved
one, which a classifier would take for a sign of the next state.
"""

from typing import Any

import torch
from gymnasium import spaces

from rlathlon.algorithms.binding.inputs import parts_of
from rlathlon.algorithms.buffers.replay import ReplayBatch


def state_size(space: spaces.Space[Any]) -> int:
    return sum(map(spaces.flatdim, _state_parts(space)))


def rows_of(observations: Any, actions: torch.Tensor, next_observations: Any) -> torch.Tensor:
    return torch.cat([*_state_parts(observations), actions, *_state_parts(next_observations)], dim=1)


def transition_rows(batch: ReplayBatch) -> torch.Tensor:
    """The state, the action and the next state, side by side."""
    return rows_of(batch.observations, batch.actions, batch.next_observations)


def _state_parts(observations: Any) -> list[Any]:
    parts = parts_of(observations)
    return [parts[key] for key in sorted(parts, key=str) if key != "desired_goal"]
