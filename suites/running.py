"""Runs a suite: plan, record the plan, advance what is left, mirror it to MLflow."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from rlathlon.common.signals import sigterm_as_interrupt
from rlathlon.execution.cluster.connecting import Cluster, open_executor
from rlathlon.execution.executor import Executor
from rlathlon.suites.files.loading import TRAIN_SUITE, Suite
from rlathlon.suites.finishing import film_runs, report_on
from rlathlon.suites.planning.costs import with_estimates
from rlathlon.suites.planning.identities import enrol
from rlathlon.suites.planning.plan import Plan, make_plan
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


def run_suite(
    suite: Suite,
    store: Store,
    observer: Observer,
    *,
    jobs: int | None = None,
    dry_run: bool = False,
    tracking_uri: str | None = None,
    cluster: "Cluster | None" = None,
) -> list[RunRow]:
    """On Ctrl-C or SIGTERM, the runs under way are saved before KeyboardInterrupt is passed on."""
    store.exists()  # refuses a store of another format before the slow part
    target = Target.choose(store, tracking_uri)
    with sigterm_as_interrupt(), open_executor(store, jobs, suite.folder, cluster, observer.note) as executor:
        executor.call_timeout = suite.settings.timeout
        plan = make_plan(suite, executor.in_worker(), store)
        store.require_free_name(plan.manifest.name, "suite")
        rows = store.rows(plan.manifest)
        executor.prepare((plan.specs[row.id] for row in rows if not row.is_settled), wait=not dry_run)
        observer.planned(plan, rows, executor.cores)
        if dry_run:
            return with_estimates(plan, rows, executor.in_worker())

        return run_plan(
            plan,
            target,
            executor,
            observer,
            keep_earlier=suite.adds_to_earlier or plan.manifest.name == TRAIN_SUITE,  # a file may be train.yaml
            report=suite.settings.report,
            videos=suite.settings.videos,
        )


def run_plan(
    plan: Plan,
    target: Target,
    executor: Executor,
    observer: Observer,
    *,
    keep_earlier: bool = False,
    report: bool = True,
    videos: int = 0,
) -> list[RunRow]:
    store = target.store.create()
    enrol(plan.specs.values(), store)
    store.save_manifest(plan.manifest, keep_earlier=keep_earlier)
    # Seed by seed, so that a suite which is cut short still compares everything.
    rows = sorted(store.rows(plan.manifest), key=lambda row: row.seed)
    for run_id in dict.fromkeys(row.id for row in rows if not row.is_settled):
        executor.advance(plan.specs[run_id])
    with mirroring(BackgroundMirror(target, plan.manifest.name, observer.note), executor, observer) as mirror:
        for event in executor.events():
            observer.event(event)
            mirror.notice(event.run_id)
        rows = store.rows(plan.manifest)
        film_runs(rows, videos, store, executor, observer.note)
        if report:
            report_on(plan.manifest.name, store, observer.note)
    return rows


@contextmanager
def mirroring(mirror: BackgroundMirror, executor: Executor, observer: Observer) -> Iterator[BackgroundMirror]:
    """However the block ends, the runs under way stop first, so that the last copy has how their runs ended."""
    try:
        with mirror:
            try:
                yield mirror
            except KeyboardInterrupt as interruption:
                # It is kept on the interruption, so that blocks within each other share it.
                mirror.deadline = vars(interruption).setdefault("deadline", time.monotonic() + GRACE_SECONDS + 1.5)
                if executor.run_ids_under_way():
                    observer.note("Saving the runs that are under way. The same command goes on from there.")
                raise
            finally:
                if under_way := executor.run_ids_under_way():
                    executor.close()
                for run_id in under_way:
                    mirror.notice(run_id)
    finally:
        if mirror.failure:
            observer.note(f"MLflow is behind ({mirror.failure}). The runs are safe; `rlathlon sync` catches up.")
