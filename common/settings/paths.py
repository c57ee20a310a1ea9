"""The files and folders that settings name."""

import os
from collections.abc import Callable, Mapping
from pathlib import Path, PurePath
from typing import Any, Self


class Location(str):
    """A path whose file's contents are no part of a digest. It stands there as `counts_as`."""

    given: str | PurePath
    counts_as: str

    def __new__(cls, given: str | PurePath, counts_as: str | PurePath | None = None) -> Self:
        self = super().__new__(cls, given)
        self.given, self.counts_as = given, counts_as.as_posix() if isinstance(counts_as, PurePath) else str(given)
        return self


def with_absolute_paths(value: Any, folder: Path, is_output: Callable[[Path], bool] = lambda _: False) -> Any:
    """Settings in which each text that names a file, seen from `folder`, is that file's absolute path.

    So is each setting whose name ends in `_folder`. A file that runs write stays as it is named.
    """

    def locate(leaf: Any) -> Any:
        if isinstance(leaf, str) and ("." in leaf or "/" in leaf) and is_file(path := folder / _expand_home(leaf)):
            return Location(leaf) if is_output(path.resolve()) else str(path.resolve())
        return leaf

    located = map_leaves(value, locate)
    for key, item in located.items() if isinstance(located, dict) else ():
        if isinstance(item, str) and str(key).endswith("_folder"):
            located[key] = str((folder / _expand_home(item)).resolve())
        elif isinstance(item, dict):
            located[key] = with_absolute_paths(item, folder, is_output)
    return located


def relative_path(path: Path | str, start: Path) -> str:
    """The way there from `start`. Windows has none from one drive to another, and the path then stays absolute."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return str(path)


def with_moved_paths(value: Any, old: Path, new: Path) -> Any:
    def move(leaf: Any) -> Any:
        is_inside = isinstance(leaf, str) and Path(leaf).is_relative_to(old)
        return str(new / Path(leaf).relative_to(old)) if is_inside else leaf

    return map_leaves(value, move)


def named_paths(value: Any) -> list[Path]:
    """The files and folders that `with_absolute_paths` has found."""
    if isinstance(value, Mapping):
        folders = [Path(item) for key, item in value.items() if isinstance(item, str) and str(key).endswith("_folder")]
        return [*filter(Path.is_absolute, folders), *named_paths(list(value.values()))]
    if isinstance(value, list | tuple):
        return [path for item in value for path in named_paths(item)]
    is_named = isinstance(value, str) and not isinstance(value, Location) and Path(value).is_absolute()
    return [Path(value)] if is_named and is_file(Path(value)) else []


def with_paths_replaced(value: Any, places: Mapping[str, str]) -> Any:
    return map_leaves(value, lambda leaf: places.get(leaf, leaf) if isinstance(leaf, str) else leaf)


def _expand_home(text: str) -> Path:
    return Path(text).expanduser() if text.startswith("~/") else Path(text)


def is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except (OSError, ValueError):  # text that is too long to be a path
        return False


def map_leaves(value: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: map_leaves(item, function) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [map_leaves(item, function) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    return function(value)
