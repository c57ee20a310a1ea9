"""The tables of runs and of results."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rlathlon.common.quantities import number
from rlathlon.display.text import counted, duration, size, table
from rlathlon.reports.summary import INTERVAL_METHOD, Summary, summarize
from rlathlon.tracking.store import RunRow

if TYPE_CHECKING:
    from rlathlon.suites.costs import EstimatedRow


def results_table(rows: Iterable[RunRow]) -> str:
    legend = f"score: the final model's mean return. interval: {INTERVAL_METHOD}. steps and CPU s: per run."
    return table([_summary_cells(summary) for summary in summarize(rows)]) + "\n" + legend


def runs_table(rows: Sequence[RunRow]) -> str:
    several_suites = len({row.suite for row in rows}) > 1
    return table([_run_cells(row, {"score": number(row.score)}, with_suite=several_suites) for row in rows])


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
        "state": row.state,
        "steps": f"{row.steps:,}",
        "budget": f"{row.budget:,}",
        **more,
        "resumed": row.resumed,
        "error": row.error,
        "warning": row.warning,
    }


def _summary_cells(summary: Summary) -> dict[str, object]:
    mean, half = summary.mean, summary.half_width
    return {
        "task": summary.task,
        "algorithm": summary.algorithm,
        "seeds": summary.seeds,
        "score": number(mean),
        "interval": "-" if mean is None or half is None else f"{number(mean - half)} to {number(mean + half)}",
        "success": None if summary.success_rate is None else f"{summary.success_rate:.0%}",
        "won/drawn/lost %": "/".join(f"{100 * share:.1f}" for share in summary.outcomes) or None,
        "in source": None if summary.source_score is None else number(summary.source_score),
        "steps": "-" if summary.steps is None else f"{summary.steps:,.0f}",
        "CPU s": number(summary.cpu_seconds),
        "not counted": ", ".join(f"{count} {state}" for state, count in summary.unfinished.items()) or None,
    }
