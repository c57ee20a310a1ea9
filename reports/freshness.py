"""Tells, without importing the figures, whether a suite's report would come out as it is."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from rlathlon import adapters, reports
from rlathlon.common.errors import InputError
from rlathlon.tracking.store import Store


def sources_stamp(store: Store, name: str) -> str:
    """It changes with the suite's runs, with any of their files, and with the code that reports on them."""
    stamp = hashlib.sha256(metadata.version("rlathlon").encode())
    for row in (rows := store.rows_of(name)):
        stamp.update(repr([row, *_states(Path(row.dir), "*")]).encode())
    stamp.update(repr(design := store.design(name)).encode())
    for study in (study for studies in design.searches.values() for study in studies):
        stamp.update(repr((record := store.manifest(study).study) and record.trials).encode())
    for task_id in sorted({row.task for row in rows if ":" not in row.task}):
        with suppress(InputError):  # a registration's threshold is in no run's id
            task = adapters.find_task(task_id, {})
            stamp.update(repr((task.reference(), task.score_range())).encode())
    for package in (reports, adapters):  # the tasks have the reference scores
        stamp.update(repr([*_states(Path(package.__path__[0]), "**/*.*")]).encode())
    return stamp.hexdigest()


def _states(folder: Path, pattern: str) -> Iterator[tuple[str, int, int]]:
    for path in sorted(folder.glob(pattern)):
        if path.suffix not in (".lock", ".partial", ".pyc", ".nbi", ".nbc"):
            yield path.name, (state := path.stat()).st_size, state.st_mtime_ns
