"""What stops a trial early. Each file here has one `Pruner`."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from optuna.pruners import BasePruner

from rlathlon.tuning.strategies import Strategy

Rungs = Mapping[str, Sequence[int | None]]  # their steps, by task. None is the end


@dataclass(frozen=True)
class Stage:
    """Work that must be done before the next decision. Optuna knows a stage by its number, from 1."""

    runs: slice  # of the trial's runs, which go seed by seed
    steps: Mapping[str, int | None] = field(default_factory=dict)  # how far, by task. With none, to their end


class Pruner(Strategy):
    """After each stage but the last, it decides by the trial's `intermediate_values`. Higher values are better."""

    takes_two_objectives = False  # a pruned trial has no cost to compare

    @abstractmethod
    def for_optuna(self) -> BasePruner | None:
        """Its `prune` must only read the study, so that a decision which is repeated after a kill is the same."""

    @abstractmethod
    def sentence(self, where: str) -> str:
        """For methods.md. `where` names the rungs, as in "at the steps 100 and 200, once ..."."""

    def rung_shares(self) -> list[float]:
        """The shares of the budget at which it decides, in rising order and below 1."""
        return []

    def stages(self, runs: int, rungs: Rungs) -> list[Stage]:
        by_rung = [dict(zip(rungs, steps, strict=True)) for steps in zip(*rungs.values(), strict=True)]
        return [*(Stage(slice(None), steps) for steps in by_rung), Stage(slice(None))]

    def notes(self, runs: int) -> list[str]:
        """For the plan of a study whose trials have so many runs."""
        return []
