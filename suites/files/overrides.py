"""`--set KEY=VALUE`: changes to a settings file from the command line."""

from collections.abc import Iterable, Mapping
from typing import Any

from rlathlon.common.errors import InputError
from rlathlon.common.settings.documents import Document, KeyPath, parse_document

# Keys of a study whose mapping may be written as a single word, and what that word stands for.
_SHORT_FORMS: dict[KeyPath, str] = {("algorithm",): "id", ("sampler",): "name", ("pruner",): "name"}


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Each value is read as YAML."""
    overrides = {}
    for assignment in assignments:
        key, equals, text = assignment.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {assignment}: is not KEY=VALUE. Write it like --set steps=20k.")
        overrides[key.strip()] = parse_document(text, f"--set {key}").data
    return overrides


def apply_overrides(document: Document, overrides: Mapping[str, Any]) -> None:
    """A key is a dotted path. In `tasks` and `algorithms`, an entry is named by its position, label or id."""
    if "steps" in overrides:  # it is meant for every task, also for those with a budget of their own
        tasks = document.data.get("tasks")
        for entry in tasks if isinstance(tasks, list) else [tasks]:
            if isinstance(entry, dict):
                entry.pop("steps", None)
    for key, value in overrides.items():
        path = _assign(document.data, key.split("."), value, (), key)
        document.places = {known: place for known, place in document.places.items() if known[: len(path)] != path}
        document.places[path] = f"--set {key}"


def _assign(container: Any, parts: list[str], value: Any, path: KeyPath, key: str) -> KeyPath:
    if not isinstance(container, dict | list):
        raise InputError(f"--set {key}: {'.'.join(map(str, path))} is a single value and has no parts. Set it whole.")
    if (
        path[-1:] in (("space",), ("sweep",), ("ablate",)) and len(path) in (1, 3) and isinstance(container, dict)
    ):  # its keys have dots of their own
        length = len(parts) - (len(parts) > 1 and ".".join(parts[:-1]) in container)
        parts = [".".join(parts[:length]), *parts[length:]]
    name = parts[0] if isinstance(container, dict) else _position(container, parts[0], key)
    path = (*path, name)
    if len(parts) == 1:
        container[name] = value
        return path
    child = container.get(name) if isinstance(container, dict) else container[int(name)]
    if path in (("tasks",), ("algorithms",)):
        entries = child if isinstance(child, list) else [child]
        child = [{"id": entry} if isinstance(entry, str) else entry for entry in entries]
    if path in _SHORT_FORMS and isinstance(child, str):
        child = {_SHORT_FORMS[path]: child}
    container[name] = child = {} if child is None else child
    return _assign(child, parts[1:], value, path, key)


def _position(entries: list[Any], word: str, key: str) -> int:
    if word.isdecimal() and int(word) < len(entries):
        return int(word)
    names = [str(entry.get("label") or entry.get("id")) if isinstance(entry, dict) else "" for entry in entries]
    matches = [index for index, name in enumerate(names) if name.lower() == word.lower()]
    if len(matches) != 1:
        choices = ", ".join([f"a position from 0 to {len(entries) - 1}", *filter(None, names)])
        raise InputError(f"--set {key}: '{word}' does not name one entry. Use {choices}.")
    return matches[0]
