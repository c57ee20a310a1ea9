"""Adapts a Gaussian over the ranges by an evolution strategy (Hansen 2016)."""

import math
from copy import deepcopy
from typing import Literal

from optuna.samplers import CmaEsSampler
from optuna.trial import FrozenTrial, TrialState

from rlathlon.suites.files.values import Natural, key
from rlathlon.tuning.samplers import Sampler
from rlathlon.tuning.spaces.dimensions import Range
from rlathlon.tuning.spaces.space import Space


class CmaEs(Sampler):
    title = "Optuna's CMA-ES sampler"
    takes_two_objectives = False
    name: Literal["cmaes"] = "cmaes"
    startup_trials: Natural | None = key("How many trials are sampled at random. Default: 1.", None)

    def random_trials(self) -> int:
        return self.startup_trials or 1

    def for_optuna(self, seed: int) -> CmaEsSampler:
        return CmaEsSampler(seed=seed, n_startup_trials=self.random_trials(), warn_independent_sampling=False)

    def history(self, trials: list[FrozenTrial]) -> list[FrozenTrial]:
        """CMA-ES adapts once a generation of trials has values, and uses only their order.

        So a pruned trial gets one below every complete trial's: the later it was pruned and the better it stood,
        the higher. Optuna's `consider_pruned_trials` would set an early rung's value against final ones.
        """
        finite = (trial.values[0] for trial in trials if trial.state is TrialState.COMPLETE)
        floor = min(filter(math.isfinite, finite), default=0.0)
        pruned = [trial for trial in trials if trial.state is TrialState.PRUNED]
        ranked = {}
        for rank, trial in enumerate(sorted(pruned, key=_standing, reverse=True), 1):
            ranked[trial.number] = stand_in = deepcopy(trial)
            stand_in.state, stand_in.values = TrialState.COMPLETE, [floor - rank * max(1.0, abs(floor))]
        return [ranked.get(trial.number, trial) for trial in trials]

    def notes(self, space: Space) -> list[str]:
        has_choices = not all(isinstance(part, Range) for part in space.dimensions)
        return ["CMA-ES searches the ranges. The choices are sampled at random."] if has_choices else []


def _standing(trial: FrozenTrial) -> tuple[int, float]:
    return max(trial.intermediate_values.items(), default=(0, 0.0))
