"""What a command that trains works with: the store with its mirror, an executor, and whoever shows the progress."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from rlathlon.common.signals import sigterm_as_interrupt
from rlathlon.execution.cluster.connecting import Cluster, open_executor
from rlathlon.execution.executor import Executor
from rlathlon.suites.planning.plan import Plan
from rlathlon.tracking.mlflow.background import BackgroundMirror
from rlathlon.tracking.mlflow.target import Target
from rlathlon.tracking.store import RunRow, Store
from rlathlon.training.events import Event
from rlathlon.training.spec import GRACE_SECONDS


class Observer(Protocol):
    def planned(self, plan: Plan, rows: list[RunRow], cores: int) -> None: ...

    def event(self, event: Event) -> None: ...

    def note(self, text: str) -> None: ...

    def searching(self, name: str, ended: int, total: int, seconds_left: float | None) -> None:
        """How far a study's trials have got."""


@dataclass(frozen=True)
class Launch:
    """Where a command's runs happen and are kept. None of it bears on a result."""

    store: str | os.PathLike[str] | None = None
    jobs: int | None = None
    dry_run: bool = False
    tracking_uri: str | None = None
    cluster: "Cluster | None" = None


class Coordinator:
    def __init__(self, target: Target, executor: Executor, observer: Observer) -> None:
        self.target, self.store, self.executor, self.observer = target, target.store, executor, observer
        self._deadline: float | None = None  # after an interruption, for the last copies of all mirrors together

    @contextmanager
    def mirroring(self, name: str) -> Iterator[BackgroundMirror]:
        """However the block ends, the runs under way stop first, so that the last copy has how they ended."""
        executor, note = self.executor, self.observer.note
        try:
            with (mirror := BackgroundMirror(self.target, name, note)):
                try:
                    yield mirror
                except KeyboardInterrupt:
                    mirror.deadline = self._deadline = self._deadline or time.monotonic() + GRACE_SECONDS + 1.5
                    if executor.run_ids_under_way():
                        note("Saving the runs that are under way. The same command goes on from there.")
                    raise
                finally:
                    if under_way := executor.run_ids_under_way():
                        executor.close()
                    for run_id in under_way:
                        mirror.notice(run_id)
        finally:
            if mirror.failure:
                note(f"MLflow is behind ({mirror.failure}). The runs are safe; `rlathlon sync` catches up.")
            for title, link in mirror.links.items():
                note(f"{name}, {title}: {link}")


@contextmanager
def coordinating(launch: Launch, observer: Observer, folder: Path, timeout: float) -> Iterator[Coordinator]:
    """On Ctrl-C or SIGTERM, the runs under way are saved before KeyboardInterrupt is passed on."""
    (store := Store(launch.store)).exists()  # refuses a store of another format before the slow part
    target = Target.choose(store, launch.tracking_uri)
    with sigterm_as_interrupt(), open_executor(store, launch.jobs, folder, launch.cluster, observer.note) as executor:
        executor.call_timeout = timeout
        yield Coordinator(target, executor, observer)
