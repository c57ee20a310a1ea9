"""A report's tables."""

from collections.abc import Callable, Sequence
from typing import Any

from rlathlon.common.settings.dotted import as_single_value
from rlathlon.common.settings.quantities import counted
from rlathlon.reports.analysis import Analysis
from rlathlon.reports.cells import Cell, seeds_phrase
from rlathlon.reports.searches import searches_table
from rlathlon.reports.settings import settings_table
from rlathlon.reports.statistics.aggregates import AGGREGATE_METHOD
from rlathlon.reports.statistics.comparisons import IMPROVEMENT_METHOD, POWER, Comparison
from rlathlon.reports.statistics.summary import DIVERGENCE_RULE, INTERVAL_METHOD, LEVEL
from rlathlon.reports.table_formats import Exact, Table
from rlathlon.reports.variants import grid_table, outcomes_table, transfer_table

TITLES = {"iqm": "IQM", "mean": "Mean", "median": "Median", "optimality_gap": "Optimality gap", "atari5": "Atari-5 (%)"}
_NO_PROOF = "Undecided does not mean equal."


def runs_table(analysis: Analysis) -> Table:
    rows: list[dict[str, Any]] = []
    varied = {key: None for cell in analysis.every_cell for run in cell.runs for key in run.row.varied}
    for cell in (*analysis.every_cell, *analysis.guests):
        scale = analysis.scales.get(cell.condition.name)
        for run in cell.runs:
            rows.append(
                {key: value for key, value in run.row.to_json().items() if key not in varied}
                | {"task": cell.condition.name, "algorithm": cell.algorithm}
                | {"counted_score": (score := cell.condition.score_of(run))}
                | {"normalised_score": None if scale is None or score is None else scale(score)}
                | {"auc": cell.area_of(run), "steps_to_threshold": cell.steps_to_threshold(run)}
                | {key: _setting(value) for key, value in (varied | run.row.varied).items()}
            )
            del rows[-1]["dir"]  # a report is passed around
    return Table("results", "One row per run.", rows)


def main_table(analysis: Analysis) -> Table:
    """Tasks down, and algorithms across."""
    is_by_area, cells = analysis.design.metric == "auc", [*analysis.cells, *analysis.guests]
    # A header is a key, so an algorithm that is called Task gets a space.
    headers = {cell.algorithm: cell.algorithm + " " * (cell.algorithm == "Task") for cell in cells}
    rows: list[dict[str, Any]] = [
        {"Task": condition.name}
        | dict.fromkeys(headers.values())
        | {
            headers[cell.algorithm]: cell.area if is_by_area else cell.score
            for cell in analysis.cells_on(condition.name)
        }
        for condition in analysis.conditions
    ]
    seeds = seeds_phrase(len(cell.counted) for cell in cells)
    caption = (
        f"{'AUC' if is_by_area else 'Final scores'}: the mean over {seeds}, with its 95% Student's t "
        "interval. Bold marks an algorithm that is shown to be better than every other on that task, at the 5% level "
        "and corrected for all comparisons."
    )
    caption += f" {DIVERGENCE_RULE}" * any(cell.diverged for cell in cells)
    caption += " Some runs have no score, and are not counted." * any(cell.not_counted for cell in cells)
    return Table("main", caption, rows if any(cell.score for cell in cells) else [])


def unfinished_table(analysis: Analysis) -> Table:
    rows: list[dict[str, Any]] = [
        {"Task": cell.condition.name, "Algorithm": cell.algorithm, "Seed": str(run.row.seed), "Run": run.row.id}
        | {"State": run.row.state, "Steps": run.row.steps, "Cause": run.row.error or ""}
        for cell in analysis.every_cell
        for run in cell.runs
        if cell.condition.score_of(run) is None
    ]
    return Table("unfinished", "These runs have no score, and are left out of every mean.", rows)


