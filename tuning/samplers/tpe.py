"""Draws where the better trials lie closer together than the others (Bergstra et al. 2011)."""

from typing import Literal

from optuna.samplers import TPESampler

from rlathlon.suites.files.values import Natural, key
from rlathlon.tuning.samplers import Sampler


class TPE(Sampler):
    title = "Optuna's tree-structured Parzen estimator"
    name: Literal["tpe"] = "tpe"
    startup_trials: Natural | None = key("How many trials are sampled at random. Default: 10.", None)

    def random_trials(self) -> int:
        return 10 if self.startup_trials is None else self.startup_trials

    def for_optuna(self, seed: int) -> TPESampler:
        return TPESampler(seed=seed, n_startup_trials=self.random_trials())
