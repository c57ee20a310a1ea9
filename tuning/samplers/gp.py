"""Fits a Gaussian process to the trials so far, and draws where it expects the largest improvement."""

import math
from copy import deepcopy
from typing import Literal

from optuna.samplers import GPSampler
from optuna.trial import FrozenTrial, TrialState

from rlathlon.suites.files.values import Natural, key
from rlathlon.tuning.samplers import Sampler


class GaussianProcess(Sampler):
    title = "Optuna's Gaussian-process sampler"
    needs_torch = True
    name: Literal["gp"] = "gp"
    startup_trials: Natural | None = key("How many trials are sampled at random. Default: 10.", None)

    def random_trials(self) -> int:
        return 10 if self.startup_trials is None else max(1, self.startup_trials)

    def for_optuna(self, seed: int) -> GPSampler:
        return GPSampler(seed=seed, n_startup_trials=self.random_trials(), warn_independent_sampling=False)

    def history(self, trials: list[FrozenTrial]) -> list[FrozenTrial]:
        """A trial that was pruned, failed or diverged counts as the worst complete one.

        Optuna would leave the first two out, and so draw there again and again.
        """
        known = [
            trial.values for trial in trials if trial.state is TrialState.COMPLETE and math.isfinite(trial.values[0])
        ]
        if not known:
            return [trial for trial in trials if trial.state is not TrialState.COMPLETE]
        worst = [min(values[0] for values in known), *(max(values[1] for values in known) for _ in known[0][1:])]
        seen = []
        for trial in trials:
            if trial.state.is_finished() and trial.values not in known:
                trial = deepcopy(trial)
                trial.state, trial.values = TrialState.COMPLETE, worst
            seen.append(trial)
        return seen
