"""Figures of sweeps, ablations and searches."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from rlathlon.common.settings.dotted import as_label
from rlathlon.common.settings.quantities import number
from rlathlon.reports.figures.drawing import NARROW, WIDTH, Drawn, draw_intervals, literal, tidy
from rlathlon.reports.figures.styles import Style
from rlathlon.reports.searches import Search
from rlathlon.reports.statistics.comparisons import Comparison
from rlathlon.reports.statistics.summary import INTERVAL_METHOD, Estimate, mean_estimate
from rlathlon.reports.sweeps import Point
from rlathlon.reports.table_formats import Value

Series = Mapping[str, Sequence[Point]]  # by algorithm. All have the same keys
_PANELS_IN_A_ROW, _MOST_THIN_LINES, _MOST_NUMBERS, _MOST_TICKS = 3, 12, 100, 12
_OTHER = Style("#888888")


def _panels(count: int, height: float, *, sharey: bool) -> tuple[Figure, list[Axes]]:
    rows, columns = -(-count // _PANELS_IN_A_ROW), min(count, _PANELS_IN_A_ROW)
    figure = Figure(figsize=(WIDTH if columns > 1 else NARROW, 0.5 + height * rows), layout="constrained")
    panels = list(figure.subplots(rows, columns, sharey=sharey, squeeze=False).ravel())
    for spare in panels[count:]:
        spare.remove()
    return figure, panels[:count]


def _values(series: Series, key: str) -> list[str]:
    """Numbers rise, and anything else keeps the file's order."""
    given = [point.settings[key] for points in series.values() for point in points]
    are_numbers = all(type(value) in (int, float) for value in given)
    return list(dict.fromkeys(map(as_label, sorted(given) if are_numbers else given)))


