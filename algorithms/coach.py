"""An LSTM that has learnt from an expert which states are promising, and the shaping by its predictions."""

from collections.abc import Sequence
from operator import itemgetter
from typing import Any, SupportsFloat

import gymnasium as gym
import numpy as np
import torch
from torch import nn
from torch.nn import functional

from rlathlon.algorithms.buffers.experience import Episode, each_part

_UNITS, _BATCH_SIZE, _LEARNING_RATE = 32, 128, 3e-3


class Coach(nn.Module):
    """From the last `window` observations of an episode. Before its start, the first one is repeated."""

    def __init__(self, space: gym.Space[Any], window: int) -> None:
        super().__init__()
        self.space, self.window, size = space, window, gym.spaces.flatdim(space)
        self._lstm, self._output = nn.LSTM(size, _UNITS, batch_first=True), nn.Linear(_UNITS, 1)
        self._mean, self._spread = torch.zeros(size), torch.ones(size)

    @classmethod
    def fitted(
        cls, space: gym.Space[Any], lessons: Sequence[tuple[Episode, np.ndarray]], window: int, updates: int, seed: int
    ) -> tuple["Coach", float]:
        """To these episodes with their labels. The number is the share of the labels' variance that it explains."""
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(seed)
            coach = cls(space, window)
            rows = torch.cat([coach._rows_of(episode) for episode, _ in lessons])
            wanted = torch.from_numpy(np.concatenate([marks for _, marks in lessons]))
            ages = torch.cat([torch.arange(len(marks)) for _, marks in lessons])
            windows = torch.arange(len(rows))[:, None] - torch.minimum(ages[:, None], torch.arange(window).flip(0))
            coach._mean, coach._spread = rows.mean(dim=0), rows.std(dim=0, correction=0).clamp(min=1e-3)
            optimizer = torch.optim.Adam(coach.parameters(), _LEARNING_RATE)
            for taken in torch.randint(len(rows), (updates, _BATCH_SIZE)):
                optimizer.zero_grad()
                functional.mse_loss(coach(rows[windows[taken]]), wanted[taken]).backward()
                optimizer.step()
        coach.requires_grad_(False).zero_grad()
        misses = torch.cat([coach(rows[part]) for part in windows.split(_BATCH_SIZE * 32)]) - wanted
        variance = float(wanted.var(correction=0))
        return coach, 1 - float(misses.square().mean()) / variance if variance else 0.0

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        states, _ = self._lstm(((windows - self._mean) / self._spread).clamp(-5, 5))
        return self._output(states[:, -1])[:, 0]  # type: ignore[no-any-return]

    def row(self, observation: Any) -> np.ndarray:
        return np.asarray(gym.spaces.flatten(self.space, observation), np.float32)

    def _rows_of(self, episode: Episode) -> torch.Tensor:
        steps = (each_part(itemgetter(step), episode.observations) for step in range(len(episode.actions)))
        return torch.from_numpy(np.array(list(map(self.row, steps))))


class Coached(gym.Wrapper[Any, Any, Any, Any]):
    """Adds `gamma * potential after - potential before`, where the potential is `offset + slope * prediction`, and 0
    after a termination.

    With the learner's own gamma, the best policy stays as it is (Ng et al. 1999; Devlin and Kudenko 2012). With 1, it
    comes to the same as paying `(1 - the learner's gamma) * potential` at each step.
    """

    def __init__(self, env: gym.Env[Any, Any], coach: Coach, offset: float, slope: float, gamma: float) -> None:
        super().__init__(env)
        self._coach, self._offset, self._slope, self._gamma = coach, offset, slope, gamma

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        self._recent = [self._coach.row(observation)] * self._coach.window
        self._potential = self._predict()
        return observation, info

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        self._recent = [*self._recent[1:], self._coach.row(observation)]
        before, self._potential = self._potential, 0.0 if terminated else self._predict()
        return observation, float(reward) + self._gamma * self._potential - before, terminated, truncated, info

    def _predict(self) -> float:
        return self._offset + self._slope * float(self._coach(torch.from_numpy(np.array(self._recent))[None]))
