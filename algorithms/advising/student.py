"""Decides when to ask, and knows which advice is still in replay. It is plain data, so a checkpoint can copy it."""

from collections import Counter
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.buffers import ReplayBuffer

from rlathlon.algorithms.advising.settings import Asking
from rlathlon.algorithms.advising.signals import Disagreement, Experience, Novelty, Standardiser
from rlathlon.algorithms.buffers.replay import uniform_slots

CALIBRATION_STEPS = 256  # their observations give the networks' inputs a scale, and no advice is asked for


class Student:
    """`advised` has the observation of each advised transition in replay by its slot, and `counts` their bytes."""

    def __init__(self, asking: Asking, actions: int, seed: int) -> None:
        self._asking, self._actions, self._generator = asking, actions, np.random.default_rng(seed)
        self.used, self.advised, self.counts = 0, dict[int, np.ndarray](), Counter[bytes]()
        self._first_seen: list[np.ndarray] | None = [] if asking.needs_networks else None
        self._signal: Novelty | Disagreement | None = None
        self._memory: Novelty | None = None

    @property
    def may_ask(self) -> bool:
        return self.used < self._asking.budget

    def asks(self, slot: int, observation: np.ndarray, steps: int) -> bool:
        """About the transition that is about to take this slot of replay. Asking spends the budget."""
        self._evict(slot)
        if self._first_seen is not None:
            self._calibrate(observation)
            return False
        if not (self.may_ask and steps >= self._asking.starts and self._wants(observation[None])):
            return False
        self.used, self.advised[slot] = self.used + 1, observation.copy()
        self.counts[observation.tobytes()] += 1
        for novelty in (self._memory, self._signal if self._asking.ask == "advice_novelty" else None):
            if isinstance(novelty, Novelty):
                novelty.learn(self._standard(observation[None]))
        return True

    def uncertainty(self, observations: np.ndarray) -> np.ndarray | None:
        """The rule's signal, or else the check's."""
        signal = self._signal or self._memory
        return None if signal is None else signal(self._standard(observations))

    def study(self, buffer: ReplayBuffer, batch_size: int, gamma: float) -> None:
        """On one minibatch, for the rules that learn from replay."""
        if self._signal is None or self._asking.ask == "advice_novelty":
            return
        slots = uniform_slots(buffer, self._generator, batch_size)
        index: Any = divmod(slots, buffer.n_envs)
        rows = self._standard(buffer.observations[index])
        if isinstance(self._signal, Novelty):
            self._signal.learn(rows)
            return
        discounts = gamma * (1 - buffer.dones[index] * (1 - buffer.timeouts[index]))
        outcome = map(torch.from_numpy, (buffer.actions[index][:, 0], buffer.rewards[index], discounts))
        self._signal.learn(Experience._make([slots, rows, *outcome, self._standard(buffer.next_observations[index])]))

    def _wants(self, batch: np.ndarray) -> bool:
        asking, chance = self._asking, 1.0 if self._asking.ask == "early" else self._asking.probability
        if self._signal is not None:
            chance = self._signal(self._standard(batch))[0] / (2 * asking.threshold)
        if self._generator.random() >= chance:
            return False
        if self._memory is not None:
            return bool(self._memory(self._standard(batch))[0] >= asking.rnd_threshold)
        return asking.check is None or self.counts[batch.tobytes()] < asking.count_limit

    def _evict(self, slot: int) -> None:
        if (observation := self.advised.pop(slot, None)) is not None:
            self.counts[key := observation.tobytes()] -= 1
            if not self.counts[key]:
                del self.counts[key]
            if self._memory is not None and self.may_ask:
                self._memory.forget(self._standard(observation[None]))

    def _calibrate(self, observation: np.ndarray) -> None:
        assert self._first_seen is not None
        self._first_seen.append(observation.copy())
        if len(self._first_seen) < CALIBRATION_STEPS:
            return
        asking, size, generator = self._asking, observation.size, self._generator
        self._standard, self._first_seen = Standardiser(np.array(self._first_seen)), None
        if asking.ask == "disagreement":
            self._signal = Disagreement(size, self._actions, asking.heads, asking.learning_rate, generator)
        elif asking.ask.endswith("novelty"):
            self._signal = Novelty(size, asking.learning_rate, generator)
        if asking.check == "rnd":
            self._memory = Novelty(size, asking.learning_rate, generator)
