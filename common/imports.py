"""Importing what a settings file names."""

import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from rlathlon.common.errors import one_line


def import_object(path: str) -> Any:
    """The object at `module:Name` or `module.Name`. Raises ValueError."""
    module_name, _, name = path.rpartition(":" if ":" in path else ".")
    if not module_name or not name:
        raise ValueError(f"'{path}' is not an import path. Write it as module:Name.")
    try:
        module = importlib.import_module(module_name)
    except Exception as error:
        hint = " Put the module beside the suite file, or install it." if isinstance(error, ImportError) else ""
        raise ValueError(f"cannot import '{module_name}' ({one_line(error)}).{hint}") from error
    if not hasattr(module, name):
        raise ValueError(f"module '{module_name}' has nothing called '{name}'. Check the name.")
    return getattr(module, name)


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
