"""What follows a suite's runs. It may fail without harm: the runs are safe, and commands can repeat it."""

from collections.abc import Callable, Sequence

from rlathlon.common.errors import InputError, one_line
from rlathlon.execution.executor import Executor
from rlathlon.tracking.store import RunRow, Store
from rlathlon.training.spec import Patience

VIDEO_SECONDS = 60.0


def film_runs(
    rows: Sequence[RunRow], seeds: int, store: Store, executor: Executor, note: Callable[[str], None]
) -> None:
    """The first `seeds` seeds, whatever their scores."""
    wanted, unfilmable = [*dict.fromkeys(row.seed for row in rows)][:seeds], set()
    for row in rows:
        is_due = row.seed in wanted and row.state == "done" and row.task not in unfilmable
        if is_due and not store.run(row.id).video("mp4").exists():
            note(f"{row.algorithm} {row.task} seed {row.seed}: filming")
            try:
                executor.in_worker(Patience.timeout).film_run(store.run(row.id), row.score_key, "mp4", VIDEO_SECONDS)
            except InputError as error:
                unfilmable.add(row.task)
                note(f"warning: {row.task} gets no videos: {error}")


def report_on(name: str, store: Store, note: Callable[[str], None]) -> None:
    from rlathlon.reports.report import write_report

    try:
        with store.lock("reports"):
            note(f"Report: {write_report(store, [name], store.report_folder(name))}")
    except Exception as error:
        note(f"warning: the report could not be written ({one_line(error)}). The same command tries again.")
