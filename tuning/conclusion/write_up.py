"""best.yaml, and the paragraph on methods that a paper needs."""

import dataclasses
import json
import math
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from importlib import metadata
from typing import Any

from rlathlon.algorithms.catalogue import catalogue_entry
from rlathlon.common.files import write_bytes
from rlathlon.common.masking import masked_text
from rlathlon.common.settings.paths import with_absolute_paths
from rlathlon.common.settings.variables import as_written
from rlathlon.common.settings.writing import as_yaml
from rlathlon.reports.statistics.scales import Scale
from rlathlon.suites.files.schema import AlgorithmEntry
from rlathlon.suites.files.values import SeedList
from rlathlon.tracking.store import Store
from rlathlon.training.provenance import machine
from rlathlon.training.spec import RunSpec
from rlathlon.tuning.files.loading import Study
from rlathlon.tuning.files.schema import METRICS
from rlathlon.tuning.plan import StudyPlan
from rlathlon.tuning.records import brief
from rlathlon.tuning.result import StudyResult, Tested

_MEANS = "mean, with a 95% Student's t interval over seeds"


def with_files(result: StudyResult, contents: Mapping[str, bytes], store: Store) -> StudyResult:
    """Write these, and the result itself, to the study's folder."""
    contents = {**contents, "result.json": json.dumps(dataclasses.asdict(result), indent=1).encode()}
    (folder := store.study_folder(result.name)).mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        write_bytes(folder / name, content)
    return dataclasses.replace(result, files={name: str(folder / name) for name in sorted(contents)})


def best_suite(study: Study, winners: Sequence[AlgorithmEntry], plans: Sequence[StudyPlan]) -> str:
    """The winners on the test seeds, so it is the final test's own runs."""
    settings, given = study.settings, study.document.data
    entries = [entry.model_dump(exclude_defaults=True) for entry in winners]
    tasks = [task.model_dump(exclude_defaults=True) for task in settings.tasks]
    suite: dict[str, Any] = {"name": f"{settings.name}-best", "tasks": tasks, "algorithms": entries}
    specs = [spec for plan in plans for spec in plan.one_run_per_task().values()]
    names_code = any(":" in spec.task.id or catalogue_entry(spec.setup.algorithm) is None for spec in specs)
    params = [[entry.params, *entry.task_params.values()] for entry in winners]
    names_more = names_code or _may_name_code(params) or any(spec.sources for spec in specs)
    if names_more or with_absolute_paths(suite, study.folder) != suite:
        suite["folder"] = str(study.folder)
    seeds = settings.test_seeds or settings.seeds
    suite["seeds"] = seeds.written() if winners[1:] else list(seeds.first_batch())  # batches need a comparison
    suite |= {key: given[key] for key in ("steps", "evaluation", "checkpoint", "timeout", "retries") if key in given}
    return as_yaml(as_written(suite, study.variables))


def _may_name_code(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_may_name_code, [*value, *value.values()] if isinstance(value, dict) else value))
    parts = value.replace(":", ".").split(".") if isinstance(value, str) else []
    return len(parts) > 1 and all(map(str.isidentifier, parts))


def methods(
    plan: StudyPlan,
    result: StudyResult,
    scales: Mapping[str, Scale],
    overshoots: Mapping[str, float],
    *,
    is_tested: bool = True,
) -> str:
    """Unless it `is_tested`, this is one search of several, and the paragraph ends with its winner."""
    settings, specs = plan.settings, plan.one_run_per_task()
    first = next(iter(specs.values()))
    tasks = _listed(
        f"{spec.task.id}{f' with {brief(spec.task.options)}' if spec.task.options else ''} ({spec.steps:,} steps a run)"
        for spec in specs.values()
    )
    states = _listed(f"{count} {state}" for state, count in Counter(trial.state for trial in result.trials).items())
    presets = dict.fromkeys(member.preset for member in plan.example.manifest.members if member.preset)
    evaluation = first.evaluation
    final, periodic = evaluation.final_episodes, evaluation.episodes
    episodes = f"over {final} episodes" if settings.metric == "final" else f"({periodic} episodes at each point)"
    sentences = [
        f"We tuned {first.setup.algorithm} on {tasks}, using {settings.sampler.title}"
        + ("" if settings.sampler.is_exhaustive else f" (seed {settings.sampler.seed})")
        + f" for {len(result.trials)} trials ({states}).",
        _first_trials(plan, result),
        f"The space was: {'; '.join(map(str, plan.space.dimensions))}.",
        f"Fixed were {brief(plan.fixed)}." if plan.fixed else "",
        "The other settings were "
        + (f"those of {_listed(presets)}, else " if presets else "")
        + "the library's defaults.",
        f"A trial's score was {METRICS[settings.metric]} {episodes}, "
        f"averaged over the seeds {_listed(settings.seeds)}.",
        _normalisation(scales),
        "CPU time per run was minimised as a second objective." if settings.counts_cost else "",
        _pruning(plan),
        overshoot_sentence(overshoots) if overshoots else "",
        f"The best was trial {result.best_trial}, with {brief(result.trials[result.best_trial or 0].settings)}.",
        f"Its tuning score, {result.tuning_score:.4g}, is biased upward by the selection.",
        _final_test(plan, result) if is_tested else "",
        _versions([first]) if is_tested else "",
    ]
    return masked_text(" ".join(filter(None, sentences)), plan.secrets) + "\n"


def _first_trials(plan: StudyPlan, result: StudyResult) -> str:
    untuned = plan.preset_values(plan.space.dimensions)
    shared = [
        key for key, value in result.trials[0].settings.items() if key in untuned and _is_same(value, untuned[key])
    ]
    start = f"The first trial had the untuned values of {_listed(shared)}." if shared else ""
    count = plan.settings.sampler.random_trials()
    random = f"The sampler drew at random until it had {count} trials to learn from." if count > 1 else ""
    return f"{start} {random}".strip()


