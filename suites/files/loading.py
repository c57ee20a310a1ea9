"""From a file, a built-in name or a mapping to a validated suite."""

import dataclasses
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlathlon.common.errors import InputError, suggest
from rlathlon.common.settings.documents import Document, KeyPath, read_document
from rlathlon.common.settings.variables import fill_in_variables
from rlathlon.suites.builtin import builtin_suites
from rlathlon.suites.files.overrides import apply_overrides
from rlathlon.suites.files.schema import SuiteFile
from rlathlon.suites.files.validation import validate

TRAIN_SUITE, TRAIN_STEPS = "train", 100_000
STUDY_KEYS = frozenset({"trials", "time_limit", "sampler", "space"})  # every study has one of these


@dataclass(frozen=True)
class Suite:
    settings: SuiteFile
    document: Document
    folder: Path  # where the files and modules that it names are looked for
    problems: dict[KeyPath, str]  # with keys that `settings` goes without. The plan refuses them, along with its own
    adds_to_earlier: bool = False  # whether the earlier runs under this name stay members
    # How each secret from the environment was written.
    variables: dict[str, str] = dataclasses.field(default_factory=dict)


Source = str | os.PathLike[str] | Mapping[str, Any]


def load_suite(source: Source, overrides: Mapping[str, Any] | None = None) -> Suite:
    return _validate(*find_document(source, "suite", builtin_suites()), overrides)


def find_document(source: Source, noun: str, builtins: Mapping[str, Path]) -> tuple[Document, Path, str]:
    """The document, the folder that it names things in, and the name that it has if it gives none."""
    if isinstance(source, Mapping):
        return Document(noun, as_data(source)), Path.cwd(), noun
    path = Path(source).expanduser()
    if not path.is_file() and str(source).lower() in builtins:
        path = builtins[str(source).lower()]
        return read_document(path), Path.cwd(), path.stem
    if not path.exists():
        raise InputError(f"{source}: is neither a file nor a built-in {noun}. {suggest(source, builtins)}")
    return read_document(path, tolerant=True), path.resolve().parent, path.stem


def named_folder(document: Document, folder: Path, given: str | None, problems: dict[KeyPath, str]) -> Path:
    """Where the key `folder` leads. If that is nowhere, it joins `problems`."""
    if given is not None and not (folder := (folder / Path(given).expanduser()).resolve()).is_dir():
        problems["folder",] = document.problem(["folder"], f"{folder} is not a folder. Check the path.")
    return folder


def single_run_suite(algorithm: str, task: str, seeds: Sequence[int], overrides: Mapping[str, Any]) -> Suite:
    """The suite behind `rlathlon train`. `params.x` and `options.x` are short for the only entry's keys."""
    prefixes = dict.fromkeys(("params", "preset", "zoo", "cores"), "algorithms.0.") | {"options": "tasks.0."}
    overrides = {prefixes.get(key.partition(".")[0], "") + key: value for key, value in overrides.items()}
    entries = {"tasks": [{"id": task}], "algorithms": [{"id": algorithm}]}
    data: dict[str, Any] = {**entries, "seeds": list(seeds), "report": False}
    data |= {} if "algorithms.0.zoo" in overrides else {"steps": TRAIN_STEPS}  # RL Zoo's entries have a budget
    suite = _validate(Document(TRAIN_SUITE, as_data(data)), Path.cwd(), TRAIN_SUITE, overrides)
    return dataclasses.replace(suite, adds_to_earlier=True)


def as_data(value: Mapping[str, Any]) -> Any:
    """A copy that shares nothing with the caller's."""

    def plain(item: Any) -> Any:
        if isinstance(item, os.PathLike):
            return os.fspath(item)
        if isinstance(item, range | Mapping) or hasattr(item, "tolist"):
            return list(item) if isinstance(item, range) else dict(item) if isinstance(item, Mapping) else item.tolist()
        raise InputError(f"{item!r} is not plain data. Write a class as 'module:Name' and a schedule as 'lin_3e-4'.")

    return json.loads(json.dumps(value, default=plain))


def _validate(document: Document, folder: Path, name: str, overrides: Mapping[str, Any] | None) -> Suite:
    if not isinstance(document.data, dict):
        raise document.error((), "is not a suite. It needs at least the keys tasks, algorithms and steps.")
    if document.data.keys() & STUDY_KEYS:
        raise document.error((), "is a study. Run it with `rlathlon tune`.")
    apply_overrides(document, as_data(overrides or {}))
    variables = fill_in_variables(document)
    settings, problems = validate(SuiteFile, document, {"name": name})
    folder = named_folder(document, folder, settings.folder, problems)
    return Suite(settings, document, folder, problems, variables=variables)
