"""The winner, the preset and the library's defaults, trained on seeds that played no part in the search."""

import dataclasses
from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from rlathlon.adapters.task import UNBOUNDED, ScoreRange
from rlathlon.common.errors import InputError
from rlathlon.common.files import read_json
from rlathlon.reports.statistics.curves import Curve
from rlathlon.reports.statistics.scales import Scale
from rlathlon.reports.statistics.summary import mean_estimate, score_of_divergence
from rlathlon.suites.planning.plan import Plan
from rlathlon.tracking.design import Variation
from rlathlon.tracking.manifest import final_test_name
from rlathlon.tracking.store import RunRow, Store
from rlathlon.tuning.plan import StudyPlan
from rlathlon.tuning.result import ALL_TASKS, DEFAULTS, TUNED, Tested, Verdict
from rlathlon.tuning.scores import mean_score, run_score
from rlathlon.tuning.trial_runs import PRESET


def plan_final_test(plan: StudyPlan, winner: Mapping[str, Any]) -> Plan:
    """The fixed params hold for all three. Its only note says why the defaults are left out, if they are."""
    # What RL Zoo's entry says of the budget and the task must hold for the defaults too.
    tasks = tuple(
        task.model_copy(update={"steps": spec.steps, "options": spec.task.options})
        for task, spec in zip(plan.settings.tasks, plan.one_run_per_task().values(), strict=True)
    )
    planned = partial(plan.runs, name=final_test_name(plan.settings.name), seeds=plan.settings.test_seeds, tasks=tasks)
    entries, notes = {TUNED: plan.entry(winner)}, []
    if plan.preset is not None and any(member.preset for member in plan.preset.manifest.members):
        entries[PRESET] = plan.entry({})
    try:
        runs = planned(entries | {DEFAULTS: plan.entry({}, preset=False, zoo=None)})
    except InputError as error:
        if len(entries) == 1 and (seeds := plan.settings.test_seeds).batch:
            planned = partial(planned, seeds=seeds.first_batch())
            notes.append("the winner has nothing to be compared with, so it gets only the first batch of test seeds.")
        runs = planned(entries)
        notes.append(f"the library's defaults are not tested, because they cannot be built: {error.problems[0]}")
    wholes = {member.algorithm: TUNED for member in runs.manifest.members if member.algorithm != TUNED}
    metric = plan.settings.metric
    return dataclasses.replace(as_final_test(runs, wholes, {TUNED: [plan.settings.name]}, metric), notes=tuple(notes))


def as_final_test(runs: Plan, wholes: Mapping[str, str], searches: dict[str, list[str]], metric: str) -> Plan:
    """`wholes` has the tuned entry that each untuned one is compared with."""
    variations = {label: Variation(label, whole=whole) for label, whole in wholes.items()}
    design = dataclasses.replace(runs.manifest.design, algorithms=variations, searches=searches, metric=metric)
    return dataclasses.replace(runs, manifest=dataclasses.replace(runs.manifest, is_final_test=True, design=design))


def verdicts_of(store: Store, name: str) -> tuple[Verdict, ...]:
    from rlathlon.reports.analysis import Analysis  # SciPy is slow to import

    return tuple(
        Verdict(each.task, each.first, each.second, each.effect, each.adjusted_p, each.outcome)
        for each in Analysis(store, [name]).comparisons
    )


def judge_final_test(
    runs: Plan,
    rows: Sequence[RunRow],
    store: Store,
    metric: str,
    scales: Mapping[str, Scale],
    verdicts: Sequence[Verdict],
) -> list[Tested]:
    """With several tasks that have `scales`, the lines for all of them together come first."""
    leads = {(each.task, each.first): -each.effect for each in verdicts if each.second == TUNED}
    looks = len(runs.manifest.design.looks) or 1
    scores: dict[str, dict[str, dict[int, float]]] = {}  # by task, algorithm and seed
    for task in dict.fromkeys(row.task for row in rows):
        own = [row for row in rows if row.task == task]
        floor = score_of_divergence([row.random_score for row in own], [row.score for row in own])
        for row in own:
            by_seed, folder = scores.setdefault(task, {}).setdefault(row.algorithm, {}), store.run(row.id)
            score = floor if row.diverged else run_score(runs.specs[row.id], folder, metric)
            if score is not None and row.diverged and metric == "auc":
                score = Curve.of(folder).height_with_divergence(score, row.steps, row.budget)
            if score is not None:
                by_seed[row.seed] = score
    seeds = sorted({row.seed for row in rows})
    bounds = {row.task: runs.specs[row.id].task.score_range() for row in rows}
    for row in rows:
        if ends := (read_json(store.run(row.id).score(row.score_key)) or {}).get("score_range"):
            bounds[row.task] = ScoreRange(*ends)
    if len(scales) > 1:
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
        own, tuned = scores[task][algorithm], scores[task].get(TUNED, {})
        is_whole = algorithm != TUNED and looks == 1 and len(own) == len(tuned) == len(seeds)
        gaps = [tuned[seed] - own[seed] for seed in seeds] if is_whole else []
        # On a task it is the report's own, so that the two cannot disagree.
        lead = (
            mean_estimate(gaps, looks=len(scores[task]) - 1)
            if task == ALL_TASKS or not gaps
            else leads.get((task, algorithm))
        )
        own_rows = [row for row in rows if row.algorithm == algorithm and task in (row.task, ALL_TASKS)]
        diverged = {row.seed for row in own_rows if row.diverged}
        score = mean_estimate(list(own.values()), bounds.get(task, UNBOUNDED), looks)
        planned = min(Counter(row.task for row in own_rows).values())
        return Tested(algorithm, task, score, lead, planned - len(own), len(diverged & own.keys()))

    return [tested(task, algorithm) for task, of_task in scores.items() for algorithm in of_task]


def failures(test: Sequence[Tested]) -> list[str]:
    """As warnings."""
    warnings, has_several_tasks = [], len({line.task for line in test}) > 1
    for line in test:
        who = f"{line.algorithm} on {line.task}" if has_several_tasks else line.algorithm
        if line.not_counted:
            warnings.append(f"{who} failed on {line.not_counted} test seeds, which its score leaves out.")
        if line.diverged:
            warnings.append(f"{who} diverged on {line.diverged} test seeds, which count as random play.")
    return warnings
