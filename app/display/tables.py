"""Plain-text tables. No cell is ever cut short, and users' labels are never read as markup."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from rich.cells import cell_len

from rlathlon.display.words import number
from rlathlon.reports.summary import INTERVAL_METHOD, Summary, summarize
from rlathlon.tracking.store import RunRow

_NUMERIC = {"seed", "seeds", "steps", "budget", "score", "success", "CPU s"}


def table(rows: Sequence[Mapping[str, object]], right_aligned: Collection[str] = _NUMERIC) -> str:
    """A column in which every cell is None is left out."""
    headers = [name for name in (rows[0] if rows else ()) if any(row[name] is not None for row in rows)]
    lines = [headers, *([str("" if row[name] is None else row[name]) for name in headers] for row in rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]

    def pad(text: str, name: str, width: int) -> str:
        space = " " * (width - cell_len(text))
        return space + text if name in right_aligned else text + space

    return "\n".join("  ".join(map(pad, line, headers, widths)).rstrip() for line in lines)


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
            }
            for row in rows
        ]
    )


def outline(values: Mapping[str, Any], indent: str = "") -> str:
    """Nested values, one to a line. Empty ones are left out."""
    lines = []
    for key, value in values.items():
        if isinstance(value, Mapping) and value:
            lines += [f"{indent}{key}:", outline(value, indent + "  ")]
        elif not (isinstance(value, Mapping | list) and not value):
            text = {True: "true", False: "false", None: "null"}[value] if isinstance(value, bool | None) else value
            lines.append(f"{indent}{key}: {', '.join(map(str, value)) if isinstance(value, list) else text}")
    return "\n".join(lines)


def _summary_cells(summary: Summary) -> dict[str, object]:
    mean, half = summary.mean, summary.half_width
    return {
        "task": summary.task,
        "algorithm": summary.algorithm,
        "seeds": summary.seeds,
        "score": number(mean),
        "interval": "-" if mean is None or half is None else f"{number(mean - half)} to {number(mean + half)}",
        "success": None if summary.success_rate is None else f"{summary.success_rate:.0%}",
        "steps": "-" if summary.steps is None else f"{summary.steps:,.0f}",
        "CPU s": number(summary.cpu_seconds),
        "not counted": ", ".join(f"{count} {state}" for state, count in summary.unfinished.items()) or None,
    }
