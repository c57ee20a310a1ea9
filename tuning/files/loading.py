"""From a file, a built-in name or a mapping to a validated study."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from rlathlon.common.settings.documents import Document, KeyPath
from rlathlon.common.settings.variables import fill_in_variables
from rlathlon.suites.files.loading import STUDY_KEYS, Source, as_data, find_document, named_folder
from rlathlon.suites.files.overrides import apply_overrides
from rlathlon.suites.files.validation import validate
from rlathlon.tuning.builtin import builtin_studies
from rlathlon.tuning.files.schema import FIRST_TEST_SEED, StudyFile


@dataclass(frozen=True)
class Study:
    settings: StudyFile
    document: Document
    folder: Path
    problems: dict[KeyPath, str]  # the plan refuses them, along with its own
    variables: dict[str, str]  # how each secret from the environment was written


def load_study(source: Source, overrides: Mapping[str, Any] | None = None) -> Study:
    document, folder, name = find_document(source, "study", builtin_studies())
    if not isinstance(document.data, dict):
        raise document.error((), "is not a study. It needs at least the keys algorithm, tasks, steps and trials.")
    apply_overrides(document, as_data(overrides or {}))
    if "algorithms" in document.data and not document.data.keys() & STUDY_KEYS:
        raise document.error((), "is a suite. Run it with `rlathlon run`, or add `trials` to tune its algorithms.")
    variables = fill_in_variables(document)
    settings, problems = validate(StudyFile, document, {"name": name})
    for path, text in (_algorithm_conflicts(settings, document) | _conflicts(settings)).items():
        problems.setdefault(path, document.problem(path, text))
    return Study(settings, document, named_folder(document, folder, settings.folder, problems), problems, variables)


def _algorithm_conflicts(settings: StudyFile, document: Document) -> dict[KeyPath, str]:
    conflicts: dict[KeyPath, str] = {}
    if not document.data.keys() & {"algorithm", "algorithms"}:
        conflicts["algorithm",] = "is missing. Add it, like `algorithm: ppo`."
    if document.data.keys() >= {"algorithm", "algorithms"}:
        conflicts["algorithm",] = "cannot be combined with `algorithms`. Keep one."
    entries: dict[KeyPath, Any] = {("algorithm",): settings.algorithm}
    for kind, listed in (("algorithms", settings.algorithms), ("tasks", settings.tasks)):
        entries |= {(kind, index): entry for index, entry in enumerate(listed)}
    mends = {
        "sweep": "Put an algorithm's values in `space`, and list the tasks.",
        "ablate": "List each variant in `algorithms`.",
    }
    mends["compared_with"] = "A study compares all of its winners."
    mends["task_params"] = "Set `per_task: true` to tune each task by itself."
    for (path, entry), (key, mend) in product(entries.items(), mends.items()):
        if entry.model_dump().get(key):
            conflicts[*path, key] = f"is for suites. {mend}"
    if settings.has_several_searches and not settings.test_seeds:
        conflicts["test_seeds",] = "are needed to compare the winners. Remove this key to get 5."
    return conflicts


def _conflicts(settings: StudyFile) -> dict[KeyPath, str]:
    conflicts: dict[KeyPath, str] = {}
    if shared := sorted(set(settings.seeds) & set(settings.test_seeds)):
        conflicts["test_seeds",] = (
            f"they overlap the tuning seeds in {shared[:10]}, which would flatter the winner. "
            f"List others, such as [{max(*settings.seeds, FIRST_TEST_SEED - 1) + 1}, ...]."
        )
    if settings.trials is None and settings.time_limit is None and not settings.sampler.is_exhaustive:
        conflicts["trials",] = "is missing. Add it, like `trials: 40`, or a `time_limit`."
    for key, chosen, usual in (("sampler", settings.sampler, "tpe"), ("pruner", settings.pruner, "none")):
        if settings.counts_cost and not chosen.takes_two_objectives:
            conflicts[key,] = f"{chosen.name} cannot be combined with two objectives. Set it to {usual}."
    return conflicts
