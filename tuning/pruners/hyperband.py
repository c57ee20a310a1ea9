"""Lets the best third of each bracket go on, at 1/9 and 1/3 of the budget (Li et al. 2018)."""

import math
from typing import Literal

import optuna
from optuna.trial import FrozenTrial

from rlathlon.suites.files.values import Count, key
from rlathlon.tuning.pruners import Pruner

_REDUCTION = 3


class Hyperband(Pruner):
    name: Literal["hyperband"] = "hyperband"
    rungs: Count | None = key("How often it decides. Default: 2.", None)

    def for_optuna(self) -> "Brackets":
        return Brackets(len(self.rung_shares()))

    def sentence(self, where: str) -> str:
        return f"Trials were pruned by Hyperband with a reduction factor of {_REDUCTION} {where}."

    def rung_shares(self) -> list[float]:
        return [float(_REDUCTION**-power) for power in range(self.rungs or 2, 0, -1)]


class Brackets(optuna.pruners.BasePruner):
    """Bracket b is first judged at rung b + 1.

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
        others = [other for other in study.get_trials(deepcopy=False) if other.number != trial.number]
        curves = [other.intermediate_values for other in others if self.bracket(other.number) == bracket]
        rivals = [curve[rung] for curve in curves if rung in curve]
        better = sum(value > trial.intermediate_values[rung] for value in rivals)
        return better >= max(1, (len(rivals) + 1) // _REDUCTION)
