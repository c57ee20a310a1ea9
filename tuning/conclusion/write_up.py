"""best.yaml, and the paragraph on methods that a paper needs."""

import io
from collections import Counter
from collections.abc import Iterable, Mapping
from importlib import metadata
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.representer import SafeRepresenter

from rlathlon.algorithms.catalogue import catalogue_entry
from rlathlon.common.settings.documents import plain_scalar
from rlathlon.common.settings.paths import with_absolute_paths
from rlathlon.common.settings.secrets import masked_text
from rlathlon.common.settings.variables import as_written
from rlathlon.reports.statistics.scales import Scale
from rlathlon.training.provenance import machine
from rlathlon.tuning.files.schema import METRICS
from rlathlon.tuning.plan import StudyPlan
from rlathlon.tuning.records import brief
from rlathlon.tuning.result import TUNED, StudyResult


def best_suite(plan: StudyPlan, winner: Mapping[str, Any]) -> str:
    """The winner on the test seeds, so it is the final test's own runs."""
    settings, given = plan.settings, plan.study.document.data
    entry = plan.entry(winner, label=TUNED).model_dump(exclude_defaults=True)
    tasks = [task.model_dump(exclude_defaults=True) for task in settings.tasks]
    suite = {"name": f"{settings.name}-best", "tasks": tasks, "algorithms": [entry]}
    specs = plan.one_run_per_task().values()
    names_code = any(":" in spec.task.id or catalogue_entry(spec.setup.algorithm) is None for spec in specs)
    names_more = names_code or _may_name_code(entry["params"]) or any(spec.sources for spec in specs)
    if names_more or with_absolute_paths(suite, plan.study.folder) != suite:
        suite["folder"] = str(plan.study.folder)
    suite["seeds"] = list(settings.test_seeds or settings.seeds)  # type: ignore[arg-type]
    suite |= {key: given[key] for key in ("steps", "evaluation", "checkpoint", "timeout", "retries") if key in given}
    yaml, text = YAML(typ="safe", pure=True), io.StringIO()
    yaml.sort_base_mapping_type_on_output = False  # type: ignore[assignment]
    yaml.width = 120
    yaml.Representer = _Representer
    yaml.dump(as_written(suite, plan.study.variables), text)
    return text.getvalue()


class _Representer(SafeRepresenter):
    def represent_text(self, text: str) -> Any:
        """In quotes, if our reader would not take it for text."""
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if plain_scalar(text) == text else "'")

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Representer.add_representer(str, _Representer.represent_text)


def _may_name_code(value: Any) -> bool:
    if isinstance(value, dict | list):
        return any(map(_may_name_code, [*value, *value.values()] if isinstance(value, dict) else value))
    parts = value.replace(":", ".").split(".") if isinstance(value, str) else []
    return len(parts) > 1 and all(map(str.isidentifier, parts))


def methods(
    plan: StudyPlan,
    result: StudyResult,
    scales: Mapping[str, Scale],
    winners_tested: int,
    overshoots: Mapping[str, float],
) -> str:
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
        _final_test(plan, result, winners_tested),
        _versions(first.setup.protocol["versions"]),
    ]
    return masked_text(" ".join(filter(None, sentences)), plan.secrets) + "\n"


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


def _final_test(plan: StudyPlan, result: StudyResult, winners_tested: int) -> str:
    lines = [line for line in result.test if line.task == result.test[0].task]
    if not lines:
        return "It was not tested on other seeds."
    scores = "; ".join(
        f"{line.algorithm} {line.score or 'no result'}"
        + (f", with {line.diverged} seeds that diverged counted as random play" if line.diverged else "")
        + (f", without {line.not_counted} seeds that failed" if line.not_counted else "")
        for line in lines
    )
    extended = f" The search was extended, and {winners_tested} winners in turn met these seeds."
    again = extended if winners_tested > 1 else ""
    return (
        f"Trained anew on the seeds {_listed(plan.settings.test_seeds)}, the scores were (mean, with a 95% Student's t "
        f"interval over seeds): {scores}.{again}"
    )


def _versions(simulators: Mapping[str, str]) -> str:
    versions = machine()["versions"] | {"optuna": metadata.version("optuna")} | dict(simulators)
    return f"We used {_listed(f'{name} {version}' for name, version in versions.items())}, on {machine()['processor']}."
