"""Robustness curves and heat maps, and the gap between a source and its target."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rlathlon.common.settings.quantities import number
from rlathlon.reports.cells import Cell
from rlathlon.reports.figures.drawing import NARROW, WIDTH, Drawn, draw_intervals, literal
from rlathlon.reports.figures.panels import Panels
from rlathlon.reports.figures.styles import Style
from rlathlon.reports.statistics.summary import INTERVAL_METHOD
from rlathlon.reports.table_formats import Exact, Value
from rlathlon.reports.variants import GridScores, is_numeric, source_gap, variant_score

_MARKS = {"source": "s", "target": "*", "trained": "*"}
_MOST_LABELLED_CELLS, _MOST_TICKS = 49, 8
# Where a domain lies on the grid, by its name: a value for each option.
Places = Mapping[str, tuple[float, ...]]


def gap_figure(styles: Mapping[str, Style], cells: Sequence[Cell]) -> Drawn | None:
    cells = [cell for cell in cells if cell.algorithm in styles and source_gap(cell)]
    if not cells:
        return None
    in_source, in_target = [variant_score(cell, "source") for cell in cells], [cell.score for cell in cells]
    gaps = [source_gap(cell) for cell in cells]
    panels = {"score in the source": in_source, "score in the target": in_target, "gap: source minus target": gaps}
    figure = Figure(figsize=(WIDTH, 1.3 + 0.32 * len(cells)), layout="constrained")
    source, target, gap = figure.subplots(1, 3, sharey=True)
    target.sharex(source)
    for axes, (title, estimates) in zip((source, target, gap), panels.items(), strict=True):
        pairs = zip(cells, estimates, strict=True)
        draw_intervals(axes, [(c.algorithm, each, styles[c.algorithm].colour) for c, each in pairs if each])
        axes.set_title(title, fontsize="medium")
        axes.locator_params(axis="x", nbins=4)
    gap.axvline(0, color="grey", linestyle=":", linewidth=1)
    data: list[dict[str, Value]] = [
        {"algorithm": cell.algorithm, "source": source, "target": target, "gap": gap}
        for cell, source, target, gap in zip(cells, in_source, in_target, gaps, strict=True)
    ]
    return Drawn(
        figure, f"The final models of {cells[0].condition.name} in both domains. Bars: {INTERVAL_METHOD}.", data
    )


def grid_figure(styles: Mapping[str, Style], cells: Sequence[Cell], grid: GridScores) -> Drawn | None:
    grid = GridScores(grid.names, {name: grid.scores[name] for name in styles if name in grid.scores})
    if not grid.scores:
        return None
    places = _places(cells, grid)
    figure = _curves(styles, grid, places) if len(grid.names) == 1 else _heat_maps(grid, places)
    data: list[dict[str, Value]] = [
        {
            "algorithm": name,
            **{f"option {key}": Exact(x) for key, x in zip(grid.names, point, strict=True)},
            "score": score,
        }
        for name, scores in grid.scores.items()
        for point, score in scores.items()
    ]
    caption = f"The final models of {cells[0].condition.name} over a grid of options, on the final score's episodes."
    bands = f" Bands: pointwise {INTERVAL_METHOD}, cut off at the frame."
    return Drawn(figure, caption + bands * (len(grid.names) == 1), data)


def _places(cells: Sequence[Cell], grid: GridScores) -> Places:
    protocol = next(run.spec["protocol"] for cell in cells for run in cell.done if run.spec)
    domains = {"trained": protocol["options"]}
    if "source_domain" in protocol:
        domains = {"source": protocol["source_domain"], "target": protocol["options"]}
    places = {name: tuple(options.get(key) for key in grid.names) for name, options in domains.items()}
    has_scales = all(is_numeric(grid.values(axis)) for axis in range(len(grid.names)))
    return {name: place for name, place in places.items() if has_scales and is_numeric(place)}


def _curves(styles: Mapping[str, Style], grid: GridScores, places: Places) -> Figure:
    panels = Panels([" "], NARROW, 1, 10)  # the domains are named where a title would be
    [axes], values = panels.axes, grid.values(0)
    axes.set_xmargin(0.04)
    at = dict(zip(values, values if is_numeric(values) else range(len(values)), strict=True))
    bands = []
    for name, scores in grid.scores.items():
        x, means = zip(*((at[value], scores[value,]) for value in values if (value,) in scores), strict=True)
        style = styles[name]
        axes.plot(x, [mean.value for mean in means], markersize=4, **style.line)
        bands.append((x, np.array([(mean.low, mean.high) for mean in means], float).T, style.colour))
    axes.set_ylim(axes.get_ylim())  # a band of few seeds can be many times as tall as the means' range
    for x, (low, high), colour in bands:
        axes.fill_between(x, low, high, color=colour, alpha=0.1, linewidth=0)
    for place in dict.fromkeys(places.values()):
        axes.axvline(place[0], color="grey", linestyle=":", linewidth=1)
        text = " and ".join(name for name in places if places[name] == place)
        axes.text(place[0], 1.01, text, transform=axes.get_xaxis_transform(), ha="center", color="grey", size="small")
    if not is_numeric(values):
        axes.set_xticks(range(len(values)), map(literal, values))
    return panels.finish(grid.names[0], "final model's score", {name: styles[name] for name in grid.scores})


def _heat_maps(grid: GridScores, places: Places) -> Figure:
    across, up = grid.values(0), grid.values(1)
    means = {
        name: np.array([[scores[x, y].value if (x, y) in scores else np.nan for x in across] for y in up])
        for name, scores in grid.scores.items()
    }
    lowest, highest = (float(extreme(np.array([*means.values()]))) for extreme in (np.nanmin, np.nanmax))
    columns = min(3, len(means))
    rows = math.ceil(len(means) / columns)
    height = 1 + (2.6 if columns > 2 else 3.3) * rows
    figure = Figure(figsize=(WIDTH if columns > 1 else NARROW, height), layout="constrained")
    panels = [figure.add_subplot(rows, columns, index + 1) for index in range(len(means))]
    for index, (axes, (name, table)) in enumerate(zip(panels, means.items(), strict=True)):
        image = axes.imshow(table, origin="lower", aspect="auto", vmin=lowest, vmax=highest)
        if table.size <= _MOST_LABELLED_CELLS:
            _write_numbers(axes, table, (lowest + highest) / 2)
        _mark_places(axes, places, across, up)
        for axis, values in ((axes.xaxis, across), (axes.yaxis, up)):
            ticks = range(0, len(values), math.ceil(len(values) / _MOST_TICKS))
            axis.set_ticks(ticks, [literal(values[tick], 12) for tick in ticks], fontsize="small")
        axes.set_title(literal(name, 36), fontsize="medium")
        axes.set(xlabel=literal(grid.names[0]), ylabel=literal(grid.names[1]) if index % columns == 0 else None)
    figure.colorbar(image, ax=panels, label="final model's score: mean over seeds", aspect=20 * rows)
    if (entries := panels[0].get_legend_handles_labels())[0]:
        figure.legend(*entries, loc="outside lower center", ncols=2, frameon=False)
    return figure


def _write_numbers(axes: Axes, table: np.ndarray, middle: float) -> None:
    for (row, column), mean in np.ndenumerate(table):
        if not math.isnan(mean):
            text, colour = f"{mean:,.0f}" if abs(mean) >= 100 else number(mean), "white" if mean <= middle else "black"
            axes.text(column, row, text, ha="center", va="center", color=colour, size="x-small")


def _mark_places(axes: Axes, places: Places, across: Sequence[Any], up: Sequence[Any]) -> None:
    for name, place in places.items():
        x = np.interp(place[0], across, range(len(across)), left=np.nan, right=np.nan)
        y = np.interp(place[1], up, range(len(up)), left=np.nan, right=np.nan)
        if not np.isnan(x + y):  # just above the cell's number
            style = {"color": "white", "markeredgecolor": "black", "markersize": 10 if _MARKS[name] == "*" else 6}
            axes.plot(x, y + 0.32, _MARKS[name], label=name, scalex=False, scaley=False, **style)  # type: ignore[arg-type]
