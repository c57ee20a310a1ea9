"""Masks an ActorCriticPolicy's logits while SB3's own on-policy code collects and trains."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.policies import ActorCriticPolicy

from rlathlon.algorithms.kernels.acting import FORBIDDEN
from rlathlon.algorithms.masks import MaskReader


@contextmanager
def masked_collection(policy: ActorCriticPolicy, read: MaskReader) -> Iterator[list[np.ndarray]]:
    """Gives the list that gets each step's masks. A callback's `predict` does not call the policy, so it is spared."""
    seen: list[np.ndarray] = []
    with _masking_next_pass(policy) as pending:

        def before_acting(*_: Any) -> None:
            seen.append(read())
            pending.append(seen[-1])

        with policy.register_forward_pre_hook(before_acting):
            yield seen


@contextmanager
def masked_training(policy: ActorCriticPolicy, buffer: RolloutBuffer, legal: np.ndarray) -> Iterator[None]:
    """`legal` has a row for each sample of the flattened buffer."""
    get_samples = buffer._get_samples
    with _masking_next_pass(policy) as pending:

        def get_masked_samples(indices: np.ndarray, *args: Any) -> Any:
            pending[:] = [legal[indices]]
            return get_samples(indices, *args)

        vars(buffer)["_get_samples"] = get_masked_samples
        try:
            yield
        finally:
            del vars(buffer)["_get_samples"]


@contextmanager
def _masking_next_pass(policy: ActorCriticPolicy) -> Iterator[list[np.ndarray]]:
    pending: list[np.ndarray] = []

    def mask(module: Any, inputs: Any, logits: torch.Tensor) -> torch.Tensor:
        if not pending:
            return logits
        return logits.masked_fill(~torch.as_tensor(pending.pop(), device=logits.device), FORBIDDEN)

    with policy.action_net.register_forward_hook(mask):
        yield pending
