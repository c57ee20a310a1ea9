"""The winner, the preset and the library's defaults, trained on seeds that played no part in the search."""

import dataclasses
from collections.abc import Mapping
from functools import partial
from typing import Any

from rlathlon.adapters.task import UNBOUNDED, ScoreRange
from rlathlon.common.errors import InputError
from rlathlon.common.files import read_json
from rlathlon.reports.statistics.scales import Scale
from rlathlon.reports.statistics.summary import mean_estimate, score_of_divergence
from rlathlon.suites.planning.plan import Plan
from rlathlon.tracking.store import Store
from rlathlon.tuning.plan import StudyPlan
from rlathlon.tuning.result import ALL_TASKS, DEFAULTS, TUNED, Tested
from rlathlon.tuning.scores import mean_score, run_score
from rlathlon.tuning.trial_runs import PRESET


def suite_name(study: str) -> str:
    return f"{study}-test"


def plan_final_test(plan: StudyPlan, winner: Mapping[str, Any]) -> Plan:
    """The fixed params hold for all three. Its only note says why the defaults are left out, if they are."""
    # What RL Zoo's entry says of the budget and the task must hold for the defaults too.
    tasks = tuple(
        task.model_copy(update={"steps": spec.steps, "options": spec.task.options})
        for task, spec in zip(plan.settings.tasks, plan.one_run_per_task().values(), strict=True)
    )
    planned = partial(plan.runs, name=suite_name(plan.settings.name), seeds=plan.settings.test_seeds, tasks=tasks)
    entries, notes = {TUNED: plan.entry(winner)}, []
    if plan.preset is not None and any(member.preset for member in plan.preset.manifest.members):
        entries[PRESET] = plan.entry({})
    try:
        runs = planned(entries | {DEFAULTS: plan.entry({}, preset=False, zoo=None)})
    except InputError as error:
        runs = planned(entries)
        notes.append(f"the library's defaults are not tested, because they cannot be built: {error.problems[0]}")
    return Plan(dataclasses.replace(runs.manifest, is_final_test=True), runs.specs, tuple(notes))


def judge_final_test(runs: Plan, store: Store, metric: str, scales: Mapping[str, Scale]) -> list[Tested]:
    """With several tasks, the lines for all of them together come first."""
    rows = store.rows(runs.manifest)
    scores: dict[str, dict[str, dict[int, float]]] = {}  # by task, algorithm and seed
    for task in dict.fromkeys(row.task for row in rows):
        own = [row for row in rows if row.task == task]
        results = {row.id: run_score(runs.specs[row.id], store.run(row.id), metric) for row in own}
        floor = score_of_divergence([row.random_score for row in own], results.values())
        for row in own:
            by_seed = scores.setdefault(task, {}).setdefault(row.algorithm, {})
            if (score := floor if row.diverged else results[row.id]) is not None:
                by_seed[row.seed] = score
    seeds = sorted({row.seed for row in rows})
    bounds = {row.task: runs.specs[row.id].task.score_range() for row in rows}
    for row in rows:
        if ends := (read_json(store.run(row.id).score(row.score_key)) or {}).get("score_range"):
            bounds[row.task] = ScoreRange(*ends)
    if len(scores) > 1:
        together = {
            algorithm: {
                seed: mean_score([(task, of_task[algorithm][seed]) for task, of_task in scores.items()], scales)
                for seed in seeds
                if all(seed in of_task[algorithm] for of_task in scores.values())
            }
            for algorithm in next(iter(scores.values()))
        }
        scores = {ALL_TASKS: together} | scores

    def tested(task: str, algorithm: str) -> Tested:
        own, tuned = scores[task][algorithm], scores[task][TUNED]
        is_whole = algorithm != TUNED and len(own) == len(tuned) == len(seeds)
        lead = mean_estimate([tuned[seed] - own[seed] for seed in seeds]) if is_whole else None
        own_rows = [row for row in rows if row.algorithm == algorithm and task in (row.task, ALL_TASKS)]
        diverged = {row.seed for row in own_rows if row.diverged}
        score = mean_estimate(list(own.values()), bounds.get(task, UNBOUNDED))
        return Tested(algorithm, task, score, lead, len(seeds) - len(own), len(diverged & own.keys()))

    return [tested(task, algorithm) for task, of_task in scores.items() for algorithm in of_task]