def _label_axis(axes: Axes, which: str, key: str, values: Sequence[str]) -> None:
    axis, step = getattr(axes, f"{which}axis"), -(-len(values) // _MOST_TICKS)
    is_tight = which == "x" and sum(map(len, values[::step])) > 28
    slant = {"rotation": 30, "ha": "right", "rotation_mode": "anchor"} if is_tight else {}
    axis.set_ticks(range(0, len(values), step), [literal(value, 20) for value in values[::step]], **slant)
    axis.set_label_text(literal(key, 40))


def _averaged(points: Sequence[Point]) -> Estimate | None:
    """Seed by seed over these cells, for the seeds that all of them have."""
    scores = [point.cell.scores_by_seed() for point in points]
    seeds = [seed for seed in (scores[0] if scores else ()) if all(seed in each for each in scores)]
    condition = points[0].cell.condition if points else None
    means = [fmean(each[seed] for each in scores) for seed in seeds]
    return mean_estimate(means, condition.score_range, condition.looks) if condition else None


def against_settings(title: str, series: Series, styles: Mapping[str, Style]) -> Drawn:
    """A panel for each key, with the mean over the other keys."""
    data: list[dict[str, Value]] = []
    keys = list(next(iter(series.values()))[0].settings)
    figure, panels = _panels(len(keys), 3.0, sharey=True)
    for axes, key in zip(panels, keys, strict=True):
        values = _values(series, key)
        for index, (name, points) in enumerate(series.items()):
            style, shift = styles.get(name, _OTHER), 0.2 * ((index + 0.5) / len(series) - 0.5)
            if len(series) == 1 and len(keys) > 1:
                _draw_each_combination(axes, points, key, values, style)
            found = [_averaged([each for each in points if as_label(each.settings[key]) == value]) for value in values]
            drawn = [(place + shift, estimate) for place, estimate in enumerate(found) if estimate]
            data += [
                {"algorithm": name, "setting": key, "value": x, "score": y}
                for x, y in zip(values, found, strict=True)
                if y
            ]
            look: dict[str, Any] = style.line | {"label": literal(name)}
            axes.plot([x for x, _ in drawn], [estimate.value for _, estimate in drawn], **look)
            for x, estimate in (each for each in drawn if each[1].low is not None):
                axes.plot([x, x], [estimate.low, estimate.high], color=style.colour, alpha=0.5)  # type: ignore[arg-type]
        tidy(axes)
        _label_axis(axes, "x", key, values)
        axes.set_xlim(-0.4, len(values) - 0.6)
    for axes in panels[::_PANELS_IN_A_ROW]:
        axes.set_ylabel("final score")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    caption = f"{title}: the final score against each setting, on all seeds. Bars: {INTERVAL_METHOD}."
    caption += " Each panel is averaged over the other settings." * (len(keys) > 1)
    return Drawn(figure, caption + " Thin lines are single combinations." * (len(series) == 1 < len(keys)), data)


def _draw_each_combination(axes: Axes, points: Sequence[Point], key: str, values: list[str], style: Style) -> None:
    lines = defaultdict(list)
    for settings, cell in points:
        if cell.score is not None:
            others = as_label({other: value for other, value in settings.items() if other != key})
            lines[others].append((values.index(as_label(settings[key])), cell.score.value))
    for line in lines.values() if len(lines) <= _MOST_THIN_LINES else ():
        axes.plot(*zip(*sorted(line), strict=True), color=style.colour, linewidth=0.7, alpha=0.3)


def heat_maps(title: str, series: Series, chosen: Collection[Point]) -> Drawn | None:
    """For two keys: a panel for each algorithm, on one scale."""
    keys = list(next(iter(series.values()))[0].settings)
    means = [point.cell.score.value for points in series.values() for point in points if point.cell.score]
    if len(keys) != 2 or not means:
        return None
    across, down = (_values(series, key) for key in keys)
    figure, panels = _panels(len(series), min(6.0, 1.4 + 0.45 * len(down)), sharey=True)
    for axes, (name, points) in zip(panels, series.items(), strict=True):
        table = np.full((len(down), len(across)), np.nan)
        for point in points:
            x, y = (
                values.index(as_label(point.settings[key])) for values, key in zip((across, down), keys, strict=True)
            )
            if point.cell.score is not None:
                table[y, x] = point.cell.score.value
                if table.size <= _MOST_NUMBERS:
                    is_dark = table[y, x] - min(means) <= 0.6 * (max(means) - min(means))
                    axes.text(
                        x, y, number(table[y, x]), ha="center", va="center", color="w" if is_dark else "k", size="small"
                    )
            if any(point is each for each in chosen):
                axes.add_patch(Rectangle((x - 0.47, y - 0.47), 0.94, 0.94, fill=False, color="#d55e00", linewidth=2.5))
        image = axes.imshow(table, vmin=min(means), vmax=max(means) + 1e-9, origin="lower", aspect="auto")
        axes.set_title(literal(name, 40), fontsize="medium")
        _label_axis(axes, "x", keys[0], across)
    for axes in panels[::_PANELS_IN_A_ROW]:
        _label_axis(axes, "y", keys[1], down)
    figure.colorbar(image, ax=panels, label="final score")
    data: list[dict[str, Value]] = [
        {
            "algorithm": name,
            **{f"swept {key}": as_label(x) for key, x in point.settings.items()},
            "score": point.cell.score,
        }
        for name, points in series.items()
        for point in points
    ]
    return Drawn(
        figure, f"{title}: the mean final score of each cell, on all seeds. A frame marks one that was chosen.", data
    )


def ablations(comparisons: Sequence[Comparison], styles: Mapping[str, Style], score: str) -> Drawn | None:
    """On one task."""
    if not comparisons:
        return None
    figure = Figure(figsize=(NARROW, 0.8 + 0.36 * len(comparisons)), layout="constrained")
    axes = figure.subplots()
    draw_intervals(axes, [(each.first, each.effect, styles.get(each.first, _OTHER).colour) for each in comparisons])
    axes.axvline(0, color="grey", linestyle=":", linewidth=1)
    wholes = list(dict.fromkeys(each.second for each in comparisons))
    beside = literal(wholes[0]) if len(wholes) == 1 else "its reference algorithm"
    figure.supxlabel(f"{score} minus that of {beside}", fontsize="medium")
    caption = f"Each variant on {comparisons[0].task}, against its reference algorithm. Bars: corrected 95% intervals."
    return Drawn(
        figure, caption, [{"A": each.first, "B": each.second, "difference": each.effect} for each in comparisons]
    )


def search_progress(searches: Sequence[Search], styles: Mapping[str, Style]) -> Drawn | None:
    """A panel for each set of tasks that was tuned on."""
    if not searches:
        return None
    groups = list(dict.fromkeys(search.tasks for search in searches))
    figure, panels = _panels(len(groups), 3.0, sharey=False)
    for axes, tasks in zip(panels, groups, strict=True):
        for search in (search for search in searches if search.tasks == tasks):
            style, best = styles.get(search.algorithm, _OTHER), np.array(search.best_so_far(), float)
            look: dict[str, Any] = style.line | {"label": literal(search.algorithm), "markersize": 3}
            axes.step(range(1, len(best) + 1), best, where="post", **look)
        is_normalised = len(search.record.description["tasks"]) > 1
        axes.set(xlabel="trials", ylabel=f"best {'normalised ' * is_normalised}tuning score so far")
        axes.set_title(literal(tasks, 45), fontsize="medium")
        tidy(axes)
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    data: list[dict[str, Value]] = [
        {"algorithm": search.algorithm, "tasks": search.tasks, "trials": count, "best": best}
        for search in searches
        for count, best in enumerate(search.best_so_far(), 1)
    ]
    caption = "The best score on the tuning seeds, against the trials spent. The test scores are from other seeds."
    return Drawn(figure, caption, data)
