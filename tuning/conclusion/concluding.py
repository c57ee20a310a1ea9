"""What follows the search: the final test, the warnings and the files."""

import dataclasses
from collections.abc import Mapping, Sequence

from optuna import Study
from optuna.trial import FrozenTrial

from rlathlon.common.settings.variables import as_written
from rlathlon.reports.statistics.scales import Scale
from rlathlon.suites.coordinator import Coordinator
from rlathlon.suites.running import run_plan
from rlathlon.tracking.store import RunRow
from rlathlon.training.spec import TOLERATED_OVERSHOOT
from rlathlon.tuning.conclusion.final_test import failures, judge_final_test, plan_final_test, verdicts_of
from rlathlon.tuning.conclusion.write_up import best_suite, methods, overshoot_sentence, with_files
from rlathlon.tuning.plan import StudyPlan
from rlathlon.tuning.records import best_trial, score_of, study_manifest, trial_record
from rlathlon.tuning.result import TUNED, StudyResult, Tested, Verdict
from rlathlon.tuning.scores import with_comparable_curves

_TESTED = "winners_tested"


def conclude(
    plan: StudyPlan, study: Study, scales: Mapping[str, Scale], coordinator: Coordinator, *, is_tested: bool = True
) -> StudyResult:
    """Unless it `is_tested` here, its winner will meet those of other searches."""
    settings, store, trials = plan.settings, coordinator.store, study.get_trials(deepcopy=False)
    result = StudyResult(settings.name, settings.objective, plan.space.to_json(), tuple(map(trial_record, trials)))
    if (best := best_trial(trials)) is None:
        store.save_manifest(study_manifest(plan, trials, done=True))
        return result
    winner = plan.space.values(best.params)
    runs, rows, test = plan.example, list[RunRow](), list[Tested]()
    verdicts: tuple[Verdict, ...] = ()
    if settings.test_seeds:
        _remember_test(study, best.number, settings.test_seeds)
    if settings.test_seeds and is_tested:
        runs = plan_final_test(plan, winner)
        runs = with_comparable_curves(runs, store) if settings.metric == "auc" else runs
        rows, verdicts = run_plan(runs, coordinator), verdicts_of(store, runs.manifest.name)
        test = judge_final_test(runs, rows, store, settings.metric, scales, verdicts)
    of_any = max(trial.user_attrs.get("overshoot", 0) for trial in trials)
    longest = {"a trial": of_any, "the winner": best.user_attrs["overshoot"]}
    for row in rows:
        if row.algorithm != TUNED:
            longest[f"the {row.algorithm}"] = max(longest.get(f"the {row.algorithm}", 0), row.steps / row.budget - 1)
    overshoots = {who: share for who, share in longest.items() if share > TOLERATED_OVERSHOOT}
    result = dataclasses.replace(
        result,
        best_trial=best.number,
        best_params=as_written(plan.entry(winner).params, plan.study.variables),
        tuning_score=score_of(best),
        test_score=test[0].score if test else None,
        test=tuple(test),
        front=_front(study) if settings.counts_cost else (),
        warnings=(*_warnings(plan, best, test, overshoots), *(runs.notes if test else ())),
        verdicts=verdicts,
        winners_tested=_winners_tested(study, settings.test_seeds),
    )

    from rlathlon.tuning.conclusion.plots import draw_plots  # matplotlib is slow to import

    score_name = {"final": "final score", "auc": "mean curve height"}[settings.metric]
    score_name = f"normalised {score_name}" if len(scales) > 1 else score_name
    contents = draw_plots(study, plan.space, result, score_name) | {
        "best.yaml": best_suite(plan.study, [plan.entry(winner, label=TUNED)], [plan]).encode(),
        "methods.md": methods(plan, result, scales, overshoots, is_tested=is_tested).encode(),
    }
    result = with_files(result, contents, store)
    store.save_manifest(study_manifest(plan, trials, _headlines(result), done=True))
    return result


def _remember_test(study: Study, winner: int, seeds: Sequence[int]) -> None:
    tested = study.user_attrs.get(_TESTED, {})
    study.set_user_attr(_TESTED, tested | {str(winner): sorted({*tested.get(str(winner), ()), *seeds})})


def _winners_tested(study: Study, seeds: Sequence[int]) -> int:
    """Seeds that have judged several winners are no longer quite fresh."""
    return sum(not set(seeds).isdisjoint(used) for used in study.user_attrs.get(_TESTED, {}).values())


def _front(study: Study) -> tuple[int, ...]:
    front = [trial for trial in study.best_trials if score_of(trial) is not None]
    return tuple(trial.number for trial in sorted(front, key=lambda trial: trial.values[1]))


def _warnings(plan: StudyPlan, best: FrozenTrial, test: Sequence[Tested], overshoots: Mapping[str, float]) -> list[str]:
    warnings = [
        f"the winner lies at the {edge} edge of {dimension}. A wider range may hold better settings."
        for dimension in plan.space.dimensions
        if (edge := dimension.edge(best.params[dimension.name]))
    ]
    if overshoots:
        warnings.append(overshoot_sentence(overshoots))
    return warnings + failures([line for line in test if line.task == test[0].task])


def _headlines(result: StudyResult) -> dict[str, float]:
    """For the study's run in MLflow."""
    values = {"tuning_score": result.tuning_score, "best_trial": result.best_trial, "trials": len(result.trials)}
    for line in result.test:
        if line.task == result.test[0].task and line.score is not None:
            key = f"test/{line.algorithm}"
            values |= {key: line.score.value, f"{key}_low": line.score.low, f"{key}_high": line.score.high}
    return {key: value for key, value in values.items() if value is not None}
