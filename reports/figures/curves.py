"""Learning curves: of one task, and of all tasks in a grid."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import EngFormatter

from rlathlon.adapters.task import UNBOUNDED, ScoreRange
from rlathlon.reports.analysis import Analysis
from rlathlon.reports.cells import Cell, seeds_phrase
from rlathlon.reports.figures.drawing import COLUMN, NARROW, PAGE, Drawn
from rlathlon.reports.figures.panels import Panels
from rlathlon.reports.figures.styles import Style
from rlathlon.reports.statistics.curves import Axis, Curve, MeanCurve, mean_curve
from rlathlon.reports.table_formats import Value

SCORE = "eval/score"
MOST_BANDS = 5  # more would hide each other
_MOST_TASKS_IN_A_COLUMN, _MARKERS_ON_A_CURVE = 12, 5
_AXES: dict[Axis, str] = {"steps": "environment steps", "cpu_seconds": "CPU seconds"}


class _Series(NamedTuple):
    cell: Cell
    style: Style
    seeds: Sequence[Curve]
    mean: MeanCurve
    possible: ScoreRange


class CurveFigures:
    def __init__(self, analysis: Analysis, styles: Mapping[str, Style]) -> None:
        self._analysis, self._styles, self._smooth = analysis, styles, analysis.choice.smooth

    def of_task(self, task: str) -> Drawn | None:
        """With many algorithms, each gets a panel of its own."""
        if not (series := self._series(task, "steps", SCORE)):
            return None
        is_crowded = len(series) > MOST_BANDS
        if is_crowded:
            panels = Panels([_label(each.cell, with_count=False) for each in series], NARROW, 3, 9, 0.7)
        else:
            panels = Panels([""], NARROW, 1, 10)
        threshold = series[0].cell.threshold
        limits = _limits(series, threshold.score if threshold else None)
        threshold = threshold if threshold and limits[0] <= threshold.score <= limits[1] else None
        for axes, own in zip(panels.axes, [[each] for each in series] if is_crowded else [series], strict=True):
            if is_crowded:
                others = [np.column_stack([each.mean.x, each.mean.mean]) for each in series if each is not own[0]]
                axes.add_collection(LineCollection(others, colors="#d0d0d0", linewidths=0.6, zorder=1))
            _draw(axes, own, panels.line_width, limits)
            for each in own:
                _draw_single_runs(axes, each, self._smooth, are_all_drawn=len(own) == 1)
            if threshold:
                axes.axhline(threshold.score, color="grey", linestyle=":", linewidth=0.8, zorder=0)
        if is_crowded:
            panels.share_scales()
        legend = {} if is_crowded else {_label(each.cell, with_count=True): each.style for each in series}
        caption = [f"Learning curves on {task}.", self._method(series, has_bands=True)]
        caption += ["Thin lines are single seeds, and grey lines the other algorithms."] if is_crowded else []
        caption += ["Thin lines are single seeds."] if len(series) == 1 else []
        if any(run.row.state != "done" for each in series for run in each.cell.runs):
            caption.append("A thin dotted line is an unfinished run, with a cross where it failed or diverged.")
        caption += ["The dotted grey line is the threshold."] if threshold else []
        return Drawn(
            panels.finish(_AXES["steps"], "evaluation score", legend), " ".join(caption), [*_rows(series, "steps")]
        )

    def for_a_page(self, metric: str = SCORE) -> Drawn | None:
        return self._grid(
            metric,
            "steps",
            PAGE,
            lambda count: count if count <= 4 else 3 if count in (5, 6, 9) else 4 if count <= 20 else 6,
            8,
        )

    def for_a_column(self) -> Drawn | None:
        if len(self._analysis.conditions) > _MOST_TASKS_IN_A_COLUMN:
            return None
        return self._grid(SCORE, "steps", COLUMN, lambda count: 2, 7.5)

    def for_a_screen(self, metric: str, axis: Axis = "steps") -> Drawn | None:
        return self._grid(metric, axis, NARROW, lambda count: 2, 9)

    def _grid(self, metric: str, axis: Axis, width: float, columns: Callable[[int], int], size: float) -> Drawn | None:
        found = {condition.name: self._series(condition.name, axis, metric) for condition in self._analysis.conditions}
        if not (tasks := {task: series for task, series in found.items() if series}):
            return None
        everything = [each for series in tasks.values() for each in series]
        has_bands = max(map(len, tasks.values())) <= MOST_BANDS
        shape = 0.4 if len(tasks) == 1 and width == PAGE else 0.62 if len(tasks) == 1 else 0.8
        panels = Panels(list(tasks), width, columns(len(tasks)), size, shape)
        for axes, series in zip(panels.axes, tasks.values(), strict=True):
            _draw(
                axes,
                series,
                panels.line_width * (1 if has_bands else 0.75),
                _limits(series, by_seeds=has_bands),
                has_bands=has_bands,
            )
        names = dict.fromkeys(name for name in self._styles if any(each.cell.algorithm == name for each in everything))
        legend = {_marked(name, [each.cell for each in everything]): self._styles[name] for name in names}
        up = "evaluation score" if metric == SCORE else metric
        caption = f"The {'metric ' * (metric != SCORE)}{up} against {_AXES[axis]}. "
        caption += self._method(everything, has_bands=has_bands)
        return Drawn(panels.finish(_AXES[axis], up, legend), caption, [*_rows(everything, axis)])

    def _series(self, task: str, axis: Axis, metric: str) -> list[_Series]:
        found = []
        for cell in (cell for cell in self._analysis.cells_on(task) if cell.algorithm in self._styles):
            if metric == SCORE:
                curves = cell.curves or [run.curve for run in cell.runs if len(run.curve.steps) > 1]
            else:
                curves = [Curve.of_metric(run.folder.journal.records(), metric) for run in cell.done or cell.runs]
            curves = [curve.smoothed(self._smooth) for curve in curves if len(curve.steps)]
            if curves and not (axis == "cpu_seconds" and cell.condition.is_imported):
                mean = mean_curve(curves, axis, cell.condition.looks)
                possible = cell.condition.score_range if metric == SCORE else UNBOUNDED
                found.append(_Series(cell, self._styles[cell.algorithm], curves, mean, possible))
        return found

    def _method(self, series: Sequence[_Series], *, has_bands: bool) -> str:
        counts = {len(each.seeds) for each in series}
        text = "Each line is one seed." if counts == {1} else f"Each line is the mean over {seeds_phrase(counts)}"
        if counts != {1}:
            bands = ", and its band is the pointwise 95% Student's t interval, cut off at the frame."
            text += bands if has_bands else ". With so many lines, their intervals are left out."
        return text + f" Each seed's curve is smoothed by a centred mean of {self._smooth} points." * (self._smooth > 1)


def _label(cell: Cell, *, with_count: bool) -> str:
    is_counted = with_count or not cell.seeds.are_all_there
    facts = [f"n = {cell.seeds}"] * is_counted if cell.counted else ["unfinished"]
    if cell.diverged:
        facts.append(f"{cell.diverged} diverged")
    if borrowed := cell.mean_of(lambda row: row.borrowed_steps):
        facts.append(f"+{EngFormatter(places=0, sep='')(borrowed)} borrowed steps")
    return f"{cell.algorithm} ({', '.join(facts)})" if facts else cell.algorithm


def _marked(name: str, cells: Sequence[Cell]) -> str:
    """A figure is often shown without its table."""
    own = [cell for cell in cells if cell.algorithm == name]
    counts = {
        "missing": sum(len(cell.runs) - len(cell.counted) for cell in own),
        "diverged": sum(c.diverged for c in own),
    }
    facts = [f"{count} {state}" for state, count in counts.items() if count]
    facts += ["borrows steps"] * any(run.row.borrowed_steps for cell in own for run in cell.runs)
    return f"{name} ({', '.join(facts)})" if facts else name


def _limits(series: Sequence[_Series], also: float | None = None, *, by_seeds: bool = True) -> tuple[float, float]:
    """They go by the runs, because a band of few seeds can be many times as tall. `also` is held if it is near."""
    heights = [curve.scores for each in series for curve in each.seeds] if by_seeds else [x.mean.mean for x in series]
    low, high = min(float(each.min()) for each in heights), max(float(each.max()) for each in heights)
    if also is not None and low - (high - low) / 2 <= also <= high + (high - low) / 2:
        low, high = min(low, also), max(high, also)
    if low == high:
        low, high = (low, low + 1) if low == 0 else (low - abs(low) / 10, high + abs(high) / 10)
    return low - 0.04 * (high - low), high + 0.04 * (high - low)


def _draw(
    axes: Axes, series: Sequence[_Series], width: float, limits: tuple[float, float], *, has_bands: bool = True
) -> None:
    for index, (_, style, _, curve, possible) in enumerate(series):
        # Each series has its markers at other places, so that none hides another's.
        shares = (np.arange(_MARKERS_ON_A_CURVE) + (index + 0.5) / len(series)) / _MARKERS_ON_A_CURVE
        x = np.union1d(curve.x, marked := curve.x[0] + shares * (curve.x[-1] - curve.x[0]))
        look = {"linewidth": width, "markersize": 3 * width, "markevery": np.isin(x, marked).tolist()}
        axes.plot(x, np.interp(x, curve.x, curve.mean), **look, **style.line)
        if has_bands and (band := curve.band(possible)) is not None:
            axes.fill_between(curve.x, *band, color=style.colour, alpha=0.15, linewidth=0)
    axes.set_ylim(limits)
    axes.set_xlim(left=0)


def _draw_single_runs(axes: Axes, series: _Series, smooth: int, *, are_all_drawn: bool) -> None:
    """Beside other algorithms, only those that did not end well."""
    runs = [run for run in series.cell.runs if len(run.curve.steps) > 1 and (are_all_drawn or run.row.state != "done")]
    lines = [np.column_stack([run.curve.steps, run.curve.smoothed(smooth).scores]) for run in runs]
    if lines:
        dashes, faint = ["-" if run.row.state == "done" else ":" for run in runs], min(0.5, 0.8 / math.sqrt(len(lines)))
        axes.add_collection(
            LineCollection(lines, colors=series.style.colour, linewidths=0.6, linestyles=dashes, alpha=faint)
        )
    if ends := [line[-1] for line, run in zip(lines, runs, strict=True) if run.row.state == "failed"]:
        axes.plot(*np.transpose(ends), "x", color=series.style.colour)


def _rows(series: Sequence[_Series], axis: Axis) -> Iterator[dict[str, Value]]:
    for cell, _, seeds, curve, possible in series:
        low, high = (side.tolist() for side in band) if (band := curve.band(possible)) else [[None] * len(curve.x)] * 2
        for point in zip(curve.x.tolist(), curve.mean.tolist(), low, high, strict=True):
            labels: dict[str, Value] = {"task": cell.condition.name, "algorithm": cell.algorithm, "seeds": len(seeds)}
            yield labels | dict(zip((axis, "mean", "low", "high"), point, strict=True))
