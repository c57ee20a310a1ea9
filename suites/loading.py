"""From a file, a built-in name or a mapping to a validated suite."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from rlathlon.common.documents import Document, read_document
from rlathlon.common.errors import InputError, suggest
from rlathlon.suites.builtin import builtin_suites
from rlathlon.suites.overrides import apply_overrides
from rlathlon.suites.schema import SECTIONS, SuiteFile

TRAIN_SUITE, TRAIN_STEPS = "train", 100_000
_EXAMPLES = {"tasks": "tasks: [classic/CartPole]", "algorithms": "algorithms: [ppo]", "id": "id: ppo"}


@dataclass(frozen=True)
class Suite:
    settings: SuiteFile
    document: Document
    folder: Path  # where the files and modules that it names are looked for
    adds_to_earlier: bool = False  # whether the earlier runs under this name stay members


def load_suite(source: str | os.PathLike[str] | Mapping[str, Any], overrides: Mapping[str, Any] | None = None) -> Suite:
    if isinstance(source, Mapping):
        return _validate(Document("suite", _as_data(source)), Path.cwd(), "suite", overrides)
    path, builtins = Path(source).expanduser(), builtin_suites()
    if not path.is_file() and str(source).lower() in builtins:
        path = builtins[str(source).lower()]
        return _validate(read_document(path), Path.cwd(), path.stem, overrides)
    if not path.exists():
        raise InputError(f"{source}: is neither a file nor a built-in suite. {suggest(source, builtins)}")
    return _validate(read_document(path), path.resolve().parent, path.stem, overrides)


def single_run_suite(algorithm: str, task: str, seeds: Sequence[int], overrides: Mapping[str, Any]) -> Suite:
    """The suite behind `rlathlon train`. `params.x` and `options.x` are short for the only entry's keys."""
    prefixes = {"params": "algorithms.0.", "preset": "algorithms.0.", "cores": "algorithms.0.", "options": "tasks.0."}
    overrides = {prefixes.get(key.partition(".")[0], "") + key: value for key, value in overrides.items()}
    data = {"tasks": [{"id": task}], "algorithms": [{"id": algorithm}], "seeds": list(seeds), "steps": TRAIN_STEPS}
    suite = _validate(Document(TRAIN_SUITE, _as_data(data)), Path.cwd(), TRAIN_SUITE, overrides)
    return Suite(suite.settings, suite.document, suite.folder, adds_to_earlier=True)


def _as_data(value: Mapping[str, Any]) -> Any:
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
    apply_overrides(document, _as_data(overrides or {}))
    try:
        return Suite(SuiteFile.model_validate({"name": name} | document.data), document, folder)
    except ValidationError as error:
        raise InputError(*(document.problem(detail["loc"], _explain(detail)) for detail in error.errors())) from None


def _explain(detail: ErrorDetails) -> str:
    path, kind = detail["loc"], detail["type"]
    if kind == "extra_forbidden":
        section = SECTIONS[str(path[0])] if len(path) > 1 else SuiteFile
        return f"no such key. {suggest(path[-1], section.model_fields)}"
    if kind == "missing":
        return f"is missing. Add it, like `{_EXAMPLES[str(path[-1])]}`."
    if kind == "value_error":
        return str(detail["ctx"]["error"])
    wanted = {"bool_type": "true or false", "string_type": "text"}.get(kind, "a mapping, like {key: value}")
    return f"{detail['input']!r} does not fit. Give {wanted}."
