"""Which commands are writing to a store just now. Tidying it must leave their work alone."""

import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from filelock import FileLock, Timeout

from rlathlon.tracking.store import Store


class Command(NamedTuple):
    name: str  # of the suite or study that it works on
    began: float  # on the file system's clock


@contextmanager
def working_on(store: Store, name: str) -> Iterator[None]:
    """The system takes the lock back if this process dies, and the note then counts for nothing."""
    note = store.path / ".commands" / uuid.uuid4().hex
    with ExitStack() as held:
        with store.lock("suites"):
            note.parent.mkdir(exist_ok=True)
            held.callback(note.with_suffix(".lock").unlink, missing_ok=True)
            held.callback(note.unlink, missing_ok=True)
            held.enter_context(FileLock(note.with_suffix(".lock")))
            note.write_text(name, "utf-8")
        yield


def commands_at_work(store: Store) -> list[Command]:
    """Under the store's lock `suites`, none can begin."""
    found = []
    for lock in store.path.glob(".commands/*.lock"):
        try:
            with FileLock(lock, timeout=0):
                lock.with_suffix("").unlink(missing_ok=True)
                lock.unlink(missing_ok=True)
        except Timeout:
            with suppress(FileNotFoundError):  # it has just ended
                note = lock.with_suffix("")
                found.append(Command(note.read_text("utf-8"), note.stat().st_mtime))
    return found
