"""How much each hyperparameter has mattered, by Optuna's PED-ANOVA."""

import warnings
from collections.abc import Sequence

import optuna
from optuna.trial import FrozenTrial


def importances(scored: Sequence[FrozenTrial]) -> dict[str, float]:
    """Their shares, the largest first. Empty if the scores are all alike."""
    if len({trial.values[0] for trial in scored}) < 2:
        return {}
    copy = optuna.create_study(directions=["maximize"])
    copy.add_trials(
        optuna.create_trial(params=trial.params, distributions=trial.distributions, value=trial.values[0])
        for trial in scored
    )
    with warnings.catch_warnings(action="ignore"):
        return dict(optuna.importance.get_param_importances(copy))
