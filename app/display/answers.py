"""What a suite has shown, in the words of its report."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from rlathlon.display.text import table
from rlathlon.tracking.mlflow.summaries import current_index
from rlathlon.tracking.store import Store

if TYPE_CHECKING:
    from rlathlon.reports.statistics.comparisons import Comparison
    from rlathlon.tuning.result import Verdict

_LEGEND = "Verdicts are at the 5% level, and they and their intervals are corrected for the number of comparisons."
_LEGEND += " Undecided does not mean equal."


def answers(store: Store, name: str) -> list[str]:
    """Paragraphs, which say what the report does."""
    manifest = store.manifest(name)
    sentences = (current_index(store, manifest) or {}).get("answer", []) if len(manifest.members) > 1 else []
    if not (manifest.design.algorithms or manifest.design.looks):
        return ["\n".join(sentences)] if sentences else []
    from rlathlon.reports.analysis import Analysis

    analysis = Analysis(store, [name])
    paragraphs = ["\n".join(sweep.sentence for sweep in analysis.sweeps), verdicts_table(analysis.comparisons)]
    return list(filter(None, [*paragraphs, "\n".join(sentences)]))


def verdicts_table(comparisons: "Sequence[Comparison] | Sequence[Verdict]") -> str:
    rows: list[dict[str, object]] = [
        {"task": "all tasks" if each.task is None else each.task, "A": each.first, "B": each.second}
        | {"A minus B": each.effect if each.task is not None and each.effect.seeds else None}
        | {"P(A beats B)": each.effect if each.task is None else None}
        | {"seeds": each.effect.seeds, "A is": each.outcome}
        for each in comparisons
    ]
    return f"{table(rows)}\n{_LEGEND}" if rows else ""
