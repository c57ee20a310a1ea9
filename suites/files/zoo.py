"""Finds a task's entry in one of RL Zoo's settings files."""

import copy
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlathlon.adapters import Task
from rlathlon.adapters.families.atari import AtariTask
from rlathlon.common.errors import InputError, suggest
from rlathlon.common.settings.documents import Document, KeyPath, read_document

_VERSIONED = re.compile(r"(.+)-v([0-9]+)")


@dataclass(frozen=True)
class ZooEntry:
    document: Document
    path: KeyPath  # empty in a run's saved config.yml, which is one entry
    params: dict[str, Any]
    name: str
    note: str | None


def read_zoo_file(path: Path) -> Document:
    if path.suffix == ".py":
        raise InputError(f"{path}: is Python, which would have to be run. Write its settings as YAML.")
    document = read_document(path)
    if not isinstance(document.data, dict):
        raise document.error((), "is not an RL Zoo settings file. It needs an entry for each environment id.")
    return document


def find_entry(document: Document, task: Task) -> ZooEntry:
    """As RL Zoo does: the exact id, then `atari`, then `default`. Before `default`, the id's other versions."""
    entries, file = document.data, Path(document.source).name
    if entries.keys() & {"policy", "n_timesteps"}:
        return ZooEntry(document, (), copy.deepcopy(entries), file, None)
    ids = task.zoo_keys()
    key = next((key for key in ([*ids, "atari"] if isinstance(task, AtariTask) else ids) if key in entries), None)
    name, note = f"{file}: {key}", None
    if key is None and (key := _other_version(ids[0], entries)) is not None:
        name = f"{file}: {key}, borrowed for {ids[0]}"
        note = f"{file} has no {ids[0]}; its {key} settings are borrowed."
    elif key is None and "default" in entries:
        key, name, note = "default", f"{file}: default", f"{file} has no {ids[0]}; its `default` entry is used."
    elif key is None:
        hint = suggest(ids[0], entries)
        raise document.error((), f"has no entry for {ids[0]}, and no `default`. Add one. {hint}".strip())
    if not isinstance(entries[key], dict):
        raise document.error((key,), "is not a mapping of settings. Check its indentation.")
    return ZooEntry(document, (key,), copy.deepcopy(entries[key]), name, note)


def _other_version(gymnasium_id: str, entries: dict[str, Any]) -> str | None:
    """The newest."""
    own = _VERSIONED.fullmatch(gymnasium_id)
    alike = [match for key in entries if (match := _VERSIONED.fullmatch(key)) and own and match[1] == own[1]]
    return max(alike, key=lambda match: int(match[2]))[0] if alike else None
