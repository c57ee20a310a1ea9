"""The tables of runs and of results."""

from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import TYPE_CHECKING

from rlathlon.common.settings.quantities import counted, number
from rlathlon.display.text import duration, size, table
from rlathlon.reports.statistics.summary import DIVERGENCE_RULE, INTERVAL_METHOD
from rlathlon.tracking.store import RunRow, Store
from rlathlon.tracking.upkeep.disk import bytes_in

if TYPE_CHECKING:
    from rlathlon.reports.cells import Cell
    from rlathlon.suites.planning.costs import EstimatedRow


def results_table(store: Store, rows: Iterable[RunRow]) -> str:
    """Runs are pooled as in a report."""
    from rlathlon.reports.cells import cells_of
    from rlathlon.reports.gathering import gather

    conditions, notes = gather(store, rows)
    cells = cells_of(conditions)
    legend = (
        f"The score is the final model's mean return. Interval: {INTERVAL_METHOD}. Steps and CPU seconds are per run."
    )
    if any(cell.diverged for cell in cells):
        notes.insert(0, DIVERGENCE_RULE)
    return "\n".join([table([_summary_cells(cell) for cell in cells]), legend, *(f"note: {note}" for note in notes)])


def runs_table(rows: Sequence[RunRow]) -> str:
    several_suites = len({row.suite for row in rows}) > 1

    def more(row: RunRow) -> dict[str, object]:
        return {"score": number(row.score), "disk": size(bytes_in(row.dir)), "imported": row.imported}

    return table([_run_cells(row, more(row), with_suite=several_suites) for row in rows])


def disk_line(use: Mapping[str, int]) -> str:
    parts = ", ".join(f"{'MLflow' if kind == 'mlflow' else kind} {size(count)}" for kind, count in use.items())
    return f"The store takes {size(sum(use.values()))}: {parts}. `rlathlon clean --dry-run` shows what could go."


def plan_table(rows: "Sequence[EstimatedRow]", cores: int) -> str:
    def planned(row: "EstimatedRow") -> dict[str, object]:
        costs = {"CPU": duration(row.estimated_cpu_seconds), "disk": size(row.estimated_bytes)}
        return (costs if row.estimated_bytes else dict.fromkeys(costs)) | {"preset": row.preset or "none"}

    seconds = [row.estimated_cpu_seconds for row in rows]
    checkpoints = sum(sorted(row.estimated_checkpoint_bytes for row in rows)[-cores:])
    return (
        f"{table([_run_cells(row, planned(row)) for row in rows])}\n\n"
        f"Estimated CPU time: {duration(sum(seconds))}, or {duration(max(sum(seconds) / cores, *seconds))} on "
        f"{counted(cores, 'core')} like these. That is rough, and leaves out evaluation.\n"
        f"Estimated disk: {size(sum(row.estimated_bytes for row in rows))}, and up to {size(checkpoints)} more for the "
        "checkpoints of the runs under way."
    )


def _run_cells(row: RunRow, more: dict[str, object], *, with_suite: bool = False) -> dict[str, object]:
    return {
        "id": row.id,
        "suite": row.suite if with_suite else None,
        "task": row.task,
        "algorithm": row.algorithm,
        "seed": row.seed,
        "state": "diverged" if row.diverged else row.state,
        "steps": f"{row.steps:,}",
        "budget": f"{row.budget:,}",
        **more,
        "resumed": row.resumed,
        "error": row.error,
        "warning": row.warning,
    }


def _summary_cells(cell: "Cell") -> dict[str, object]:
    score, steps = cell.score, cell.mean_of(lambda row: row.steps)
    outcomes = [cell.mean_of(attrgetter(f"{outcome}_rate")) for outcome in ("win", "draw", "loss")]
    source, borrowed = cell.mean_of(lambda row: row.source_score), cell.mean_of(lambda row: row.borrowed_steps)
    return {
        "task": cell.condition.name,
        "algorithm": cell.algorithm,
        "seeds": cell.seeds,
        "diverged": cell.diverged or None,
        "score": number(score.value if score else None),
        "interval": "-" if score is None or score.low is None else f"{number(score.low)} to {number(score.high)}",
        "success": None if cell.success_rate is None else f"{cell.success_rate:.0%}",
        "won/drawn/lost %": "/".join(f"{100 * share:.1f}" for share in outcomes if share is not None) or None,
        "in source": None if source is None else number(source),
        "steps": "-" if steps is None else f"{steps:,.0f}",
        "CPU s": number(cell.mean_of(lambda row: row.cpu_seconds)),
        "borrowed steps": f"{borrowed:,.0f}" if borrowed else None,
        "borrowed CPU s": number(cell.mean_of(lambda row: row.borrowed_cpu_seconds)) if borrowed else None,
        "not counted": cell.not_counted or None,
    }
