"""How much room a store's parts take, and removing them so that none is ever half there."""

import errno
import os
import shutil
import uuid
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rlathlon.tracking.store import Store


def bytes_in(path: Path | str) -> int:
    """Of a file or a folder, which others may be writing to. Links are not followed."""
    total = 0
    try:
        with os.scandir(path) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    is_folder = entry.is_dir(follow_symlinks=False)
                    total += bytes_in(entry.path) if is_folder else entry.stat(follow_symlinks=False).st_size
    except NotADirectoryError:
        return os.lstat(path).st_size
    except FileNotFoundError:
        return 0
    return total


def disk_use(store: Store) -> dict[str, int]:
    """In bytes, by kind. The checkpoints are not counted among the runs."""
    checkpoints = sum(map(bytes_in, store.path.glob("runs/*/checkpoints")))
    mlflow, runs = sum(map(bytes_in, store.path.glob("mlflow*"))), bytes_in(store.path / "runs")
    rest = sum(bytes_in(path) for path in store.path.iterdir() if path.name != "runs" and "mlflow" not in path.name)
    return {
        "runs": max(0, runs - checkpoints),
        "checkpoints": checkpoints,
        "mlflow": mlflow,
        "reports and studies": rest,
    }


def trash_of(store: Store) -> Path:
    return store.path / ".trash"


def discard(store: Store, paths: Iterable[Path]) -> None:
    """Each is gone in one step. `empty_trash` then frees the room."""
    trash_of(store).mkdir(exist_ok=True)
    for path in paths:
        with suppress(FileNotFoundError):
            try:
                path.rename(trash_of(store) / uuid.uuid4().hex)
            except OSError as error:
                if error.errno != errno.EXDEV:
                    raise
                # runs/ may be a link to another disk. Under a hidden name it is no run any more.
                shutil.rmtree(path.rename(path.with_name(f".{uuid.uuid4().hex}")))


def empty_trash(store: Store) -> None:
    for path in trash_of(store).glob("*"):
        if path.is_symlink() or not path.is_dir():
            path.unlink(missing_ok=True)
        else:
            shutil.rmtree(path, ignore_errors=True)  # another command may be emptying it too
