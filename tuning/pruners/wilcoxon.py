"""Trains a trial's runs one by one, and stops once a signed-rank test puts it below the best trial."""

import warnings
from typing import Literal

import optuna

from rlathlon.suites.files.values import Probability, key
from rlathlon.tuning.pruners import Pruner, Rungs, Stage

_FIRST_PRUNABLE = 5  # a test of 4 pairs is the first to reach p < 0.1, and one run must be left to skip


class Wilcoxon(Pruner):
    name: Literal["wilcoxon"] = "wilcoxon"
    p_threshold: Probability = key("The p-value below which a trial is stopped. Default: 0.1.", 0.1)

    def for_optuna(self) -> optuna.pruners.BasePruner:
        with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
            return optuna.pruners.WilcoxonPruner(p_threshold=self.p_threshold)

    def sentence(self, where: str) -> str:
        test = "a Wilcoxon signed-rank test over its finished runs"
        return f"A trial was pruned when {test} put it below the best trial at p < {self.p_threshold:g}."

    def stages(self, runs: int, rungs: Rungs) -> list[Stage]:
        return [Stage(slice(index, index + 1)) for index in range(runs)]

    def notes(self, runs: int) -> list[str]:
        note = f"the Wilcoxon test needs {_FIRST_PRUNABLE} or more runs a trial to prune any."
        return [note] if runs < _FIRST_PRUNABLE else []
