"""Minibatches of a recurrent policy's rollout: samples that follow each other, with no padding."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from sb3_contrib.common.recurrent.type_aliases import RNNStates

from rlathlon.algorithms.binding.recurrent import StoredStates
from rlathlon.algorithms.buffers.rollouts import RolloutBatch, RolloutTables

STATES = ("hidden_states_pi", "cell_states_pi", "hidden_states_vf", "cell_states_vf")  # sb3-contrib's names


def flat_states(buffer: Any) -> tuple[np.ndarray, np.ndarray]:
    """In the order of the flattened buffer: (samples, 4, layers, units), and `episode_starts` and `restarts`."""
    steps, envs = buffer.buffer_size, buffer.n_envs
    starts = buffer.episode_starts.reshape(steps, envs).T.ravel()
    states = np.stack([getattr(buffer, name) for name in STATES]).transpose(3, 1, 0, 2, 4)
    states = states.reshape(steps * envs, *states.shape[2:]) * (1 - starts[:, None, None, None])
    return states, np.stack([starts, np.maximum(starts, np.arange(steps * envs) % steps == 0)], axis=1)


def with_states(batch: RolloutBatch, states: torch.Tensor, flags: torch.Tensor) -> RolloutBatch:
    """The batch's rows of `flat_states`."""
    h_pi, c_pi, h_vf, c_vf = states.permute(1, 2, 0, 3)
    both = RNNStates(StoredStates(h_pi, c_pi, flags[:, 1]), StoredStates(h_vf, c_vf, flags[:, 1]))
    return batch._replace(lstm_states=both, episode_starts=flags[:, 0])


class SequenceTables(RolloutTables):
    def __init__(self, buffer: Any, mask_width: int) -> None:
        super().__init__(buffer, mask_width)
        _, layers, _, units = buffer.hidden_state_shape
        self._states, self._flags = torch.zeros(self.size, len(STATES), layers, units), torch.zeros(self.size, 2)
        self.taking = partial(_minibatch, self.taking, self._states, self._flags)

    def fill(self, buffer: Any) -> None:
        self._states.numpy()[...], self._flags.numpy()[...] = flat_states(buffer)
        super().fill(buffer)


def _minibatch(
    take: Callable[[torch.Tensor], RolloutBatch], states: torch.Tensor, flags: torch.Tensor, indices: torch.Tensor
) -> RolloutBatch:
    rows = states.flatten(1).index_select(0, indices).reshape(-1, *states.shape[1:])
    return with_states(take(indices), rows, flags.index_select(0, indices))
