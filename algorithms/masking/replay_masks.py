"""The legal actions in each stored transition's next state, for DQN's target."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.buffers import ReplayBuffer

from rlathlon.algorithms.buffers.replay import last_slots
from rlathlon.algorithms.masking.masks import legal_rows
from rlathlon.common.info_keys import ACTION_MASK


def store_next_masks(buffer: Any, legal: np.ndarray, infos: Sequence[dict[str, Any]] = ()) -> None:
    """For the transitions just added. Where an episode has ended, `legal` is already the next one's."""
    # Kept on the buffer, so that they are saved and loaded with it. Inverted, so that untouched rows allow anything.
    if not hasattr(buffer, "next_illegal"):
        buffer.next_illegal = np.zeros((buffer.buffer_size, *legal.shape), bool)
    newest = (buffer.pos - 1) % buffer.buffer_size
    row = buffer.next_illegal[newest]
    np.logical_not(legal, out=row)
    for env, info in enumerate(infos):
        if buffer.dones[newest, env]:
            row[env] = ~legal_rows(info[ACTION_MASK], (1, -1))[0] if ACTION_MASK in info else False


def next_masks(buffer: ReplayBuffer, slots: np.ndarray) -> np.ndarray | None:
    """Of the states that these slots bootstrap from. None if no masks were ever stored."""
    table = getattr(buffer, "next_illegal", None)
    return None if table is None else ~table.reshape(-1, table.shape[2])[last_slots(buffer, slots)]
