"""What follows the search: the final test, the warnings and the files."""

import dataclasses
import json
from collections.abc import Mapping, Sequence

import optuna
from optuna.trial import FrozenTrial

from rlathlon.common.files import write_bytes
from rlathlon.suites.executor import Executor
from rlathlon.suites.running import Observer, run_plan
from rlathlon.tracking.mlflow_target import Target
from rlathlon.tuning.final_test import judge_final_test, plan_final_test
from rlathlon.tuning.plan import StudyPlan
from rlathlon.tuning.records import best_trial, score_of, study_manifest, trial_record
from rlathlon.tuning.result import StudyResult, Tested
from rlathlon.tuning.scores import Scale
from rlathlon.tuning.write_up import best_suite, methods

_TESTED = "winners_tested"
_NOTABLE_OVERSHOOT = 0.01


def conclude(
    plan: StudyPlan,
    study: optuna.Study,
    scales: Mapping[str, Scale],
    target: Target,
    executor: Executor,
    observer: Observer,
) -> StudyResult:
    settings, store, trials = plan.settings, target.store, study.get_trials(deepcopy=False)
    result = StudyResult(settings.name, settings.objective, plan.space.to_json(), tuple(map(trial_record, trials)))
    if (best := best_trial(trials)) is None:
        store.save_manifest(study_manifest(plan, trials, done=True))
        return result
    winner = plan.space.values(best.params)
    test: list[Tested] = []
    if settings.test_seeds:
        study.set_user_attr(_TESTED, sorted({*study.user_attrs.get(_TESTED, ()), best.number}))
        runs = plan_final_test(plan, winner)
        observer.planned(dataclasses.replace(runs, notes=()), store.rows(runs.manifest), executor.cores)
        run_plan(runs, target, executor, observer)
        test = judge_final_test(runs, store, settings.metric, scales)
    result = dataclasses.replace(
        result,
        best_trial=best.number,
        best_params=plan.entry(winner).params,
        tuning_score=score_of(best),
        test_score=test[0].score if test else None,
        test=tuple(test),
        front=_front(study) if settings.counts_cost else (),
        warnings=tuple(_warnings(plan, best, test)),
    )

    from rlathlon.tuning.plots import draw_plots  # matplotlib is slow to import

    score_name = ("normalised " if len(scales) > 1 else "") + {"final": "final score", "auc": "mean curve height"}[
        settings.metric
    ]
    contents = draw_plots(study, plan.space, result, score_name) | {
        "best.yaml": best_suite(plan, winner).encode(),
        "methods.md": methods(plan, result, scales, len(study.user_attrs.get(_TESTED, ()))).encode(),
        "result.json": json.dumps(dataclasses.asdict(result), indent=1).encode(),
    }
    folder = store.study_folder(settings.name)
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        write_bytes(folder / name, content)
    store.save_manifest(study_manifest(plan, trials, _headlines(result), done=True))
    return dataclasses.replace(result, files={name: str(folder / name) for name in sorted(contents)})


def _front(study: optuna.Study) -> tuple[int, ...]:
    front = [trial for trial in study.best_trials if score_of(trial) is not None]
    return tuple(trial.number for trial in sorted(front, key=lambda trial: trial.values[1]))


def _warnings(plan: StudyPlan, best: FrozenTrial, test: Sequence[Tested]) -> list[str]:
    warnings = [
        f"the winner lies at the {edge} edge of {dimension}. A wider range may hold better settings."
        for dimension in plan.space.dimensions
        if (edge := dimension.edge(best.params[dimension.name]))
    ]
    if (overshoot := best.user_attrs["overshoot"]) > _NOTABLE_OVERSHOOT:
        warnings.append(
            f"the winner's last rollout took it {overshoot:.0%} past the budget. For equal budgets, make `steps` a "
            "multiple of every rollout in the space."
        )
    for line in test:
        if line.task == test[0].task and line.not_counted:
            warnings.append(f"{line.algorithm} failed on {line.not_counted} test seeds, which its score leaves out.")
    return warnings


def _headlines(result: StudyResult) -> dict[str, float]:
    """For the study's run in MLflow."""
    values = {"tuning_score": result.tuning_score, "best_trial": result.best_trial, "trials": len(result.trials)}
    for line in result.test:
        if line.task == result.test[0].task and line.score is not None:
            key = f"test/{line.algorithm}"
            values |= {key: line.score.mean, f"{key}_low": line.score.low, f"{key}_high": line.score.high}
    return {key: value for key, value in values.items() if value is not None}
