"""Digests of settings, of the files that they name, and of users' code."""

import hashlib
import inspect
import json
import site
import sys
import sysconfig
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

# Their versions are recorded with a run but are no part of its id.
_LIBRARIES = {"ale_py", "gymnasium", "rlathlon", "sb3_contrib", "stable_baselines3", "torch"} | sys.stdlib_module_names


def digest(value: object, length: int = 16) -> str:
    """The same for the same data, whatever the order of keys, 1 or 1.0, list or tuple, and where a file lies."""
    text = json.dumps(_map_leaves(value, _canonical), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def with_absolute_paths(value: Any, folder: Path) -> Any:
    """Settings in which each text that names a file, seen from `folder`, is that file's absolute path."""

    def locate(leaf: Any) -> Any:
        if isinstance(leaf, str) and ("." in leaf or "/" in leaf) and _is_file(path := folder / _expand_home(leaf)):
            return str(path.resolve())
        return leaf

    return _map_leaves(value, locate)


def source_digest(thing: object) -> str | None:
    """A digest of the modules that define a user's class or function, and of the user's modules that they import.

    None for the classes of rlathlon and its libraries.
    """
    import cloudpickle

    owners = thing.__mro__ if inspect.isclass(thing) else [thing]
    waiting = [name for owner in owners if not _is_library(name := getattr(owner, "__module__", "builtins"))]
    sources: dict[str, str] = {}
    while waiting:
        name = waiting.pop()
        file = getattr(sys.modules.get(name), "__file__", None)
        if name == "__main__" and file is None:
            # A notebook has no file to read. The pickle holds the code, at the price of a new digest per process.
            sources[name] = hashlib.sha256(cloudpickle.dumps(thing)).hexdigest()
        if name in sources or file is None:
            continue
        sources[name] = hashlib.sha256(Path(file).read_bytes().replace(b"\r\n", b"\n")).hexdigest()
        for value in list(vars(sys.modules[name]).values()):
            used = value.__name__ if inspect.ismodule(value) else getattr(value, "__module__", None)
            if isinstance(used, str) and not _is_library(used) and not _is_installed(used):
                waiting.append(used)
    return digest(sources) if sources else None


def _is_library(module_name: str) -> bool:
    return module_name.partition(".")[0] in _LIBRARIES


def _is_installed(module_name: str) -> bool:
    file = getattr(sys.modules.get(module_name), "__file__", None)
    roots = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return file is None or any(Path(file).is_relative_to(root) for root in roots)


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
    if inspect.isclass(leaf) or inspect.isfunction(leaf):
        return {"name": leaf.__qualname__, "source": source_digest(leaf)}
    return repr(leaf)


def _map_leaves(value: Any, function: Callable[[Any], Any]) -> Any:
    if isinstance(value, Mapping):
        return {key: _map_leaves(item, function) for key, item in value.items()}
    if isinstance(value, list | tuple):
        items = [_map_leaves(item, function) for item in value]
        return tuple(items) if isinstance(value, tuple) else items
    return function(value)
