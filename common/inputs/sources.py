"""Finds a user's modules, and those of the user's that they import."""

import ast
import importlib.util
import inspect
import os
import site
import sys
import sysconfig
import traceback
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache, partial
from pathlib import Path

from platformdirs import user_cache_path

# Their versions are recorded with a run but are no part of its id.
_LIBRARIES = {"ale_py", "gymnasium", "pettingzoo", "rlathlon", "sb3_contrib", "stable_baselines3", "torch"}
_LIBRARIES |= sys.stdlib_module_names
_MOST_FRAMES = 12
_SYSTEM_FOLDERS = ["/dev", "/etc", "/proc", "/sys", "/lib", "/System", "/opt/homebrew"]
_SYSTEM_FOLDERS += (f"{root}/{name}" for root in ("/usr", "/usr/local") for name in ("lib", "lib64", "share", "games"))


def is_users_file(path: Path | str) -> bool:
    """Whether an absolute path lies outside the system, what pip has installed, and rlathlon itself."""
    return not f"{path}{os.sep}".startswith(_installed_folders())


@cache
def _installed_folders() -> tuple[str, ...]:
    folders = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib"), *_SYSTEM_FOLDERS]
    if sys.prefix in folders:  # as on Windows, where a project may lie in its environment's folder
        folders.remove(sys.prefix)
    own = [user_cache_path("rlathlon"), Path(__file__).parents[2] / "envs_custom"]
    return tuple(f"{folder}{os.sep}" for folder in (*folders, *own))


def is_library(thing: object) -> bool:
    """Whether a class or function is rlathlon's, or belongs to one of its libraries."""
    while isinstance(thing, partial):
        thing = thing.func
    owners = thing.__mro__ if inspect.isclass(thing) else [thing]
    return all(is_library_module(getattr(owner, "__module__", None) or "builtins") for owner in owners)


def is_library_module(name: str) -> bool:
    return name != "__main__" and name.partition(".")[0] in _LIBRARIES


def modules_of(thing: object) -> dict[str, Path]:
    """By name: the modules that define a user's class or function, and the user's modules that those import."""
    while isinstance(thing, partial):
        thing = thing.func
    names = (getattr(owner, "__module__", None) for owner in (thing.__mro__ if inspect.isclass(thing) else [thing]))
    files = {name: getattr(sys.modules.get(name), "__file__", None) for name in names if name}
    own = {name: file for name, file in files.items() if file and name != "__main__" and not is_library_module(name)}
    return with_imports((name, Path(file)) for name, file in own.items())


def users_modules(dotted_name: str) -> dict[str, Path]:
    """The user's modules that importing it would take, by name. Nothing is imported."""
    parts = dotted_name.split(".")
    names = (".".join(parts[:length]) for length in range(1, len(parts) + 1) if all(parts[:length]))
    return with_imports((name, file) for name in names if (file := _users_file(name)))


def with_imports(first: Iterable[tuple[str, Path]]) -> dict[str, Path]:
    """These modules and the user's others that they import. Each comes after those that it imports."""
    modules: dict[str, Path] = {}
    entered: set[str] = set()

    def enter(name: str, path: Path) -> None:
        entered.add(name)
        for other in _imported_names(name, path, path.read_bytes()) if path.suffix == ".py" else ():
            if other not in entered and (file := _users_file(other)):
                enter(other, file)
        modules[name] = path

    for name, path in first:
        if name not in entered:
            enter(name, path)
    return modules


def root_of(name: str, path: Path) -> Path:
    """The folder that holds the module's top-level package."""
    return path.parents[name.count(".") + (path.stem == "__init__")]


@lru_cache(1024)
def _imported_names(name: str, path: Path, source: bytes) -> list[str]:
    """Read from the text, because a constant does not know its module and an import may lie in a function."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:  # imported only where it is never reached
        return []
    package = name.split(".") if path.stem == "__init__" else name.split(".")[:-1]
    statements = (node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom))
    return list(dict.fromkeys(other for statement in statements for other in _names_in(statement, package)))


def _names_in(statement: ast.Import | ast.ImportFrom, package: list[str]) -> Iterator[str]:
    base = []
    if isinstance(statement, ast.ImportFrom):
        base = package[: len(package) + 1 - statement.level] if statement.level else []
        base += statement.module.split(".") if statement.module else []
    for parts in ([*base, *alias.name.split(".")] for alias in statement.names):
        yield from (".".join(parts[:length]) for length in range(1, len(parts) + 1))


def _users_file(name: str) -> Path | None:
    """The module's file, found without importing it. None if it is no module, or one that pip installed."""
    top, *inner = name.split(".")
    try:
        spec = None if top in _LIBRARIES or not top.isidentifier() else importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return None
    if spec is None:
        return None
    folders = [Path(folder, *inner) for folder in spec.submodule_search_locations or ()]
    candidates = [folder / "__init__.py" for folder in folders]
    candidates += [folder.with_suffix(".py") for folder in folders] if inner else [Path(spec.origin or "")]
    return next((path for path in candidates if path.is_file() and is_users_file(path)), None)


def users_line(error: BaseException) -> str | None:
    """`file:line` of the innermost code in its traceback that is the user's."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        file, module = frame.f_code.co_filename, frame.f_globals.get("__name__") or "sys"
        if module != "__main__" and not is_library_module(module) and Path(file).is_absolute() and is_users_file(file):
            return f"{file}:{line}"
    return None


def users_frames(error: BaseException) -> str:
    """The lines of its traceback from where it entered code that is not rlathlon's or its libraries'. May be empty."""
    frames = list(traceback.walk_tb(error.__traceback__))
    modules = [frame.f_globals.get("__name__") or "sys" for frame, _ in frames]
    own = (index for index, module in enumerate(modules) if not is_library_module(module))
    shown = [pair for pair in frames[next(own, len(frames)) :] if not pair[0].f_code.co_filename.startswith("<frozen")]
    lines = "".join(traceback.StackSummary.extract(shown[-_MOST_FRAMES:]).format()).rstrip()
    return f"\n{lines}" if lines else ""