def scores_table(cells: list[Cell]) -> Table:
    diverges = any(cell.diverged for cell in cells)
    borrows = any(run.row.borrowed_steps for cell in cells for run in cell.runs)
    rows: list[dict[str, Any]] = [
        {"Task": cell.condition.name, "Algorithm": cell.algorithm, "n": cell.seeds}
        | ({"Diverged": cell.diverged} if diverges else {})
        | {
            "Final score": cell.score,
            "AUC": cell.area,
            "Reached threshold": cell.reaching[0] if cell.counted else None,
            "Steps to threshold": _whole(cell.reaching[1]),
            "Steps": _whole(cell.mean_of(lambda row: row.steps)),
            "CPU s": cell.mean_of(lambda row: None if row.imported else row.cpu_seconds),
        }
        | (_borrowed(cell) if borrows else {})
        | {"Not counted": cell.not_counted}
        for cell in cells
    ]
    caption = [
        f"The values are means over n seeds. In brackets: {INTERVAL_METHOD}, cut off at the task's possible "
        "scores. One seed gives no interval. "
        "AUC is the area under the evaluation curve divided by the budget. Steps to threshold is the median over "
        "all n seeds, if more than half reached it. Steps and CPU time are those that a finished run took."
    ]
    if diverges:
        caption.append(DIVERGENCE_RULE)
    if borrows:
        caption.append("The borrowed steps and time are those of its teacher, expert or data, and come on top.")
    return Table("scores", " ".join(caption), rows)


def _borrowed(cell: Cell) -> dict[str, float | None]:
    steps, seconds = cell.mean_of(lambda row: row.borrowed_steps), cell.mean_of(lambda row: row.borrowed_cpu_seconds)
    return {"Borrowed steps": _whole(steps), "Borrowed CPU s": seconds}


def _whole(count: float | None) -> int | None:
    return None if count is None else round(count)


def aggregates_table(analysis: Analysis) -> Table:
    diverged = {name: analysis.diverged_across_tasks(name) for name in analysis.aggregates}
    rows: list[dict[str, Any]] = [
        {"Algorithm": name, "Runs": analysis.runs_across_tasks(name)}
        | ({"Diverged": diverged[name]} if any(diverged.values()) else {})
        | {TITLES[key]: estimate for key, estimate in estimates.items()}
        for name, estimates in analysis.aggregates.items()
    ]
    caption = f"Normalised scores; tasks: {len(analysis.common)}. In brackets: {AGGREGATE_METHOD}."
    caption += f" {DIVERGENCE_RULE}" if any(diverged.values()) else ""
    return Table("aggregates", caption, rows)


def normalisation_table(analysis: Analysis) -> Table:
    rows: list[dict[str, Any]] = [
        {"Task": condition.name, "Score that becomes 0": float(scale.zero)}
        | {"Score that becomes 1": float(scale.one), "What these are": scale.source.replace("FALLBACK", "Fallback")}
        | {
            "Source": condition.reference.source if condition.reference else "",
            "Threshold": str(analysis.thresholds[condition.name]),
        }
        for condition in analysis.conditions
        if (scale := analysis.scales.get(condition.name))
    ]
    caption = "How scores are normalised across tasks."
    if any(scale.source.startswith("FALLBACK") for scale in analysis.scales.values()):
        caption += " A fallback depends on the runs in this report, so it cannot be compared with another report's."
    return Table("normalisation", caption, rows)


def improvement_table(analysis: Analysis) -> Table:
    comparisons = [comparison for comparison in analysis.comparisons if comparison.task is None]
    rows: list[dict[str, Any]] = [
        {"A": each.first, "B": each.second, "P(A beats B)": each.effect} | _judgement(each) for each in comparisons
    ]
    by = " in AUC" if analysis.design.metric == "auc" else ""
    caption = (
        f"The probability that a run of A beats a run of B{by} on a random task. In brackets: {IMPROVEMENT_METHOD}, "
        f"and a verdict also needs a permutation test within tasks. {_correction(analysis, comparisons)} {_NO_PROOF}"
    )
    return Table("improvement", caption, rows)


