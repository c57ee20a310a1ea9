"""Runs a suite: plan, record the plan, advance what is left, film and report."""

from collections.abc import Sequence

from rlathlon.common.errors import InputError, one_line
from rlathlon.reports.freshness import sources_stamp
from rlathlon.reports.output import is_intact
from rlathlon.suites.coordinator import Coordinator, Launch, Observer, coordinating
from rlathlon.suites.files.loading import TRAIN_SUITE, Suite
from rlathlon.suites.planning.costs import with_estimates
from rlathlon.suites.planning.identities import enrol
from rlathlon.suites.planning.plan import Plan, make_plan
from rlathlon.tracking.store import RunRow
from rlathlon.training.spec import Patience

VIDEO_SECONDS = 60.0


def run_suite(suite: Suite, launch: Launch, observer: Observer) -> list[RunRow]:
    settings = suite.settings
    with coordinating(launch, observer, suite.folder, settings.timeout) as coordinator:
        store, executor = coordinator.store, coordinator.executor
        plan = make_plan(suite, executor.in_worker(), store)
        store.require_free_name(plan.manifest.name, "suite")
        rows = store.rows(plan.manifest)
        executor.prepare((plan.specs[row.id] for row in rows if not row.is_settled), wait=not launch.dry_run)
        observer.planned(plan, rows, executor.cores)
        if launch.dry_run:
            return with_estimates(plan, rows, executor.in_worker())
        keep_earlier = suite.adds_to_earlier or plan.manifest.name == TRAIN_SUITE  # a file may be train.yaml
        return run_plan(plan, coordinator, keep_earlier=keep_earlier, report=settings.report, videos=settings.videos)


def run_plan(
    plan: Plan, coordinator: Coordinator, *, keep_earlier: bool = False, report: bool = True, videos: int = 0
) -> list[RunRow]:
    store, executor = coordinator.store.create(), coordinator.executor
    enrol(plan.specs.values(), store)
    store.save_manifest(plan.manifest, keep_earlier=keep_earlier)
    # Seed by seed, so that a suite which is cut short still compares everything.
    rows = sorted(store.rows(plan.manifest), key=lambda row: row.seed)
    for run_id in dict.fromkeys(row.id for row in rows if not row.is_settled):
        executor.advance(plan.specs[run_id])
    with coordinator.mirroring(plan.manifest.name) as mirror:
        for event in executor.events():
            coordinator.observer.event(event)
            mirror.notice(event.run_id)
        rows = store.rows(plan.manifest)
        # These two may fail without harm: the runs are safe, and the same command tries again.
        _film(rows, videos, coordinator)
        if report:
            _report(plan.manifest.name, coordinator)
    return rows


def _film(rows: Sequence[RunRow], seeds: int, coordinator: Coordinator) -> None:
    """The first `seeds` seeds, whatever their scores."""
    worker, note = coordinator.executor.in_worker(Patience.timeout), coordinator.observer.note
    wanted, unfilmable = [*dict.fromkeys(row.seed for row in rows)][:seeds], set()
    for row in rows:
        is_due = row.seed in wanted and row.state == "done" and row.task not in unfilmable
        if is_due and not (folder := coordinator.store.run(row.id)).video("mp4").exists():
            note(f"{row.algorithm} {row.task} seed {row.seed}: filming")
            try:
                worker.film_run(folder, row.score_key, "mp4", VIDEO_SECONDS)
            except InputError as error:
                unfilmable.add(row.task)
                note(f"warning: {row.task} gets no videos: {error}")


def _report(name: str, coordinator: Coordinator) -> None:
    store, note = coordinator.store, coordinator.observer.note
    try:
        with store.lock("reports"):
            folder, stamp = store.report_folder(name), sources_stamp(store, name)
            if not is_intact(folder, stamp):
                from rlathlon.reports.report import write_report  # Matplotlib is slow to import

                write_report(store, [name], folder, stamp=stamp)
        note(f"Report: {folder / 'index.html'}")
    except Exception as error:
        note(f"warning: the report could not be written ({one_line(error)}). The same command tries again.")
