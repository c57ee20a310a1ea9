"""Files that are either whole or absent, whenever the writer dies."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any


@contextmanager
def atomic_file(path: Path, *, durable: bool = True) -> Iterator[IO[bytes]]:
    """Write under a temporary name, then rename. `durable` also waits for the disk, to survive a power cut."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Clear up after a writer that was killed. Only for a folder that nobody else is writing to."""
    for partial in folder.rglob(".*.partial"):
        partial.unlink(missing_ok=True)


def write_json(path: Path, value: object, *, durable: bool = True) -> None:
    with atomic_file(path, durable=durable) as file:
        file.write(json.dumps(value, indent=1, ensure_ascii=False).encode() + b"\n")


def read_json(path: Path) -> Any:
    """The file's value, or None when there is no file."""
    try:
        return json.loads(path.read_bytes())
    except FileNotFoundError:
        return None
