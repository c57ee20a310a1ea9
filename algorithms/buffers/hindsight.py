"""Draws from SB3's `HerReplayBuffer` by its own rules (Andrychowicz et al. 2017), without its search of every slot."""

import warnings
from functools import partial
from typing import Any

import numpy as np
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.her import GoalSelectionStrategy

from rlathlon.algorithms.buffers.replay import ReplayBatches, uniform_slots

_TRIES = 20


def has_an_episode(buffer: HerReplayBuffer) -> bool:
    """One that has ended. Only those are sampled."""
    latest = buffer.ep_length[buffer._current_ep_start - 1, np.arange(buffer.n_envs)]
    return bool(latest.any())


def has_samples(buffer: ReplayBuffer) -> bool:
    return has_an_episode(buffer) if isinstance(buffer, HerReplayBuffer) else buffer.size() > 0


def cut_episodes(buffer: ReplayBuffer | None) -> None:
    """Before its environments are reset. Or the next episode would count as the rest of this one, and lend it goals."""
    if isinstance(buffer, HerReplayBuffer):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The last trajectory")  # its advice is for `load_replay_buffer`
            buffer.truncate_last_trajectory()


def draw_rows(
    batches: ReplayBatches,
    buffer: ReplayBuffer,
    generator: np.random.Generator,
    size: int,
    normalizer: Any,
    start: int = 0,
) -> None:
    """Fills `size` rows from `start` on: uniformly, and with hindsight if the buffer has it."""
    if not isinstance(buffer, HerReplayBuffer):
        batches.fill(buffer, uniform_slots(buffer, generator, size), normalizer, start)
        return
    slots, goal_slots = hindsight_slots(buffer, generator, size)
    batches.fill(buffer, slots, normalizer, start)
    if (kept := size - len(goal_slots)) < size:
        batches.relabel(buffer, slots[kept:], goal_slots, normalizer, start + kept)


def hindsight_slots(
    buffer: HerReplayBuffer, generator: np.random.Generator, size: int
) -> tuple[np.ndarray, np.ndarray]:
    """A batch's slots, and for the last of them, the slots whose achieved goals take the place of their own."""
    lengths, draw = buffer.ep_length.ravel(), partial(uniform_slots, buffer, generator)
    slots = draw(size)
    for _ in range(_TRIES):
        if not (unfinished := np.flatnonzero(lengths[slots] == 0)).size:
            break
        slots[unfinished] = draw(len(unfinished))
    else:  # few slots are of episodes that have ended
        slots = generator.choice(np.flatnonzero(lengths), size)
    chosen = slots[size - int(buffer.her_ratio * size) :]
    (rows, envs), starts, lengths = np.divmod(chosen, buffer.n_envs), buffer.ep_start.ravel()[chosen], lengths[chosen]
    if buffer.goal_selection_strategy is GoalSelectionStrategy.FINAL:
        steps = lengths - 1
    else:
        is_future = buffer.goal_selection_strategy is GoalSelectionStrategy.FUTURE
        first = (rows - starts) % buffer.buffer_size if is_future else 0
        steps = first + (generator.random(len(chosen)) * (lengths - first)).astype(np.int64)
    return slots, (starts + steps) % buffer.buffer_size * buffer.n_envs + envs
