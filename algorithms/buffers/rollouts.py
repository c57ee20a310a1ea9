"""A rollout as tensors from which a tape takes its minibatches."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.preprocessing import is_image_space

from rlathlon.algorithms.binding.inputs import is_whole, parts_of, whole_of

_COLUMNS = ("values", "log_probs", "advantages", "returns")


class RolloutBatch(NamedTuple):
    """SB3's `RolloutBufferSamples`, with the legal actions where the task has masks."""

    observations: Any
    actions: torch.Tensor
    old_values: torch.Tensor
    old_log_prob: torch.Tensor
    advantages: torch.Tensor
    returns: torch.Tensor
    action_masks: torch.Tensor | None = None
    lstm_states: Any = None  # for a recurrent policy, as its methods take them
    episode_starts: torch.Tensor | None = None


class RolloutTables:
    """`whole` is float32 but for pictures, because a tape would convert all of it for each minibatch."""

    def __init__(self, buffer: RolloutBuffer, mask_width: int) -> None:
        self.size = size = buffer.buffer_size * buffer.n_envs
        parts = parts_of(buffer.observation_space)
        types = {key: torch.uint8 if is_image_space(part) else torch.float32 for key, part in parts.items()}
        seen = {key: torch.zeros(size, *shape, dtype=types[key]) for key, shape in parts_of(buffer.obs_shape).items()}
        values, log_probs, advantages, returns = torch.zeros(len(_COLUMNS), size)
        actions = torch.zeros(size, buffer.action_dim)
        masks = torch.ones(size, mask_width) if mask_width else None
        self.whole = RolloutBatch(whole_of(seen), actions, values, log_probs, advantages, returns, masks)
        whole_numbers = frozenset(key for key, part in parts.items() if is_whole(part))
        self.taking: Callable[[torch.Tensor], RolloutBatch] = partial(_minibatch, self.whole, whole_numbers)
        self._seen = {key: part.numpy() for key, part in seen.items()}
        self._others = {name: part.numpy() for name, part in zip(("actions", *_COLUMNS), self.whole[1:6], strict=True)}

    def fill(self, buffer: Any) -> None:
        """In SB3's order, environment by environment. The buffer is flattened as SB3's `get` does it."""
        if not buffer.generator_ready:
            seen = {key: buffer.swap_and_flatten(part) for key, part in parts_of(buffer.observations).items()}
            buffer.observations, buffer.generator_ready = whole_of(seen), True
            for name in self._others:
                setattr(buffer, name, buffer.swap_and_flatten(getattr(buffer, name)))
        for key, part in parts_of(buffer.observations).items():
            self._seen[key][...] = part.reshape(self._seen[key].shape)
        for name, table in self._others.items():
            table[...] = getattr(buffer, name).reshape(table.shape)
        if self.whole.action_masks is not None:
            self.whole.action_masks.numpy()[...] = buffer.swap_and_flatten(np.asarray(buffer.action_masks))


def _minibatch(whole: RolloutBatch, whole_numbers: frozenset[str | None], indices: torch.Tensor) -> RolloutBatch:
    seen = {key: part.index_select(0, indices) for key, part in parts_of(whole.observations).items()}
    seen = {key: part.long() if key in whole_numbers else part for key, part in seen.items()}
    masks = None if whole.action_masks is None else whole.action_masks.index_select(0, indices).bool()
    return RolloutBatch(whole_of(seen), *(column.index_select(0, indices) for column in whole[1:6]), masks)  # type: ignore[call-arg]
