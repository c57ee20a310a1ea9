"""Digests of settings, and of the files and the code that they name."""

import hashlib
import inspect
import json
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from rlathlon.common.sources import source_digest


def digest(value: object, length: int = 16) -> str:
    """The same for the same data, whatever the order of keys, 1 or 1.0, list or tuple, and where a file lies."""
    text = json.dumps(_map_leaves(value, _canonical), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def with_absolute_paths(value: Any, folder: Path) -> Any:
    """Settings in which each text that names a file, seen from `folder`, is that file's absolute path.

    So is each setting whose name ends in `_folder`.
    """

    def locate(leaf: Any) -> Any:
        if isinstance(leaf, str) and ("." in leaf or "/" in leaf) and _is_file(path := folder / _expand_home(leaf)):
            return str(path.resolve())
        return leaf

    located = _map_leaves(value, locate)
    for key, item in located.items() if isinstance(located, dict) else ():
        if isinstance(item, str) and str(key).endswith("_folder"):
            located[key] = str((folder / _expand_home(item)).resolve())
        elif isinstance(item, dict):
            located[key] = with_absolute_paths(item, folder)
    return located


def with_moved_paths(value: Any, old: Path, new: Path) -> Any:
    def move(leaf: Any) -> Any:
        return (
            str(new / Path(leaf).relative_to(old)) if isinstance(leaf, str) and Path(leaf).is_relative_to(old) else leaf
        )

    return _map_leaves(value, move)


def named_paths(value: Any) -> list[Path]:
    """The files and folders that `with_absolute_paths` has found."""
    if isinstance(value, Mapping):
        folders = [Path(item) for key, item in value.items() if isinstance(item, str) and str(key).endswith("_folder")]
        return [*filter(Path.is_absolute, folders), *named_paths(list(value.values()))]
    if isinstance(value, list | tuple):
        return [path for item in value for path in named_paths(item)]
    return [Path(value)] if isinstance(value, str) and Path(value).is_absolute() and _is_file(Path(value)) else []


def with_paths_replaced(value: Any, places: Mapping[str, str]) -> Any:
    return _map_leaves(value, lambda leaf: places.get(leaf, leaf) if isinstance(leaf, str) else leaf)


def _expand_home(text: str) -> Path:
    return Path(text).expanduser() if text.startswith("~/") else Path(text)


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except OSError:  # text that is too long to be a path
        return False


def _canonical(leaf: Any) -> Any:
    if isinstance(leaf, float) and leaf.is_integer():
        return int(leaf)
    if isinstance(leaf, str) and Path(leaf).is_absolute() and _is_file(Path(leaf)):
        with Path(leaf).open("rb") as file:
            return {"file": hashlib.file_digest(file, "sha256").hexdigest()}
    if leaf is None or isinstance(leaf, bool | int | float | str):
        return leaf
    if hasattr(leaf, "tolist"):
        return _map_leaves(leaf.tolist(), _canonical)
    if isinstance(leaf, partial):
        return _map_leaves([leaf.func, leaf.args, leaf.keywords], _canonical)
    if inspect.isclass(leaf) or inspect.isfunction(leaf):
        # Functions made in a loop differ only in the values that they have captured.
        captured = [cell.cell_contents for cell in getattr(leaf, "__closure__", None) or ()]
        values = [value for value in (*captured, *(getattr(leaf, "__defaults__", None) or ())) if not callable(value)]
        return {"name": leaf.__qualname__, "source": source_digest(leaf), "values": _map_leaves(values, _canonical)}
    return repr(leaf)


def _map_leaves(value: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: _map_leaves(item, function) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_map_leaves(item, function) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    return function(value)
