"""How final models fare on a task's variants: against each opponent, in the source domain, and over a grid."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from rlathlon.adapters.task import TIME_LIMIT, UNBOUNDED, ScoreRange
from rlathlon.common.info_keys import SOURCE_STEPS, TARGET_STEPS
from rlathlon.reports.cells import Cell
from rlathlon.reports.statistics.summary import INTERVAL_METHOD, Estimate, Seeds, mean_estimate, score_of_divergence
from rlathlon.reports.table_formats import Exact, Table

_OUTCOMES = {"Won %": "info/win", "Drawn %": "info/draw", "Lost %": "info/loss", "Illegal %": "info/illegal"}
_COUNTS = {"Target steps": TARGET_STEPS, "Source steps": SOURCE_STEPS, "Updates": "train/n_updates"}
_AGAINST = "against_"


@dataclass(frozen=True)
class GridScores:
    names: tuple[str, ...]  # of the options
    scores: dict[str, dict[tuple[Any, ...], Estimate]]  # by algorithm and point

    def values(self, axis: int) -> list[Any]:
        found = [*dict.fromkeys(point[axis] for points in self.scores.values() for point in points)]
        return sorted(found) if is_numeric(found) else found


def is_numeric(values: Sequence[Any]) -> bool:
    return all(type(value) in (int, float) for value in values)


def _variant(cell: Cell, name: str) -> list[dict[str, float]]:
    """Each seed's metrics."""
    return [run.scored["variants"][name] for run in cell.done if run.scored and name in run.scored.get("variants", {})]


def variant_score(cell: Cell, name: str) -> Estimate | None:
    scored = (run.scored for runs in cell.condition.runs.values() for run in runs if run.scored)
    of_all = [each["variants"][name]["score"] for each in scored if name in each.get("variants", {})]
    return _with_the_diverged(
        cell, [metrics["score"] for metrics in _variant(cell, name)], of_all, cell.condition.score_range
    )


def _with_the_diverged(cell: Cell, scores: list[float], of_all: list[float], possible: ScoreRange) -> Estimate | None:
    """They count as they do on the task, or as the worst of all runs here if that is lower."""
    floor = score_of_divergence([cell.condition.score_of_divergence], of_all)
    return mean_estimate(
        scores + ([floor] * cell.diverged if scores and floor is not None else []), possible, cell.condition.looks
    )


def source_gap(cell: Cell) -> Estimate | None:
    """Source minus target, seed by seed."""
    scored = [run.scored for run in cell.done if run.scored and "source" in run.scored.get("variants", {})]
    return mean_estimate(
        [each["variants"]["source"]["score"] - each["score"] for each in scored], looks=cell.condition.looks
    )


def grids(cells: Sequence[Cell]) -> list[GridScores]:
    """For one condition. Suites may have scored it over different options."""
    found: dict[Any, Any] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for cell in cells:
        for point in (point for run in cell.done for point in (run.scored or {}).get("grid", ())):
            found[tuple(point["options"])][cell.algorithm][tuple(point["options"].values())].append(point["score"])
    return [
        GridScores(names, {cell.algorithm: _means(cell, names, scores) for cell in cells if cell.algorithm in scores})
        for names, scores in found.items()
    ]


def _means(cell: Cell, names: tuple[str, ...], scores: dict[str, dict[Any, list[float]]]) -> dict[Any, Estimate]:
    """`scores` is by algorithm and point."""
    possible = UNBOUNDED if {TIME_LIMIT, "task"}.intersection(names) else cell.condition.score_range
    means = {}
    for point, own in scores[cell.algorithm].items():
        of_all = [each for points in scores.values() for each in points.get(point, ())]
        means[point] = _with_the_diverged(cell, own, of_all, possible)
    return {point: mean for point, mean in means.items() if mean}


def outcomes_table(cells: Sequence[Cell]) -> Table:
    rows: list[dict[str, Any]] = []
    for cell in cells:
        for name in dict.fromkeys(name for run in cell.done for name in (run.scored or {}).get("variants", ())):
            if name.startswith(_AGAINST):
                seeds = _variant(cell, name)
                shares = {title: _percent(cell, [each[key] for each in seeds]) for title, key in _OUTCOMES.items()}
                labels = {"Task": cell.condition.name, "Algorithm": cell.algorithm}
                rows.append(
                    labels | {"Opponent": name.removeprefix(_AGAINST), "n": Seeds(len(seeds), len(cell.runs))} | shares
                )
    caption = f"The final models' games against fixed opponents. An illegal move loses. In brackets: {INTERVAL_METHOD}."
    return Table("outcomes", caption, rows)


def _percent(cell: Cell, shares: Sequence[float]) -> Estimate | None:
    return mean_estimate([100 * share for share in shares], ScoreRange(0.0, 100.0), cell.condition.looks)


def transfer_table(cells: Sequence[Cell]) -> Table:
    cells = [cell for cell in cells if _variant(cell, "source")]
    drifts = any(_variant(cell, "any_episode") for cell in cells)
    rows: list[dict[str, Any]] = [
        {"Task": cell.condition.name, "Algorithm": cell.algorithm, "n": cell.seeds, "Target": cell.score}
        | {"Source": variant_score(cell, "source"), "Gap": source_gap(cell)}
        | ({"Any episode": variant_score(cell, "any_episode")} if drifts else {})
        | _counts(cell)
        for cell in cells
    ]
    caption = (
        "The final models' scores in each domain. The gap is source minus target, seed by seed. In brackets: "
        f"{INTERVAL_METHOD}. Steps and updates are means per run; PPO counts its epochs as updates."
    )
    any_episode = " A drifting target is scored where training left it, and at any episode of its schedule."
    return Table("transfer", caption + any_episode if drifts else caption, rows)


def _counts(cell: Cell) -> dict[str, int | None]:
    journals = (run.folder.journal.records("train") for run in cell.done)
    finals = [records[-1].metrics for records in journals if records]
    counts = {title: [metrics[key] for metrics in finals if key in metrics] for title, key in _COUNTS.items()}
    return {title: round(fmean(values)) if values else None for title, values in counts.items()}


def grid_table(cells: Sequence[Cell]) -> Table:
    rows: list[dict[str, Any]] = []
    planned = {(cell.condition.name, cell.algorithm): len(cell.runs) for cell in cells}
    for task in dict.fromkeys(cell.condition.name for cell in cells):
        for grid in grids([cell for cell in cells if cell.condition.name == task]):
            first, second = (*grid.names, None)[:2]
            rows += [
                {"Task": task, "Algorithm": algorithm, "Option": first, "Value": Exact(point[0])}
                | {"Second option": second, "Second value": Exact(point[1]) if second else None}
                | {"n": Seeds(score.seeds, planned[task, algorithm]), "Score": score}
                for algorithm, points in grid.scores.items()
                for point, score in points.items()
            ]
    return Table("robustness", f"The final models' scores over a grid. In brackets: {INTERVAL_METHOD}.", rows)
