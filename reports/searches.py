"""The searches behind a final test: how their best score grew, and what they cost."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from rlathlon.reports.table_formats import Table
from rlathlon.tracking.design import Design
from rlathlon.tracking.manifest import StudyRecord
from rlathlon.tracking.store import Store


@dataclass(frozen=True)
class Search:
    algorithm: str  # its winner's label in the final test
    record: StudyRecord
    runs: int
    steps: int
    cpu_seconds: float

    @property
    def tasks(self) -> str:
        return ", ".join(self.record.description["tasks"])

    def best_so_far(self) -> list[float | None]:
        """After each trial."""
        best: list[float | None] = []
        for trial in self.record.trials:
            best.append(max((score for score in (*best[-1:], trial.score) if score is not None), default=None))
        return best


def find_searches(store: Store, designs: Mapping[str, Design], shown: Mapping[tuple[str, str], str]) -> list[Search]:
    """`shown` has the report's name for each algorithm, by its suite and label."""
    found = []
    for suite, design in designs.items():
        for label, name in ((label, name) for label, names in design.searches.items() for name in names):
            if (suite, label) in shown and store.has(name) and (manifest := store.manifest(name)).study is not None:
                rows = {row.id: row for row in store.rows(manifest)}.values()
                costs = len(rows), sum(row.steps for row in rows), sum(row.cpu_seconds for row in rows)
                found.append(Search(shown[suite, label], manifest.study, *costs))
    return found


def searches_table(searches: Sequence[Search]) -> Table:
    rows: list[dict[str, Any]] = []
    for search in searches:
        states = Counter(trial.state for trial in search.record.trials if trial.state != "complete")
        rows.append(
            {"Algorithm": search.algorithm, "Tasks": search.tasks, "Trials": len(search.record.trials)}
            | {"Not complete": ", ".join(f"{count} {state}" for state, count in states.items()) or "none"}
            | {"Runs": search.runs, "Steps": search.steps, "CPU s": search.cpu_seconds}
            | {"Tuning score": (search.best_so_far() or [None])[-1]}
        )
    caption = (
        "The total cost of each search. A run that two trials share counts once. The tuning score is the winner's on "
        "the seeds that chose it, so it is biased upward."
    )
    return Table("tuning", caption, rows)
