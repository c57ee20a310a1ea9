"""Digests of files' contents. A file that has not changed is not read again, also by a later command."""

import ast
import hashlib
import os
import sqlite3
import stat
import time
from contextlib import closing, suppress
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from platformdirs import user_cache_path

# File times are coarse, so a second edit within this time of the first may leave them as they were.
_SETTLED_SECONDS = 2.0


def file_digest(path: Path) -> str | None:
    """The SHA-256 of its bytes. None if it is no file that can be read."""
    try:
        facts = path.stat()
        if not stat.S_ISREG(facts.st_mode):
            return None
        if time.time() - max(facts.st_mtime, facts.st_ctime) < _SETTLED_SECONDS:
            return _hashed(path)
        return _remembered(path, f"{facts.st_ino} {facts.st_size} {facts.st_mtime_ns} {facts.st_ctime_ns}")
    except (OSError, ValueError):
        return None


def content_digest(path: Path) -> str | None:
    """As `file_digest`, except that the comments, docstrings and layout of Python code do not count."""
    if (whole := file_digest(path)) is None or path.suffix != ".py":
        return whole
    return _code_digest(path, whole)


def _hashed(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(200_000)
def _remembered(path: Path, stamp: str) -> str:
    name = os.fsencode(path)
    with suppress(OSError, sqlite3.Error), closing(_digests().cursor()) as known:
        for (found,) in known.execute("SELECT digest FROM files WHERE path = ? AND stamp = ?", (name, stamp)):
            return str(found)
    fresh = _hashed(path)
    with suppress(OSError, sqlite3.Error):  # a home folder that cannot be written only costs time
        _digests().execute("REPLACE INTO files VALUES (?, ?, ?)", (name, stamp, fresh))
    return fresh


def _digests() -> sqlite3.Connection:
    return _connection(user_cache_path("rlathlon") / "file-digests.db", os.getpid())


@cache
def _connection(database: Path, process: int) -> sqlite3.Connection:
    """One for each `process`, because a fork must not use its parent's."""
    database.parent.mkdir(parents=True, exist_ok=True)
    connection = sqlite3.connect(database, timeout=1, isolation_level=None, check_same_thread=False)
    connection.execute("PRAGMA synchronous = OFF")
    connection.execute("CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp TEXT, digest TEXT)")
    return connection


@lru_cache(4096)
def _code_digest(path: Path, whole: str) -> str:
    try:
        return hashlib.sha256(ascii(_meaning(ast.parse(path.read_bytes()))).encode()).hexdigest()
    except (SyntaxError, ValueError, RecursionError):
        return whole


def _meaning(node: Any) -> Any:
    """Unlike `ast.dump`, it leaves empty fields out, so that those which a newer Python adds change nothing."""
    if isinstance(node, list):
        return [_meaning(item) for item in node if not _does_nothing(item)]
    if isinstance(node, ast.Constant):
        return "constant", node.value
    if not isinstance(node, ast.AST):
        return node
    fields = {name: _meaning(value) for name, value in ast.iter_fields(node)}
    return type(node).__name__, sorted((name, value) for name, value in fields.items() if value not in (None, []))


def _does_nothing(node: object) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
