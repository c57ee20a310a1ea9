"""Lets sb3-contrib's recurrent policy be traced. Its own way through a sequence branches on the data."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import torch
from sb3_contrib.common.recurrent.policies import RecurrentActorCriticPolicy
from torch import nn

from rlathlon.algorithms.binding.limits import require_not_overridden
from rlathlon.tape.recurrent import require_plain_lstm, run_lstm, step_lstm


class StoredStates(NamedTuple):
    """For each sample, the state from before its step: (layers, samples, units). It is 0 as an episode starts."""

    h: torch.Tensor
    c: torch.Tensor
    restarts: torch.Tensor  # 1 where the sample before is of another episode, so that the stored state is used


def require_traceable(policy: RecurrentActorCriticPolicy) -> None:
    """Raises UnsupportedError."""
    require_not_overridden(policy, "_process_sequence")
    for lstm in filter(None, (policy.lstm_actor, policy.lstm_critic)):
        require_plain_lstm(lstm)


@contextmanager
def our_sequences(policy: Any) -> Iterator[None]:
    """Within it, the policy's methods take `StoredStates`, or a state for each sample's single step."""
    policy._process_sequence = _process_sequence
    try:
        yield
    finally:
        del policy._process_sequence


def _process_sequence(features: torch.Tensor, states: Any, episode_starts: torch.Tensor, lstm: nn.LSTM) -> Any:
    if isinstance(states, StoredStates):
        return run_lstm(lstm, features, *states), states
    h, c = step_lstm(lstm, features, *((1 - episode_starts)[:, None] * part for part in states))
    return h[-1], (h, c)
