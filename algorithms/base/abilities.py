"""What an algorithm declares to the runner. A class has it in its attribute `abilities`, or else in `stock.py`."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np


class Rhythm(NamedTuple):
    """How a model alternates between playing and learning."""

    steps: int | None = None  # of a rollout, in all environments together, where that is fixed
    episodes: int | None = None  # of a rollout, where that is whole episodes
    learning_starts: int = 0
    batch: int | None = None  # None for the whole rollout
    epochs: float = 0.0  # passes of all its networks over each rollout
    fisher_products: int = 0  # over each rollout
    gradient_steps: int = 0  # on replay, after each rollout. With -1, one for each step
    advantage_stride: int = 0  # it divides by the spread of every nth advantage, even of a single one. 0 for never


@dataclass(frozen=True)
class Abilities:
    rhythm: Callable[[Any], Rhythm]  # of a model
    needs_source: bool = False  # it cannot learn from one domain alone
    takes_recorded_data: bool = False  # through `preload`
    follows_curriculum: bool = True
    can_start_over: bool = False  # it has `forget_replay` and `restart_exploration`
    ranks_episodes: bool = False  # it learns from the returns in `info["episode"]`, and not from rewards
    counts_anew: bool = False  # its schedules go by the argument of `learn` alone, also when it is resumed
    has_actors: bool = False  # it is `WithActors`, and its rollouts are as long as the steps that are at hand
    adopt_policy: Callable[[Any], None] | None = None  # what a model needs after its policy has got other weights


class WithActors(Protocol):
    """A model whose episodes are played by actors, perhaps in other processes, and that tests its own weights."""

    helper_cpu_seconds: float  # with that of their simulators
    rebuild_every: int | None  # episodes after which an actor gets a new simulator
    best_weights: np.ndarray | None
    best_step: int

    @property
    def helper_processes(self) -> int: ...

    def using_best(self) -> AbstractContextManager[Any]: ...
