"""Recorded transitions, and their way into a replay buffer."""

from collections.abc import Callable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer


class Episode(NamedTuple):
    """A recorded episode for `preload`, with the fields of Minari's. It has one more observation than actions."""

    observations: Any  # an array, or a dictionary of them
    actions: np.ndarray
    rewards: np.ndarray
    terminations: np.ndarray
    truncations: np.ndarray


class Transitions(NamedTuple):
    """Episode after episode, with the actions that the environment got. Each last step has one of the two flags."""

    observations: Any
    actions: np.ndarray
    rewards: np.ndarray
    next_observations: Any
    terminations: np.ndarray
    truncations: np.ndarray

    @classmethod
    def of(cls, episodes: Sequence[Any]) -> "Transitions":
        def one(episode: Any) -> Transitions:
            # Data that simply stops has not seen the episode's end, so a learner must bootstrap there.
            is_cut_off = np.array(episode.truncations, bool)
            is_cut_off[-1:] = True
            before, after = (each_part(itemgetter(at), episode.observations) for at in np.s_[:-1, 1:])
            terminations = np.array(episode.terminations, bool)
            return cls(before, episode.actions, episode.rewards, after, terminations, is_cut_off)

        return cls.joined([one(episode) for episode in episodes])

    @classmethod
    def joined(cls, pieces: Sequence["Transitions"]) -> "Transitions":
        if not sum(len(piece.rewards) for piece in pieces):
            raise ValueError("the data holds no step")
        return cls._make(each_part(lambda *rows: np.concatenate(rows), *fields) for fields in zip(*pieces, strict=True))


def each_part(function: Callable[..., Any], *observations: Any) -> Any:
    """`function` of these arrays, or of the arrays under each key of these dictionaries."""
    if isinstance(observations[0], dict):
        return {key: function(*(np.asarray(each[key]) for each in observations)) for key in observations[0]}
    return function(*map(np.asarray, observations))


def as_observed_in(space: spaces.Space[Any], rows: Any) -> Any:
    """SB3 puts an image's channels first. Raises ValueError."""
    if isinstance(space, spaces.Dict) and isinstance(rows, dict) and rows.keys() == space.keys():
        return {key: as_observed_in(space[key], part) for key, part in rows.items()}
    shape = "dictionaries" if isinstance(rows, dict) else rows.shape[1:]
    if shape != space.shape and len(shape) == 3 and (*shape[2:], *shape[:2]) == space.shape:
        return rows.transpose(0, 3, 1, 2)
    if shape != space.shape and not (isinstance(space, spaces.Discrete) and shape == (1,)):
        raise ValueError(f"the data's observations are {shape}, and the model's are {space.shape or space}")
    return rows


def fill(buffer: ReplayBuffer, data: Transitions) -> None:
    """`data` has the buffer's own actions. Each environment's column gets a stretch of it, so n-step returns hold."""
    count, rows = len(data.rewards), -(-len(data.rewards) // buffer.n_envs)
    if rows > buffer.buffer_size:
        raise ValueError(f"the data has {count:,} steps, which the replay buffer cannot hold; raise buffer_size")
    for row, taken in enumerate((np.arange(rows * buffer.n_envs) % count).reshape(buffer.n_envs, rows).T, 1):
        before, actions, rewards, after, has_ended, is_cut_off = (each_part(itemgetter(taken), field) for field in data)
        is_cut_off = (is_cut_off | (row == rows)) & ~has_ended
        infos = [{"TimeLimit.truncated": flag} for flag in is_cut_off.tolist()]
        buffer.add(before, after, actions, rewards, has_ended | is_cut_off, infos)
