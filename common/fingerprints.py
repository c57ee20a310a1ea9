"""Digests of settings, and of the files and the code that they name."""

import hashlib
import inspect
import json
from functools import partial
from pathlib import Path
from typing import Any

from rlathlon.common.paths import is_file, map_leaves
from rlathlon.common.sources import source_digest


def digest(value: object, length: int = 16) -> str:
    """The same for the same data, whatever the order of keys, 1 or 1.0, list or tuple, and where a file lies."""
    text = json.dumps(map_leaves(value, _canonical), sort_keys=True, separators=(",", ":"))
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def _canonical(leaf: Any) -> Any:
    if isinstance(leaf, float) and leaf.is_integer():
        return int(leaf)
    if isinstance(leaf, str) and Path(leaf).is_absolute() and is_file(Path(leaf)):
        with Path(leaf).open("rb") as file:
            return {"file": hashlib.file_digest(file, "sha256").hexdigest()}
    if leaf is None or isinstance(leaf, bool | int | float | str):
        return leaf
    if hasattr(leaf, "tolist"):
        return map_leaves(leaf.tolist(), _canonical)
    if isinstance(leaf, partial):
        return map_leaves([leaf.func, leaf.args, leaf.keywords], _canonical)
    if inspect.isclass(leaf) or inspect.isfunction(leaf):
        # Functions made in a loop differ only in the values that they have captured.
        captured = [cell.cell_contents for cell in getattr(leaf, "__closure__", None) or ()]
        values = [value for value in (*captured, *(getattr(leaf, "__defaults__", None) or ())) if not callable(value)]
        return {"name": leaf.__qualname__, "source": source_digest(leaf), "values": map_leaves(values, _canonical)}
    return repr(leaf)
