"""The final test of a study with several searches: all winners meet, each beside its untuned settings."""

import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rlathlon.suites.coordinator import Coordinator
from rlathlon.suites.files.loading import Suite
from rlathlon.suites.files.schema import AlgorithmEntry, RunKeys, SuiteFile
from rlathlon.suites.planning.plan import Plan, make_plan
from rlathlon.suites.running import run_plan
from rlathlon.tracking.manifest import final_test_name
from rlathlon.training.spec import RunSpec
from rlathlon.tuning.conclusion.final_test import as_final_test, failures, judge_final_test, verdicts_of
from rlathlon.tuning.conclusion.write_up import best_suite, contest_methods, with_files
from rlathlon.tuning.files.loading import Study
from rlathlon.tuning.plan import StudyPlan
from rlathlon.tuning.result import StudyResult
from rlathlon.tuning.scores import with_comparable_curves

Entrants = Sequence[tuple[str, StudyPlan]]  # for each search: its algorithm's label, and its plan


def conclude_contest(
    study: Study, entrants: Entrants, results: Sequence[StudyResult], coordinator: Coordinator
) -> StudyResult:
    settings, store = study.settings, coordinator.store
    warnings = [f"{each.name}: {text}" for each in results for text in each.warnings]
    result = StudyResult(settings.name, settings.objective, {}, searches=tuple(results), warnings=tuple(warnings))
    if any(each.best_trial is None for each in results):
        return result
    runs, winners = plan_contest(study, entrants, results)
    runs = with_comparable_curves(runs, store) if settings.metric == "auc" else runs
    rows, verdicts = run_plan(runs, coordinator), verdicts_of(store, runs.manifest.name)
    test = judge_final_test(runs, rows, store, settings.metric, {}, verdicts)
    if len({len(each.trials) for each in results}) > 1:
        warnings.append("the searches had different numbers of trials, so the algorithms were not tuned equally.")
    result = dataclasses.replace(
        result,
        test=tuple(test),
        verdicts=verdicts,
        warnings=(*warnings, *failures(test)),
        winners_tested=max(each.winners_tested for each in results),
    )
    plans, paragraphs = (
        [plan for _, plan in entrants],
        [Path(each.files["methods.md"]).read_text("utf-8") for each in results],
    )
    contents = {
        "best.yaml": best_suite(study, winners, plans),
        "methods.md": contest_methods(study, result, plans, paragraphs),
    }
    return with_files(result, {name: text.encode() for name, text in contents.items()}, store)


def plan_contest(
    study: Study, entrants: Entrants, results: Sequence[StudyResult] | None
) -> tuple[Plan, list[AlgorithmEntry]]:
    """With the winners' entries. Without `results`, each search's example stands in for its winner."""
    entries, winners, wholes, searches = list[AlgorithmEntry](), [], {}, {}
    for label in dict.fromkeys(label for label, _ in entrants):
        own = [
            (plan, results[index] if results else None) for index, (each, plan) in enumerate(entrants) if each == label
        ]
        first, tuned, untuned = own[0][0], f"{label} tuned", f"{label} untuned"
        chosen = {next(iter(plan.one_run_per_task())): plan.entry(_values(plan, result)) for plan, result in own}
        if study.settings.per_task:
            winners.append(
                first.entry({}, label=tuned, task_params={task: each.params for task, each in chosen.items()})
            )
        else:
            winners.append(next(iter(chosen.values())).model_copy(update={"label": tuned}))
        entries.append(winners[-1])
        searches[tuned] = [plan.settings.name for plan, _ in own]
        if all(plan.preset is not None for plan, _ in own):
            entries.append(first.entry({}, label=untuned))
            wholes[untuned] = tuned
    keys = {key: getattr(study.settings, key) for key in RunKeys.model_fields}
    keys |= {
        "name": final_test_name(study.settings.name),
        "seeds": study.settings.test_seeds,
        "algorithms": tuple(entries),
    }
    suite = Suite(SuiteFile.model_construct(**keys), study.document, study.folder, {}, variables=study.variables)
    runs = make_plan(suite, entrants[0][1].worker, entrants[0][1].store)
    _require_equal_terms(study, runs)
    return as_final_test(runs, wholes, searches, study.settings.metric), winners


def _values(plan: StudyPlan, result: StudyResult | None) -> dict[str, Any]:
    if result is None or result.best_trial is None:
        return {} if plan.preset else {dimension.key: dimension.samples()[0] for dimension in plan.space.dimensions}
    return result.trials[result.best_trial].settings


def _require_equal_terms(study: Study, runs: Plan) -> None:
    """RL Zoo's entries bring budgets and options of their own, and so can an entry's params."""
    first: dict[str, RunSpec] = {}
    for member in runs.manifest.members:
        spec = runs.specs[member.id]
        other = first.setdefault(member.task, spec)
        if spec.steps != other.steps:
            raise study.document.error(
                ("steps",), "is missing, and the algorithms' own budgets differ. Add one for all."
            )
        if spec.task.scored_options() != other.task.scored_options():
            problem = f"they would meet {member.task} with different options. Set those under `tasks`, for all."
            raise study.document.error(("algorithms",), problem)
