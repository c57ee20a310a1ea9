"""Where a trial may be stopped, and whether it is."""

import math
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import optuna
from optuna.trial import FrozenTrial

from rlathlon.training.spec import RunSpec
from rlathlon.tuning.schema import PrunerSection

Rungs = Mapping[str, Sequence[int | None]]  # their steps, by task

_REDUCTION = 3
_NEAR = 1.5  # as a factor
_DEFAULT_RUNGS = {"median": 3, "hyperband": 2}


@dataclass(frozen=True)
class Stage:
    """Work that must be done before the next decision. Optuna knows a stage by its number, from 1."""

    runs: slice  # of the trial's runs, which go seed by seed
    steps: Mapping[str, int | None] = field(default_factory=dict)  # how far, by task. With none, to their end


def stages(pruner: PrunerSection, runs: int, rungs: Rungs) -> list[Stage]:
    if pruner.name == "wilcoxon":
        return [Stage(slice(index, index + 1)) for index in range(runs)]
    by_rung = [dict(zip(rungs, steps, strict=True)) for steps in zip(*rungs.values(), strict=True)]
    return [*(Stage(slice(None), steps) for steps in by_rung), Stage(slice(None))]


def rung_steps(pruner: PrunerSection, spec: RunSpec) -> list[int | None]:
    """Each rung is the nearest evaluation, if that is near and no other rung's. Else it gets one of its own."""
    wanted, nearest = (
        [max(1, round(share * spec.steps)) for share in rung_shares(pruner)],
        nearest_evaluations(pruner, spec),
    )
    return [
        near if near and nearest.count(near) == 1 and 1 / _NEAR < near / step < _NEAR else step
        for step, near in zip(wanted, nearest, strict=True)
    ]


def nearest_evaluations(pruner: PrunerSection, spec: RunSpec) -> list[int | None]:
    """None for the end."""
    every = spec.evaluation.every
    steps = (every * max(1, round(share * spec.steps / every)) for share in rung_shares(pruner))
    return [step if step < spec.steps else None for step in steps]


def rung_shares(pruner: PrunerSection) -> list[float]:
    if pruner.name not in _DEFAULT_RUNGS:
        return []
    count = pruner.rungs or _DEFAULT_RUNGS[pruner.name]
    if pruner.name == "hyperband":
        return [float(_REDUCTION**-power) for power in range(count, 0, -1)]
    return [rung / (count + 1) for rung in range(1, count + 1)]


def make_pruner(pruner: PrunerSection) -> optuna.pruners.BasePruner:
    if pruner.name == "median":
        return optuna.pruners.MedianPruner(n_startup_trials=pruner.startup_trials)
    if pruner.name == "hyperband":
        return Hyperband(len(rung_shares(pruner)))
    if pruner.name == "wilcoxon":
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            return optuna.pruners.WilcoxonPruner(p_threshold=pruner.p_threshold)
    return optuna.pruners.NopPruner()


class Hyperband(optuna.pruners.BasePruner):
    """Brackets (Li et al. 2018) of asynchronous successive halving. Bracket b is first judged at rung b + 1.

    Optuna's own writes to the storage as it decides, so a decision repeated after a kill can differ, and it draws the
    bracket from the study's name. This one depends on the trials' numbers and values alone.
    """

    def __init__(self, rungs: int) -> None:
        sizes = [math.ceil((rungs + 1) / (left + 1) * _REDUCTION**left) for left in range(rungs, -1, -1)]
        places = sorted(((index + 0.5) / size, bracket) for bracket, size in enumerate(sizes) for index in range(size))
        self._turns = [bracket for _, bracket in places]  # the brackets take turns, each as often as its size

    def bracket(self, number: int) -> int:
        return self._turns[number % len(self._turns)]

    def prune(self, study: optuna.Study, trial: FrozenTrial) -> bool:
        rung, bracket = trial.last_step, self.bracket(trial.number)
        if rung is None or rung <= bracket:
            return False
        rivals = [
            other.intermediate_values[rung]
            for other in study.get_trials(deepcopy=False)
            if other.number != trial.number
            and self.bracket(other.number) == bracket
            and rung in other.intermediate_values
        ]
        better = sum(value > trial.intermediate_values[rung] for value in rivals)
        return better >= max(1, (len(rivals) + 1) // _REDUCTION)
