"""Masks an ActorCriticPolicy's logits while on-policy code collects and trains."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.policies import ActorCriticPolicy

from rlathlon.algorithms.masking.masks import MaskReader

# Finite, so that a probability of zero times its logarithm is zero.
FORBIDDEN = -1e30


def masked_logits(policy: ActorCriticPolicy, legal: torch.Tensor | None) -> AbstractContextManager[object]:
    """Within it, every pass over as many samples as `legal` has rows is masked."""
    if legal is None:
        return nullcontext()
    return policy.action_net.register_forward_hook(
        lambda _, __, logits: logits.masked_fill(~legal, FORBIDDEN) if logits.shape == legal.shape else logits
    )


@contextmanager
def masked_collection(policy: ActorCriticPolicy, read: MaskReader) -> Iterator[list[np.ndarray]]:
    """Gives the list that gets each step's masks. A callback's `predict` does not call the policy, so it is spared."""
    seen: list[np.ndarray] = []
    pending: list[np.ndarray] = []

    def before_acting(*_: Any) -> None:
        seen.append(read())
        pending.append(seen[-1])

    def mask(module: Any, inputs: Any, logits: torch.Tensor) -> torch.Tensor:
        return _masked(logits, pending.pop()) if pending else logits

    with policy.register_forward_pre_hook(before_acting), policy.action_net.register_forward_hook(mask):
        yield seen


class MaskedUpdate:
    """While it is on, a pass over the latest of the buffer's minibatches, or over the whole buffer, is masked.

    `legal` is (steps, envs, actions). `stride` is TRPO's, which takes every so many samples of a minibatch.
    """

    def __init__(self, policy: ActorCriticPolicy, buffer: RolloutBuffer, legal: np.ndarray, stride: int) -> None:
        self.was_used = False
        self._policy, self._buffer, self._legal, self._stride = policy, buffer, legal, stride
        self._flattened = buffer.swap_and_flatten(legal)
        self.of_minibatch: np.ndarray | None = None
        self._undo, self._is_on = ExitStack(), False

    def switch_on(self) -> None:
        buffer, get, get_samples = self._buffer, self._buffer.get, self._buffer._get_samples

        def minibatches(*args: Any, **kwargs: Any) -> Iterator[Any]:
            try:
                yield from get(*args, **kwargs)
            finally:
                self.of_minibatch = None

        def samples(indices: np.ndarray, *args: Any, **kwargs: Any) -> Any:
            self.of_minibatch = self._flattened[indices]
            return get_samples(indices, *args, **kwargs)

        for name, stand_in in (("get", minibatches), ("_get_samples", samples)):
            setattr(buffer, name, stand_in)
            self._undo.callback(delattr, buffer, name)
        # A function, and no bound method: a copy of the policy must not take a copy of the buffer along.
        hook = self._policy.action_net.register_forward_hook(lambda module, inputs, logits: self._mask(logits))
        self._undo.enter_context(hook)
        self._is_on = True

    def switch_off(self) -> None:
        self._undo.close()
        self._is_on = False

    def _mask(self, logits: torch.Tensor) -> torch.Tensor:
        if not self._is_on:  # in a copy of the policy that has outlived the update
            return logits
        whole = self._flattened if self._buffer.generator_ready else self._legal.reshape(self._flattened.shape)
        minibatch = () if self.of_minibatch is None else (self.of_minibatch, self.of_minibatch[:: self._stride])
        for legal in (*minibatch, whole):
            if legal.shape == logits.shape:
                self.was_used = True
                return _masked(logits, legal)
        return logits


def _masked(logits: torch.Tensor, legal: np.ndarray) -> torch.Tensor:
    return logits.masked_fill(~torch.as_tensor(legal, device=logits.device), FORBIDDEN)
