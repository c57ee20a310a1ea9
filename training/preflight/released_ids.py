"""The digests that release 0.1 gave to users' code, by which its stored runs are found. They must never change.

That release hashed modules byte by byte, and objects by their `repr`.
"""

import hashlib
import inspect
import os
from functools import partial
from pathlib import Path
from typing import Any

from rlathlon.common.inputs.file_digests import file_digest
from rlathlon.common.inputs.fingerprints import digest_of_data
from rlathlon.common.inputs.sources import modules_of, with_imports
from rlathlon.common.settings.paths import Location, is_file, map_leaves


def released_digest(value: object, length: int = 16) -> str:
    return digest_of_data(map_leaves(value, _canonical), length)


def released_source_digest(thing: Any) -> str | None:
    modules = modules_of(thing)
    script = getattr(inspect.getmodule(thing), "__file__", None)
    if getattr(thing, "__module__", None) == "__main__" and script and is_file(Path(script)):
        modules |= with_imports([("__main__", Path(script))])
    sources = {name: path.read_bytes().replace(b"\r\n", b"\n") for name, path in modules.items()}
    parts = (name.encode() + hashlib.sha256(source).digest() for name, source in sorted(sources.items()))
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16] if sources else None


def _canonical(leaf: Any) -> Any:
    leaf = leaf.given if isinstance(leaf, Location) else leaf
    if isinstance(leaf, float) and leaf.is_integer():
        return int(leaf)
    if isinstance(leaf, str) and os.path.isabs(leaf) and is_file(Path(leaf)):  # noqa: PTH117
        return {"file": file_digest(Path(leaf))}
    if leaf is None or isinstance(leaf, bool | int | float | str):
        return leaf
    if hasattr(leaf, "tolist") and not inspect.isclass(leaf):
        return map_leaves(leaf.tolist(), _canonical)
    if isinstance(leaf, partial):
        return map_leaves([leaf.func, leaf.args, leaf.keywords], _canonical)
    if inspect.isclass(leaf) or inspect.isfunction(leaf):
        captured = [cell.cell_contents for cell in getattr(leaf, "__closure__", None) or ()]
        values = [value for value in (*captured, *(getattr(leaf, "__defaults__", None) or ())) if not callable(value)]
        source = released_source_digest(leaf)
        return {"name": leaf.__qualname__, "source": source, "values": map_leaves(values, _canonical)}
    return repr(leaf)
