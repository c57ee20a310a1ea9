"""What a suite's sweeps, ablations and batches of seeds have shown, for people."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rlathlon.display.text import table
from rlathlon.tracking.store import Store

if TYPE_CHECKING:
    from rlathlon.reports.statistics.comparisons import Comparison
    from rlathlon.tuning.result import Verdict

_LEGEND = "The verdicts are at the 5% level, corrected for their number. Undecided does not mean equal."


def answers(store: Store, name: str) -> list[str]:
    """Paragraphs, which say what the report does."""
    if not ((design := store.design(name)).algorithms or design.looks):
        return []
    from rlathlon.reports.analysis import Analysis

    analysis = Analysis(store, [name])
    paragraphs = ["\n".join(sweep.sentence for sweep in analysis.sweeps), verdicts_table(analysis.comparisons)]
    return list(filter(None, paragraphs))


def verdicts_table(comparisons: "Sequence[Comparison] | Sequence[Verdict]") -> str:
    rows: list[dict[str, object]] = [
        {"task": "all tasks" if each.task is None else each.task, "A": each.first, "B": each.second}
        | {"A minus B": each.effect if each.task is not None and each.effect.seeds else None}
        | {"P(A beats B)": each.effect if each.task is None else None}
        | {"seeds": each.effect.seeds, "A is": each.outcome}
        for each in comparisons
    ]
    return f"{table(rows)}\n{_LEGEND}" if rows else ""
