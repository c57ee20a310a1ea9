"""A report's figures."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, MaxNLocator

from rlathlon.reports.analysis import Analysis
from rlathlon.reports.cells import Cell
from rlathlon.reports.figures.drawing import MOST_SERIES, WIDTH, Style, draw_intervals, literal, set_margins, tidy
from rlathlon.reports.statistics.aggregates import AGGREGATE_METHOD, performance_profile
from rlathlon.reports.statistics.curves import Axis, mean_curve
from rlathlon.reports.statistics.summary import INTERVAL_METHOD
from rlathlon.reports.tables import TITLES

_AXES: dict[Axis, str] = {"steps": "environment steps", "cpu_seconds": "CPU seconds"}


class Figures:
    """An algorithm has the same style in all of them."""

    def __init__(self, analysis: Analysis) -> None:
        self._analysis = analysis
        ranked = sorted(analysis.aggregates, key=lambda name: -analysis.aggregates[name]["iqm"].value)
        kept = [*dict.fromkeys([*ranked, *analysis.algorithms])][:MOST_SERIES]
        drawn = [name for name in analysis.algorithms if name in kept]
        self.styles = {name: Style.number(index) for index, name in enumerate(drawn)}

    def learning_curves(self, cells: Sequence[Cell]) -> Figure | None:
        """For one condition."""
        drawn = (cell for cell in cells if cell.curves or any(len(run.curve.steps) > 1 for run in cell.runs))
        cells = [cell for cell in drawn if cell.algorithm in self.styles]
        if not cells:
            return None
        labels = {cell.algorithm: _label(cell) for cell in cells}
        figure, below = self.with_legend(labels, f"bands: pointwise {INTERVAL_METHOD}")
        panels = figure.subplots(1, 2, sharey=True)
        for axes, (axis, name) in zip(panels, _AXES.items(), strict=True):
            for cell in cells:
                _draw_seeds(axes, cell, axis, self.styles[cell.algorithm])
            if (threshold := cells[0].threshold) is not None and _is_near(axes, threshold.score):
                axes.axhline(threshold.score, color="grey", linestyle=":", linewidth=1)
                look: dict[str, Any] = {"color": "grey", "fontsize": "x-small", "va": "top"}
                axes.text(0.01, threshold.score, "threshold", transform=axes.get_yaxis_transform(), **look)
            axes.set_xlabel(name)
            axes.set_xmargin(0)
            tidy(axes)
        # The limits go by the runs. A band of few seeds can be many times as tall.
        panels[0].autoscale_view()
        panels[0].set_ylim(panels[0].get_ylim())
        for axes, axis in zip(panels, _AXES, strict=True):
            for cell in cells:
                _draw_mean(axes, cell, axis, self.styles[cell.algorithm])
        panels[0].xaxis.set_major_formatter(EngFormatter(sep=""))
        panels[0].set_ylabel("evaluation score")
        figure.suptitle(literal(cells[0].condition.name, 90), y=1 - 0.06 / figure.get_figheight())
        set_margins(figure, below, 1 - 0.35 / figure.get_figheight())
        return figure

    def aggregates(self) -> Figure:
        estimates = {name: found for name, found in self._analysis.aggregates.items() if name in self.styles}
        keys = list(next(iter(estimates.values())))
        figure = Figure(figsize=(WIDTH, 1.1 + 0.32 * len(estimates)), layout="constrained")
        for axes, key in zip(figure.subplots(1, len(keys), sharey=True), keys, strict=True):
            rows = [(self._marked(name), found[key], self.styles[name].colour) for name, found in estimates.items()]
            draw_intervals(axes, rows)
            axes.set_title(TITLES[key], fontsize="medium")
            axes.xaxis.set_major_locator(MaxNLocator(3))
        figure.supxlabel(f"normalised score; bars: {AGGREGATE_METHOD}", fontsize="small")
        return figure

    def profiles(self) -> Figure:
        scores = {name: tasks for name, tasks in self._analysis.normalised.items() if name in self.styles}
        everything = np.concatenate([task for tasks in scores.values() for task in tasks])
        # A few games far above human would squeeze all else to the left.
        thresholds = np.linspace(min(0, everything.min()) - 0.05, min(8, max(1, everything.max())) + 0.05, 400)
        bands = f"bands: pointwise {INTERVAL_METHOD}, stratified by task"
        figure, below = self.with_legend({name: self._marked(name) for name in scores}, bands)
        axes = figure.subplots()
        for name, tasks in scores.items():
            profile, style = performance_profile(tasks, thresholds, self._analysis.looks), self.styles[name]
            axes.plot(thresholds, profile.share, color=style.colour, linestyle=style.dashes)
            if profile.low is not None and profile.high is not None:
                axes.fill_between(thresholds, profile.low, profile.high, color=style.colour, alpha=0.12, linewidth=0)
        axes.set(xlabel="normalised score", ylabel="share of runs above it", xmargin=0, ylim=(-0.02, 1.02))
        tidy(axes)
        set_margins(figure, below, 0.97)
        return figure

    def improvement(self) -> Figure | None:
        across_tasks = [each for each in self._analysis.comparisons if each.task is None]
        pairs = [each for each in across_tasks if {each.first, each.second} <= self.styles.keys()]
        if not pairs:
            return None
        figure = Figure(figsize=(WIDTH, 0.9 + 0.32 * len(pairs)), layout="constrained")
        axes = figure.subplots()
        labels = [f"{each.first} over {each.second}" + (" (runs missing)" if each.lacks_runs else "") for each in pairs]
        colours = [self.styles[each.first].colour for each in pairs]
        draw_intervals(axes, list(zip(labels, (each.effect for each in pairs), colours, strict=True)))
        axes.axvline(0.5, color="grey", linestyle=":", linewidth=1)
        axes.set(xlabel="probability of improvement; bars: 95% Brunner-Munzel t interval", xlim=(-0.02, 1.02))
        return figure

    def _marked(self, algorithm: str) -> str:
        """A figure is often shown without its table."""
        runs, diverged = self._analysis.runs_across_tasks(algorithm), self._analysis.diverged_across_tasks(algorithm)
        facts = ([] if runs.are_all_there else [f"{runs} runs"]) + ([f"{diverged} diverged"] if diverged else [])
        return f"{algorithm} ({', '.join(facts)})" if facts else algorithm

    def with_legend(self, labels: Mapping[str, str], method: str) -> tuple[Figure, float]:
        """`labels` is by algorithm. Also returns the share of the height that the legend and the axis labels take."""
        texts = [*map(literal, labels.values())]
        columns = max(1, min(len(texts), 110 // (8 + max(map(len, texts)))))
        height, legend_height = 3.6, 0.3 + 0.22 * math.ceil(len(texts) / columns)
        figure = Figure(figsize=(WIDTH, height + legend_height))
        styles = [self.styles[name] for name in labels]
        handles = [Line2D([], [], color=style.colour, linestyle=style.dashes) for style in styles]
        look: dict[str, Any] = {"frameon": False, "borderaxespad": 0.2, "title_fontsize": "x-small"}
        figure.legend(handles, texts, loc="lower center", ncols=columns, title=method, **look)
        return figure, (legend_height + 0.5) / (height + legend_height)


def _label(cell: Cell) -> str:
    facts = [f"n = {cell.seeds}"] if cell.counted else [f"n = {len(cell.curves)}", "unfinished"]
    if cell.diverged:
        facts.append(f"{cell.diverged} diverged")
    if borrowed := cell.mean_of(lambda row: row.borrowed_steps):
        facts.append(f"+{EngFormatter(places=0, sep='')(borrowed)} borrowed steps")
    return f"{cell.algorithm} ({', '.join(facts)})"


def _is_near(axes: Axes, score: float) -> bool:
    low, high = axes.dataLim.intervaly
    return bool(low - (high - low) <= score <= high + (high - low))


def _draw_seeds(axes: Axes, cell: Cell, axis: Axis, style: Style) -> None:
    if cell.diverged:  # so that the limits hold what those count as
        axes.update_datalim([(0, cell.condition.score_of_divergence or 0.0)])
    if not (runs := [run for run in cell.runs if len(run.curve.steps) > 1]):
        return
    lines = [np.column_stack([getattr(run.curve, axis), run.curve.scores]) for run in runs]
    dashes = ["-" if run.row.state == "done" else ":" for run in runs]
    faint = min(0.4, 1.5 / math.sqrt(len(lines) * 5))
    axes.add_collection(LineCollection(lines, colors=style.colour, linewidths=0.7, linestyles=dashes, alpha=faint))
    if ends := [line[-1] for line, run in zip(lines, runs, strict=True) if run.row.state == "failed"]:
        axes.plot(*np.transpose(ends), "x", color=style.colour)


def _draw_mean(axes: Axes, cell: Cell, axis: Axis, style: Style) -> None:
    if cell.curves:
        curve = mean_curve(cell.curves, axis, cell.condition.looks)
        axes.plot(curve.x, curve.mean, color=style.colour, linestyle=style.dashes, linewidth=1.8)
        if (band := curve.band(cell.condition.score_range)) is not None:
            axes.fill_between(curve.x, *band, color=style.colour, alpha=0.13, linewidth=0)
