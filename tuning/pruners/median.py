"""Stops a trial that lies below the median of the complete ones, at evenly spread steps such as 1/4, 1/2 and 3/4."""

from typing import Literal

from optuna.pruners import MedianPruner

from rlathlon.suites.files.values import Count, Natural, key
from rlathlon.tuning.pruners import Pruner


class Median(Pruner):
    name: Literal["median"] = "median"
    rungs: Count | None = key("How often it decides. Default: 3.", None)
    startup_trials: Natural = key("How many trials must complete before any is pruned. Default: 5.", 5)

    def for_optuna(self) -> MedianPruner:
        return MedianPruner(n_startup_trials=self.startup_trials)

    def sentence(self, where: str) -> str:
        return f"After {self.startup_trials} complete trials, others were pruned by the median rule {where}."

    def rung_shares(self) -> list[float]:
        count = self.rungs or 3
        return [rung / (count + 1) for rung in range(1, count + 1)]
