"""How an actor explores: each episode has either Ornstein-Uhlenbeck noise on its actions or noise on its weights."""

import copy
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from rlathlon.algorithms.actors.actor_copy import ActorCopy

_CALIBRATION_STATES, _TOLERANCE = 256, 1e-3
_FIRST_SCALE, _LARGEST_SCALE, _BISECTIONS = 0.02, 100.0, 40


@dataclass(frozen=True)
class Noise:
    """One actor's. `sigma` is in units where an action runs from -1 to 1."""

    sigma: float
    final_sigma: float
    theta: float
    dt: float
    parameter_share: float
    warm_up_ends: tuple[Any, Any] = (-1, 1)  # of the random actions

    def sigma_at(self, annealed: float) -> float:
        return self.sigma + annealed * (self.final_sigma - self.sigma)


@dataclass(frozen=True)
class Order:
    """For one episode."""

    annealed: float  # from 0 to 1
    is_random: bool
    score_to_beat: float  # an episode that scores more brings its weights along


def calibrate(distance: Callable[[float], float], target: float) -> float:
    """A scale at which the continuous `distance` is `target`, or the largest one if it never gets there."""
    low, high, scale = 0.0, math.inf, _FIRST_SCALE
    for _ in range(_BISECTIONS):
        excess = distance(scale) - target
        if abs(excess) <= min(_TOLERANCE, target / 20) or (excess < 0 and scale == _LARGEST_SCALE):
            break
        low, high = (scale, high) if excess < 0 else (low, scale)
        scale = min(2 * scale, _LARGEST_SCALE) if math.isinf(high) else (low + high) / 2
    return scale


class Explorer:
    """It keeps the weights that it began an episode with, to the end of that episode."""

    def __init__(self, actor: ActorCopy, noise: Noise, seed: int) -> None:
        self.actor, self.noise, self.generator = actor, noise, np.random.default_rng(seed)
        self.order: Order | None = None  # None between episodes
        self.episodes, self.score = 0, 0.0
        self.weights = self._acting_weights = np.empty(0)
        self.sigma, self.parameter_scale = 0.0, 0.0
        self._drift = np.zeros(actor.action_size)
        self._states: list[Any] = []

    def state(self) -> dict[str, Any]:
        return copy.deepcopy({name: value for name, value in vars(self).items() if name != "actor"})

    def restore(self, state: dict[str, Any]) -> None:
        vars(self).update(copy.deepcopy(state))
        if self.order is not None:
            self.actor.load(self._acting_weights)

    def begin(self, order: Order, weights: np.ndarray) -> None:
        self.order, self.weights, self._acting_weights = order, weights, weights
        self.sigma, self.parameter_scale, self.score = self.noise.sigma_at(order.annealed), 0.0, 0.0
        can_calibrate = self._states and self.sigma > 0 and not order.is_random
        if can_calibrate and self.generator.random() < self.noise.parameter_share:
            self._perturb()
        self.actor.load(self._acting_weights)
        self._drift[:], self._states = 0, []

    def act(self, observation: Any) -> np.ndarray:
        """One row within [-1, 1], for a batch of one."""
        assert self.order is not None
        if self.noise.parameter_share:
            self._remember(observation)
        if self.order.is_random:
            return self.generator.uniform(*self.noise.warm_up_ends, (1, len(self._drift))).astype(np.float32)
        action = self.actor.act(observation)
        if self.parameter_scale:
            return action
        kick = self.sigma * math.sqrt(self.noise.dt) * self.generator.standard_normal(len(self._drift))
        self._drift += kick - self.noise.theta * self.noise.dt * self._drift
        return np.asarray(np.clip(action + self._drift, -1, 1), np.float32)

    def end(self) -> None:
        self.order, self.episodes = None, self.episodes + 1

    def _remember(self, observation: Any) -> None:
        """The first states of the episode, and then its later ones in place of those at random."""
        observation = copy.copy(observation)  # SB3's replay reshapes the parts of a dictionary in place
        if len(self._states) < _CALIBRATION_STATES:
            self._states.append(observation)
        else:
            self._states[self.generator.integers(_CALIBRATION_STATES)] = observation

    def _perturb(self) -> None:
        """By as much as changes the actions in the last episode's states by `sigma`, in root mean square (Plappert
        et al. 2018). The direction stays fixed during the search: a new one for each try would mislead it."""
        actor, first = self.actor, self._states[0]
        if isinstance(first, dict):
            states: Any = {key: np.concatenate([state[key] for state in self._states]) for key in first}
        else:
            states = np.concatenate(self._states)
        direction = self.generator.standard_normal(len(self.weights)) * actor.takes_noise
        actor.load(self.weights)
        plain = actor.act(states)

        def distance(scale: float) -> float:
            actor.load(self.weights + scale * direction)
            return float(np.sqrt(np.mean((actor.act(states) - plain) ** 2)))

        self.parameter_scale = calibrate(distance, self.sigma)
        self._acting_weights = self.weights + self.parameter_scale * direction
