"""Hands a board game's environments frozen copies of the learner, to play against."""

import copy
import pickle
from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from rlathlon.algorithms.binding.acting import actor, copy_for_acting
from rlathlon.algorithms.buffers.experience import each_part
from rlathlon.algorithms.masking.masks import heeds_masks


class SelfPlay(BaseCallback):
    """A callback that makes a learner play its own snapshots, in environments made with `opponent="self"`.

    :param every: The steps between two snapshots.
    :param keep: How many of the latest snapshots are played against.
    :param noise: The chance that a snapshot makes a random move instead of its most likely one.
    """

    needs_steps = False

    def __init__(self, *, every: int = 10_000, keep: int = 20, noise: float = 0.1) -> None:
        super().__init__()
        if not (every >= 1 and keep >= 1 and 0 <= noise <= 1):
            raise ValueError("SelfPlay needs every and keep of at least 1, and noise between 0 and 1")
        self.every, self.keep, self.noise = every, keep, noise
        self._snapshots: list[dict[str, Any]] = []
        self._players: list[Callable[..., Any]] = []

    def state(self) -> list[dict[str, Any]]:
        """Return what a checkpoint keeps of it."""
        return self._snapshots.copy()

    def restore(self, state: list[dict[str, Any]]) -> None:
        """Go back to what `state` returned."""
        self._snapshots = state.copy()

    def _on_training_start(self) -> None:
        if not self.training_env.has_attr("set_opponents"):
            raise ValueError("SelfPlay needs a board task, such as make_vec('board/TicTacToe', opponent='self')")
        self._blank = copy_for_acting(self.model.policy)
        self._players = [self._player(snapshot) for snapshot in self._snapshots]
        self.training_env.env_method("set_opponents", self._players)

    def _on_rollout_start(self) -> None:
        steps, latest = self.model.num_timesteps, self._snapshots[-1]["step"] if self._snapshots else 0
        if steps // self.every == latest // self.every:
            return
        normalizer = pickle.dumps(self.model.get_vec_normalize_env())  # a copy of one cannot be pickled again
        snapshot = {"step": steps, "weights": copy.deepcopy(self.model.policy.state_dict()), "normalizer": normalizer}
        self._snapshots = [*self._snapshots, snapshot][-self.keep :]
        self._players = [*self._players, self._player(snapshot)][-self.keep :]
        self.training_env.env_method("set_opponents", self._players)

    def _on_step(self) -> bool:
        return True

    def _player(self, snapshot: dict[str, Any]) -> Callable[..., Any]:
        twin = copy.copy(self.model)
        twin.policy = copy.deepcopy(self._blank)
        twin.policy.load_state_dict(snapshot["weights"])
        new_actor, is_masked = actor(twin, deterministic=True), heeds_masks(twin)
        normalizer = pickle.loads(snapshot["normalizer"])

        def move(observation: Any, legal: np.ndarray, generator: np.random.Generator) -> Any:
            if generator.random() < self.noise:
                return generator.choice(np.flatnonzero(legal))
            batch = each_part(lambda part: np.asarray(part)[None], observation)
            batch = batch if normalizer is None else normalizer.normalize_obs(batch)
            return new_actor()(batch, legal[None] if is_masked else None)[0]

        return move
