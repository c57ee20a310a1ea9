"""How much each hyperparameter has mattered, by Optuna's PED-ANOVA."""

import importlib
import sys
import warnings
from collections.abc import Sequence
from types import ModuleType

import optuna
from optuna.trial import FrozenTrial

_PACKAGE = "optuna.importance"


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
        return dict(_without_scikit_learn().get_param_importances(copy))


def _without_scikit_learn() -> ModuleType:
    """Optuna imports it for its other evaluators, which takes as long as several short trials.

    The copy that lacks it is ours alone: whoever imports the package later gets a whole one.
    """
    if _PACKAGE in sys.modules or "sklearn" in sys.modules:
        return importlib.import_module(_PACKAGE)
    lazy_package = optuna.importance
    sys.modules["sklearn"] = None  # type: ignore[assignment]  # Python then refuses to import it
    try:
        return importlib.import_module(_PACKAGE)
    finally:
        optuna.importance = lazy_package
        for name in [name for name in list(sys.modules) if name == "sklearn" or name.startswith(_PACKAGE)]:
            del sys.modules[name]
