"""Runs a suite: plan, record the plan, advance what is left, film and report."""

import dataclasses
from collections.abc import Collection, Sequence

from rlathlon.common.errors import InputError, one_line
from rlathlon.reports.freshness import sources_stamp
from rlathlon.reports.output import is_intact
from rlathlon.suites.batches import due_at_first, with_next_batch
from rlathlon.suites.coordinator import Coordinator, Launch, Observer, coordinating
from rlathlon.suites.files.loading import TRAIN_SUITE, Suite
from rlathlon.suites.planning.costs import with_estimates
from rlathlon.suites.planning.extending import take_over, with_shorter_runs
from rlathlon.suites.planning.identities import enrol
from rlathlon.suites.planning.plan import Plan, make_plan
from rlathlon.tracking.commands import working_on
from rlathlon.tracking.manifest import Manifest
from rlathlon.tracking.store import RunRow
from rlathlon.training.spec import Patience

VIDEO_SECONDS = 60.0


def run_suite(suite: Suite, launch: Launch, observer: Observer) -> list[RunRow]:
    settings = suite.settings
    with coordinating(launch, observer, suite.folder, settings.timeout) as coordinator:
        store, executor = coordinator.store, coordinator.executor
        plan = make_plan(suite, executor.in_worker(), store)
        store.require_free_name(plan.manifest.name, "suite")
        plan, shorter = with_shorter_runs(plan, suite, store, executor.in_worker())
        rows = store.rows(plan.manifest)
        executor.prepare((plan.specs[row.id] for row in rows if not row.is_settled), wait=not launch.dry_run)
        if launch.dry_run:
            observer.planned(plan, rows, executor.cores)
            if looks := plan.manifest.design.looks:
                observer.note(f"note: these are the most that it can take. It begins with {looks[0]} seeds.")
            rows = [dataclasses.replace(row, steps=shorter[row.id].step) if row.id in shorter else row for row in rows]
            return with_estimates(plan, rows, executor.in_worker())
        keep_earlier = suite.adds_to_earlier or plan.manifest.name == TRAIN_SUITE  # a file may be train.yaml
        is_reported = settings.report is not None
        with working_on(store.create(), plan.manifest.name):
            take_over(shorter, store)
            return run_plan(plan, coordinator, keep_earlier=keep_earlier, report=is_reported, videos=settings.videos)


def run_plan(
    plan: Plan, coordinator: Coordinator, *, keep_earlier: bool = False, report: bool = True, videos: int = 0
) -> list[RunRow]:
    store, manifest = coordinator.store.create(), due_at_first(plan, coordinator.store)
    enrol(plan.specs.values(), store)
    _begin(plan, manifest, coordinator, keep_earlier=keep_earlier)
    with coordinator.mirroring(manifest.name) as mirror:
        while True:
            for event in coordinator.executor.events():
                coordinator.observer.event(event)
                mirror.notice(event.run_id)
            if (longer := with_next_batch(plan, manifest, store)) is None:
                break
            coordinator.observer.note("Some comparisons are undecided, so they get another batch of seeds.")
            tried, manifest = {member.id for member in manifest.members}, longer
            _begin(dataclasses.replace(plan, notes=()), manifest, coordinator, keep_earlier=keep_earlier, tried=tried)
        rows = store.rows(manifest)
        # These two may fail without harm: the runs are safe, and the same command tries again.
        _film(rows, videos, coordinator)
        if report:
            _report(plan.manifest.name, coordinator)
    return rows


def _begin(
    plan: Plan, manifest: Manifest, coordinator: Coordinator, *, keep_earlier: bool, tried: Collection[str] = ()
) -> None:
    """Queue what is left of the manifest's runs. Those that this command has `tried` are not tried again."""
    store, executor = coordinator.store, coordinator.executor
    store.save_manifest(manifest, keep_earlier=keep_earlier)  # first, so that `clean` takes none that is seen as done
    coordinator.observer.planned(plan, rows := store.rows(manifest), executor.cores)
    # Seed by seed, so that a suite which is cut short still compares everything.
    left = (row.id for row in sorted(rows, key=lambda row: row.seed) if not row.is_settled and row.id not in tried)
    for run_id in dict.fromkeys(left):
        executor.advance(plan.specs[run_id])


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
