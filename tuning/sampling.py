"""Draws a study's next trial."""

import math
import warnings
from copy import deepcopy

import optuna
from optuna.trial import FrozenTrial, TrialState

from rlathlon.common.seeding import Role, derive_seed
from rlathlon.tuning.plan import StudyPlan
from rlathlon.tuning.schema import SamplerSection


def draw_trial(plan: StudyPlan, study: optuna.Study) -> FrozenTrial:
    """A running trial that is not yet in the study, so that it can be added whole or not at all.

    Samplers are not stored. Each trial gets a new one, seeded by its number, so a restart changes nothing.
    """
    earlier = study.get_trials(deepcopy=False)
    number, sampler = len(earlier), plan.settings.sampler
    with warnings.catch_warnings(action="ignore", category=optuna.exceptions.ExperimentalWarning):
        copy = optuna.create_study(directions=study.directions, sampler=_sampler(sampler, number))
    copy.add_trials(_with_the_pruned_ranked(earlier) if sampler.name == "cmaes" else earlier)
    if given := plan.grid[number] if sampler.name == "grid" else plan.first_points if number == 0 else None:
        copy.enqueue_trial(given)
    copy.ask(plan.space.distributions())
    return copy.get_trials(deepcopy=False)[-1]


def _with_the_pruned_ranked(trials: list[FrozenTrial]) -> list[FrozenTrial]:
    """CMA-ES adapts once a generation of trials has values, and uses only their order.

    So a pruned trial gets one below every complete trial's: the later it was pruned and the better it stood, the
    higher. Optuna's `consider_pruned_trials` would set an early rung's value against final ones.
    """
    finite = (trial.values[0] for trial in trials if trial.state is TrialState.COMPLETE)
    floor = min(filter(math.isfinite, finite), default=0.0)
    pruned = [trial for trial in trials if trial.state is TrialState.PRUNED]
    ranked = {}
    for rank, trial in enumerate(sorted(pruned, key=_standing, reverse=True), 1):
        ranked[trial.number] = stand_in = deepcopy(trial)
        stand_in.state, stand_in.values = TrialState.COMPLETE, [floor - rank * max(1.0, abs(floor))]
    return [ranked.get(trial.number, trial) for trial in trials]


def _standing(trial: FrozenTrial) -> tuple[int, float]:
    return max(trial.intermediate_values.items(), default=(0, 0.0))


def _sampler(sampler: SamplerSection, number: int) -> optuna.samplers.BaseSampler:
    seed = derive_seed(sampler.seed, Role.SAMPLER, number)
    startup = sampler.startup_trials
    if sampler.name == "tpe":
        return optuna.samplers.TPESampler(seed=seed, n_startup_trials=10 if startup is None else startup)
    if sampler.name == "cmaes":
        return optuna.samplers.CmaEsSampler(seed=seed, n_startup_trials=startup or 1, warn_independent_sampling=False)
    return optuna.samplers.RandomSampler(seed=seed)
