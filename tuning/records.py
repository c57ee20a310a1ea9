"""Optuna's trials as the store and the user see them."""

import json
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from optuna.trial import FrozenTrial, TrialState

from rlathlon.common.masking import masked
from rlathlon.common.settings.quantities import LINEAR
from rlathlon.tracking.manifest import Manifest, Member, StudyRecord, TrialRecord, trial_label
from rlathlon.tuning.plan import StudyPlan

_STATES = {TrialState.COMPLETE: "complete", TrialState.PRUNED: "pruned", TrialState.FAIL: "failed"}


def score_of(trial: FrozenTrial) -> float | None:
    """None unless it is complete and did not diverge."""
    is_scored = trial.state is TrialState.COMPLETE and math.isfinite(trial.values[0])
    return float(trial.values[0]) if is_scored else None


def best_trial(trials: Sequence[FrozenTrial]) -> FrozenTrial | None:
    """The highest score; of equal ones, the first."""
    return max((trial for trial in trials if score_of(trial) is not None), key=lambda t: t.values[0], default=None)


def trial_record(trial: FrozenTrial) -> TrialRecord:
    attributes = trial.user_attrs
    return TrialRecord(
        number=trial.number,
        state="diverged" if "diverged" in attributes else _STATES.get(trial.state, "running"),
        settings=attributes.get("settings", {}),
        score=score_of(trial),
        cpu_seconds=attributes.get("cpu_seconds"),
        stage_scores=[value for _, value in sorted(trial.intermediate_values.items())],
        error=attributes.get("error"),
        started=None if trial.datetime_start is None else trial.datetime_start.timestamp(),
        ended=None if trial.datetime_complete is None else trial.datetime_complete.timestamp(),
    )


def study_manifest(
    plan: StudyPlan, trials: Sequence[FrozenTrial], results: Mapping[str, float] | None = None, *, done: bool = False
) -> Manifest:
    settings = plan.settings
    members = tuple(Member(**member) for trial in trials for member in trial.user_attrs.get("runs", ()))
    description = {
        "algorithm": settings.algorithm.id,
        "tasks": list(plan.one_run_per_task()),
        "objective": list(settings.objective),
        "sampler": settings.sampler.name,
        "pruner": settings.pruner.name,
        "seeds": sorted(settings.seeds),
    }
    record = StudyRecord(description, tuple(map(trial_record, trials)), dict(results or {}), done)
    return Manifest(settings.name, members, record)


def describe_outcome(trial: FrozenTrial, trials: Sequence[FrozenTrial], stages: int) -> str:
    record, best = trial_record(trial), best_trial(trials)
    outcome = {
        "complete": f"{record.score or 0:.4g}",
        "diverged": f"diverged to NaN on {trial.user_attrs.get('diverged')}",
        "pruned": f"pruned after stage {len(record.stage_scores)} of {stages}",
        "failed": f"FAILED: {record.error}",
    }[record.state]
    leader = "" if best is None else f" (best: {best.values[0]:.4g}, {trial_label(best.number)})"
    return f"{trial_label(trial.number)}: {outcome}{leader}"


def brief(settings: Mapping[str, Any]) -> str:
    def text(value: Any) -> str:
        if isinstance(value, str) and value.startswith(LINEAR):
            with suppress(ValueError):  # a word or a file's name may begin so too
                return f"{LINEAR}{float(value.removeprefix(LINEAR)):.4g}"
        return f"{value:.4g}" if isinstance(value, float) else value if isinstance(value, str) else json.dumps(value)

    return ", ".join(f"{key} {text(value)}" for key, value in masked(settings).items())
