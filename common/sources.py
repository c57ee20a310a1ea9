"""A digest of a user's code, so that editing it makes new runs."""

import ast
import hashlib
import importlib.util
import inspect
import site
import sys
import sysconfig
from collections.abc import Iterator
from functools import partial
from pathlib import Path

# Their versions are recorded with a run but are no part of its id.
_LIBRARIES = {"ale_py", "gymnasium", "pettingzoo", "rlathlon", "sb3_contrib", "stable_baselines3", "torch"}
_LIBRARIES |= sys.stdlib_module_names


def source_digest(thing: object) -> str | None:
    """Of the modules that define a user's class or function, and of the user's modules that those import.

    None for the classes of rlathlon and its libraries.
    """
    while isinstance(thing, partial):
        thing = thing.func
    sources: dict[str, bytes] = {}
    waiting: list[tuple[str, Path]] = []
    for owner in thing.__mro__ if inspect.isclass(thing) else [thing]:
        name = getattr(owner, "__module__", None) or "builtins"
        file = getattr(sys.modules.get(name), "__file__", None)
        if name == "__main__" and not (file and Path(file).is_file()):
            import cloudpickle

            # A notebook has no file to read. The pickle holds the code, at the price of a new digest per process.
            sources[name] = cloudpickle.dumps(thing)
        elif file and name.partition(".")[0] not in _LIBRARIES:
            waiting.append((name, Path(file)))
    sources = {
        name: path.read_bytes().replace(b"\r\n", b"\n") for name, path in _with_imports(waiting).items()
    } | sources
    parts = (name.encode() + hashlib.sha256(source).digest() for name, source in sorted(sources.items()))
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16] if sources else None


def users_modules(dotted_name: str) -> dict[str, Path]:
    """The user's modules that importing it would take, by name. Nothing is imported."""
    parts = dotted_name.split(".")
    names = (".".join(parts[:length]) for length in range(1, len(parts) + 1) if all(parts[:length]))
    return _with_imports([(name, file) for name in names if (file := _users_file(name))])


def _with_imports(waiting: list[tuple[str, Path]]) -> dict[str, Path]:
    modules: dict[str, Path] = {}
    while waiting:
        name, path = waiting.pop()
        if name not in modules:
            modules[name] = path
            imported = _imported_names(name, path, path.read_bytes()) if path.suffix == ".py" else ()
            waiting += [(other, file) for other in imported if (file := _users_file(other))]
    return modules


def _imported_names(name: str, path: Path, source: bytes) -> Iterator[str]:
    """Read from the text, because a constant does not know its module and an import may lie in a function."""
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:  # imported only where it is never reached
        return
    package = name.split(".") if path.stem == "__init__" else name.split(".")[:-1]
    for node in nodes:
        if isinstance(node, ast.Import | ast.ImportFrom):
            base = []
            if isinstance(node, ast.ImportFrom):
                base = package[: len(package) + 1 - node.level] if node.level else []
                base += node.module.split(".") if node.module else []
            for parts in ([*base, *alias.name.split(".")] for alias in node.names):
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
    installed = [*site.getsitepackages(), site.getusersitepackages(), sysconfig.get_path("stdlib")]
    return next((path for path in candidates if path.is_file() and not any(map(path.is_relative_to, installed))), None)