def _is_same(one: Any, other: Any) -> bool:
    """A value that is searched as 1 - x comes back rounded."""
    return math.isclose(one, other) if isinstance(one, float) and isinstance(other, float) else bool(one == other)


def overshoot_sentence(overshoots: Mapping[str, float]) -> str:
    each = (f"{share:.0%} for {who}" for who, share in overshoots.items())
    return f"Runs finished their last rollout, and so passed the budget by up to {_listed(each)}."


def _listed(items: Iterable[object]) -> str:
    *most, last = map(str, items)
    return f"{', '.join(most)} and {last}" if most else last


def _normalisation(scales: Mapping[str, Scale]) -> str:
    if len(scales) == 1:
        return ""
    each = (f"{task}: {scale.zero:.4g} and {scale.one:.4g}, which are {scale.source}" for task, scale in scales.items())
    return f"Scores were averaged across tasks after mapping two values of each to 0 and 1 ({'; '.join(each)})."


def _pruning(plan: StudyPlan) -> str:
    budgets = {task: spec.steps for task, spec in plan.one_run_per_task().items()}
    rungs = (_listed(f"{step or budgets[task]:,}" for step in steps or [None]) for task, steps in plan.rungs.items())
    where = f"at the steps {' or '.join(dict.fromkeys(rungs))}, once all of a trial's runs had got there"
    return plan.settings.pruner.sentence(where)


def _final_test(plan: StudyPlan, result: StudyResult) -> str:
    lines = [line for line in result.test if line.task == result.test[0].task]
    if not lines:
        return "It was not tested on other seeds."
    seeds = plan.settings.test_seeds
    seeds = seeds if lines[1:] else seeds.first_batch()  # batches need a comparison
    parts = (
        f"Trained anew on {_seeds(seeds)}, the scores were ({_MEANS}): {_scores(lines)}.",
        _again(result.winners_tested),
        _verdicts(result, seeds),
    )
    return " ".join(filter(None, parts))


def contest_methods(study: Study, result: StudyResult, plans: Sequence[StudyPlan], paragraphs: Sequence[str]) -> str:
    """`paragraphs` are those of the searches."""
    settings, counts = study.settings, sorted({len(search.trials) for search in result.searches})
    sharing = ""
    if len(settings.tasks) > 1:
        sharing = " Each task got settings of its own." if settings.per_task else " All tasks got the same settings."
    effort = (
        f"the same number of trials ({counts[0]})" if len(counts) == 1 else f"from {counts[0]} to {counts[-1]} trials"
    )
    opening = f"Each search had {effort}, and the same sampler, tuning seeds and steps for a run.{sharing}"
    tasks = dict.fromkeys(line.task for line in result.test)
    test = [
        f"The winners, and each algorithm's untuned settings, were trained anew on {_seeds(settings.test_seeds)}.",
        *(
            f"On {task} the scores were ({_MEANS}): {_scores([line for line in result.test if line.task == task])}."
            for task in tasks
        ),
        _again(result.winners_tested),
        _verdicts(result, settings.test_seeds),
    ]
    versions = _versions([spec for plan in plans for spec in plan.one_run_per_task().values()])
    text = "\n\n".join([opening, *(each.strip() for each in paragraphs), " ".join(filter(None, test)), versions])
    return masked_text(text, {secret for plan in plans for secret in plan.secrets}) + "\n"


def _seeds(seeds: SeedList) -> str:
    if seeds.batch:
        return f"seeds from {seeds[0]} on, {seeds.batch} at a time and at most {len(seeds)}"
    return f"the seeds {_listed(seeds)}"


def _scores(lines: Sequence[Tested]) -> str:
    return "; ".join(
        f"{line.algorithm} {line.score or 'no result'}"
        + (f", with {line.diverged} seeds that diverged counted as random play" if line.diverged else "")
        + (f", without {line.not_counted} seeds that failed" if line.not_counted else "")
        for line in lines
    )


def _again(winners_tested: int) -> str:
    return (
        f"The search was extended, and {winners_tested} winners in turn met these seeds." if winners_tested > 1 else ""
    )


def _verdicts(result: StudyResult, seeds: SeedList) -> str:
    if not (verdicts := [each for each in result.verdicts if each.task is not None]):
        return ""
    if seeds.batch:
        method = (
            "A comparison was tested after each batch until it was decided. A level of 5% was shared equally among "
            f"the {len(seeds.looks)} looks at each of the comparisons, a verdict needed both Welch's test and a "
            "permutation test, and all intervals were widened to allow for the stopping."
        )
    else:
        method = (
            "Each difference was tested by Welch's t test and by a t test paired by seed, and has the narrower of "
            "their intervals. By Bonferroni's method, a level of 5% was shared among all of these tests."
        )
    has_several_tasks = len({each.task for each in verdicts}) > 1
    outcomes = (
        f"{f'on {each.task}, ' * has_several_tasks}{each.first} against {each.second}: {each.outcome}"
        + (f", with a difference of {each.effect}" if each.effect.value and each.effect.seeds else "")
        + (f" on {each.effect.seeds} seeds" if seeds.batch and each.outcome in ("better", "worse") else "")
        for each in verdicts
    )
    return f"{method} The outcomes were: {'; '.join(outcomes)}."


def _versions(specs: Iterable[RunSpec]) -> str:
    versions = machine()["versions"] | {"optuna": metadata.version("optuna")}
    for spec in specs:
        versions |= spec.setup.protocol["versions"]
    return f"We used {_listed(f'{name} {version}' for name, version in versions.items())}, on {machine()['processor']}."
