"""Files that are either whole or absent, whenever the writer dies."""

import json
import math
import os
import shutil
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from rlathlon.common.errors import InputError

_REPLACE_ATTEMPTS = 100


@contextmanager
def atomic_file(path: Path) -> Iterator[IO[bytes]]:
    """Write under a temporary name, wait for the disk, then rename. That survives a power cut too."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        _replace(partial, path)
        _sync_folder(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def _replace(partial: Path, path: Path) -> None:
    """Windows refuses while another process is reading the file."""
    for _ in range(_REPLACE_ATTEMPTS if os.name == "nt" else 0):
        with suppress(PermissionError):
            partial.replace(path)
            return
        time.sleep(0.05)
    partial.replace(path)


def _sync_folder(folder: Path) -> None:
    """Else the disk may learn of a later deletion before it learns of the rename."""
    with suppress(OSError):  # not every system can
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


@contextmanager
def built_aside(path: Path) -> Iterator[Path]:
    """Where to build a database that is then renamed to `path`. Hold a lock: it clears up after killed builders."""
    for abandoned in path.parent.glob(f".{path.stem}-*"):
        shutil.rmtree(abandoned, ignore_errors=True)
    with tempfile.TemporaryDirectory(prefix=f".{path.stem}-", dir=path.parent) as workshop:
        yield (built := Path(workshop) / path.name)
        built.replace(path)


def remove_partial_files(folder: Path) -> None:
    """Clear up after a writer that was killed. Only for a folder that nobody else is writing to."""
    for partial in folder.rglob(".*.partial"):
        partial.unlink(missing_ok=True)


def write_bytes(path: Path, content: bytes) -> None:
    with atomic_file(path) as file:
        file.write(content)


def write_json(path: Path, value: object) -> None:
    write_bytes(path, json.dumps(value, indent=1, ensure_ascii=False).encode() + b"\n")


def read_json(path: Path) -> Any:
    """The file's value, or None when there is no file."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValueError as error:
        raise InputError(f"{path}: is damaged ({error}). Restore it from a backup, or delete it.") from error


def as_text(content: bytes) -> str:
    """Of a file that a person has saved. Empty if it is no text."""
    from charset_normalizer import from_bytes

    readings = from_bytes(content, threshold=math.inf, cp_isolation=["utf_8", "utf_16", "cp1252"])
    # Nearly any bytes are valid Windows-1252, and its reading of a sign such as ✓ can look the more natural one.
    return str(min(readings, key=lambda reading: reading.encoding == "cp1252", default=""))
