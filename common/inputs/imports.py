"""Importing what a settings file names."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.machinery import PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from rlathlon.common.errors import one_line
from rlathlon.common.inputs.footprint import Places
from rlathlon.common.inputs.sources import is_library_module, is_users_file, users_frames, users_modules
from rlathlon.common.inputs.watching import forget_import, is_watching, read_by_importing, watching
from rlathlon.common.stored_names import stored_class


def import_object(path: str) -> Any:
    """The object at `module:Name` or `module.Name`. Raises ValueError."""
    module_name, _, name = path.rpartition(":" if ":" in path else ".")
    if not module_name or not name:
        raise ValueError(f"'{path}' is not an import path. Write it as module:Name.")
    if module_name.endswith(".py"):
        raise ValueError(f"'{path}' names a file. Write the module without .py, as {module_name[:-3]}:{name}.")
    if ours := stored_class(module_name, name):  # as a stored run's settings spell it
        return ours
    try:
        module = import_as_it_is_now(module_name)
    except Exception as error:
        hint = " Put the module beside the suite file, or install it." if isinstance(error, ImportError) else ""
        raise ValueError(f"cannot import '{module_name}' ({one_line(error)}).{hint}{users_frames(error)}") from error
    if not hasattr(module, name):
        raise ValueError(f"module '{module_name}' has nothing called '{name}'. Check the name.")
    return getattr(module, name)


def import_as_it_is_now(name: str) -> ModuleType:
    """A user's module is loaded again if it has changed since this process imported it, as happens in a notebook.

    Under watch it never is, because a run must keep the code that it began with.
    """
    if is_watching() or is_library_module(name) or name == "__main__":
        return importlib.import_module(name)
    importlib.invalidate_caches()
    _drop_namesakes(name)
    loaded = {other: path for other, path in users_modules(name).items() if other in sys.modules}
    with watching():
        if any(_is_outdated(other, path) for other, path in loaded.items()):
            by_file = {getattr(module, "__file__", None): other for other, module in sys.modules.copy().items()}
            # Those that it imported by a computed name come first.
            unnamed = [by_file[file] for file in map(str, read_by_importing(loaded).imported) if file in by_file]
            _load_again([*(other for other in unnamed if other not in loaded), *loaded])
        return importlib.import_module(name)


def _load_again(names: list[str]) -> None:
    for name in names:
        forget_import(name)
    for name in names:
        try:
            importlib.reload(sys.modules[name])
        except BaseException:
            del sys.modules[name]  # else the half that was loaded would pass for the whole
            raise


def _drop_namesakes(name: str) -> None:
    """Suites in different folders may each have a module of one name."""
    while tops := [*filter(_is_namesake, {other.partition(".")[0] for other in (name, *users_modules(name))})]:
        for other in [other for other in sys.modules if other.partition(".")[0] in tops]:
            del sys.modules[other]
            forget_import(other)


def _is_namesake(top: str) -> bool:
    loaded = getattr(sys.modules.get(top), "__file__", None)
    found = PathFinder.find_spec(top) if loaded and is_users_file(loaded) else None
    return found is not None and found.origin != loaded


def _is_outdated(name: str, path: Path) -> bool:
    import psutil

    reads, places = read_by_importing([name]), Places()
    if path not in reads.files:  # the user has imported it, at some time since this process began
        return bool(path.stat().st_ctime > psutil.Process().create_time() - 1)
    return any({places.present([key])[key]} != contents for key, contents in places.contents_read(reads).items())


@contextmanager
def searching(folder: Path | str | None) -> Iterator[None]:
    """Let imports find modules in `folder`, after everything that is installed."""
    added = folder is not None and str(folder) not in sys.path
    if added:
        sys.path.append(str(folder))
    try:
        yield
    finally:
        if added:
            sys.path.remove(str(folder))
