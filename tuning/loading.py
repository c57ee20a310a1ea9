"""From a file, a built-in name or a mapping to a validated study."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlathlon.common.documents import Document, KeyPath
from rlathlon.common.variables import fill_in_variables
from rlathlon.suites.loading import Source, as_data, find_document, named_folder
from rlathlon.suites.overrides import apply_overrides
from rlathlon.suites.validation import validate
from rlathlon.tuning.builtin import builtin_studies
from rlathlon.tuning.schema import FIRST_TEST_SEED, StudyFile

_SETTINGS_OF = {"tpe": ["startup_trials"], "cmaes": ["startup_trials"]}
_SETTINGS_OF |= {"median": ["rungs", "startup_trials"], "hyperband": ["rungs"], "wilcoxon": ["p_threshold"]}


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
    if "algorithms" in document.data and not document.data.keys() & {"trials", "space"}:
        raise document.error((), "is a suite. Run it with `rlathlon run`.")
    apply_overrides(document, as_data(overrides or {}))
    variables = fill_in_variables(document)
    settings, problems = validate(StudyFile, document, {"name": name})
    for path, text in _conflicts(settings).items():
        problems.setdefault(path, document.problem(path, text))
    return Study(settings, document, named_folder(document, folder, settings.folder, problems), problems, variables)


def _conflicts(settings: StudyFile) -> dict[KeyPath, str]:
    conflicts: dict[KeyPath, str] = {}
    if shared := sorted(set(settings.seeds) & set(settings.test_seeds)):
        conflicts["test_seeds",] = (
            f"they overlap the tuning seeds in {shared[:10]}, which would flatter the winner. "
            f"List others, such as [{max(*settings.seeds, FIRST_TEST_SEED - 1) + 1}, ...]."
        )
    if settings.trials is None and settings.time_limit is None and settings.sampler.name != "grid":
        conflicts["trials",] = "is missing. Add it, like `trials: 40`, or a `time_limit`."
    if settings.counts_cost and settings.pruner.name != "none":
        conflicts["pruner",] = "cannot go with two objectives: a pruned trial has no cost to compare. Set it to none."
    if settings.counts_cost and settings.sampler.name == "cmaes":
        conflicts["sampler",] = "CMA-ES takes one objective. Use tpe, random or grid."
    for key, section in (("sampler", settings.sampler), ("pruner", settings.pruner)):
        for unused in sorted(section.model_fields_set - {"name", "seed", *_SETTINGS_OF.get(section.name, ())}):
            conflicts[key, unused] = f"has no effect on the {key} '{section.name}'. Remove it, or change `name`."
    return conflicts
