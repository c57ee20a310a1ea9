"""The tables of runs and of results."""

from collections.abc import Iterable, Sequence

from rlathlon.common.quantities import number
from rlathlon.display.text import table
from rlathlon.reports.summary import INTERVAL_METHOD, Summary, summarize
from rlathlon.tracking.store import RunRow


def results_table(rows: Iterable[RunRow]) -> str:
    legend = f"score: the final model's mean return. interval: {INTERVAL_METHOD}. steps and CPU s: per run."
    return table([_summary_cells(summary) for summary in summarize(rows)]) + "\n" + legend


def runs_table(rows: Sequence[RunRow], *, planning: bool = False) -> str:
    several_suites = len({row.suite for row in rows}) > 1
    return table(
        [
            {
                "id": row.id,
                "suite": row.suite if several_suites else None,
                "task": row.task,
                "algorithm": row.algorithm,
                "seed": row.seed,
                "state": row.state,
                "steps": f"{row.steps:,}",
                "budget": f"{row.budget:,}",
                "score": None if planning else number(row.score),
                "preset": (row.preset or "none") if planning else None,
                "resumed": row.resumed,
                "error": row.error,
                "warning": row.warning,
            }
            for row in rows
        ]
    )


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