def differences_table(analysis: Analysis, task: str | None = None) -> Table:
    comparisons, looks = [each for each in analysis.comparisons if each.task is not None], analysis.design.looks
    rows: list[dict[str, Any]] = [
        {"Task": each.task, "A": each.first, "B": each.second, "A minus B": each.effect if each.effect.seeds else None}
        | ({"Seeds": each.effect.seeds} if looks else {"Detectable": each.detectable})
        | _judgement(each)
        for each in comparisons
        if task in (None, each.task)
    ]
    score = "the final score" if analysis.design.metric == "final" else "AUC"
    if looks:
        method = (
            f"They were tested after {', '.join(map(str, looks))} seeds, until they were decided. The {LEVEL:.0%} are "
            f"shared equally among these looks at {counted(len(comparisons), 'comparison')}, and a verdict needs both "
            "Welch's test and a permutation test. The intervals in brackets and the p-values are corrected in the "
            f"same way. {_NO_PROOF}"
        )
    else:
        method = (
            f"In brackets: the 95% interval of {_test_name(comparisons)}. {_correction(analysis, comparisons)} "
            f"Detectable is the true difference that these seeds would show {POWER:.0%} of the time, given the spread "
            f"that they have. {_NO_PROOF}"
        )
    return Table("differences", f"Differences in {score}. {method}", rows)


def sweeps_table(analysis: Analysis, task: str | None = None) -> Table:
    sweeps = [sweep for sweep in analysis.sweeps if task in (None, sweep.points[0].cell.condition.name)]
    keys = dict.fromkeys(key for sweep in sweeps for key in sweep.points[0].settings)
    rows: list[dict[str, Any]] = [
        {"Task": point.cell.condition.name, "Algorithm": sweep.family}
        | {f"params.{key}": _setting(point.settings.get(key)) for key in keys}
        | {"n": point.cell.seeds, "Final score": point.cell.score, "AUC": point.cell.area}
        | {"Chosen": "yes" if point is sweep.chosen else ""}
        for sweep in sweeps
        for point in sweep.points
    ]
    caption = f"Every cell of the sweeps, on all seeds. In brackets: {INTERVAL_METHOD}. "
    caption += "The highest mean is biased upward by luck."
    return Table("sweeps", caption, rows)


def _setting(value: Any) -> Exact | None:
    return None if value is None else Exact(as_single_value(value))


def _test_name(comparisons: Sequence[Comparison]) -> str:
    name = "Welch's t test"
    if any(each.is_paired for each in comparisons):
        name += ", or of a t test paired by seed if that is narrower, each at half of the level"
    has_ranks = any(each.p is not None and each.effect.low is None for each in comparisons)
    return name + ". Where neither side has any spread, the exact rank test decides" * has_ranks


def _correction(analysis: Analysis, comparisons: Sequence[Comparison]) -> str:
    causes = [f"the {len(comparisons)} comparisons"] if comparisons[1:] else []
    causes += ["the stopping of seeds"] if analysis.looks > 1 else []
    return f"Intervals and p-values are corrected for {' and '.join(causes)}, by Bonferroni's method." if causes else ""


def _judgement(comparison: Comparison) -> dict[str, Any]:
    return {"Adjusted p": comparison.adjusted_p, "Verdict": comparison.verdict}


def _of_cells(make: Callable[[list[Cell]], Table]) -> Callable[[Analysis], Table]:
    return lambda analysis: make(analysis.cells)


# Each one that has rows is written to tables/. Those that page.html gives no place of their own are shown at its end.
ALL: list[Callable[[Analysis], Table]] = [
    main_table,
    settings_table,
    lambda analysis: scores_table([cell for each in analysis.conditions for cell in analysis.cells_on(each.name)]),
    *map(_of_cells, (outcomes_table, transfer_table, grid_table)),
    *(aggregates_table, improvement_table, differences_table, normalisation_table, unfinished_table, sweeps_table),
    lambda analysis: searches_table(analysis.searches),
]
