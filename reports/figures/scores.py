"""The figures across tasks."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rlathlon.reports.analysis import Analysis
from rlathlon.reports.figures.curves import MOST_BANDS
from rlathlon.reports.figures.drawing import NARROW, Drawn, draw_intervals, literal
from rlathlon.reports.figures.panels import Panels
from rlathlon.reports.figures.styles import Style
from rlathlon.reports.statistics.aggregates import AGGREGATE_METHOD, performance_profile
from rlathlon.reports.statistics.comparisons import IMPROVEMENT_METHOD, Comparison
from rlathlon.reports.table_formats import Value
from rlathlon.reports.tables import TITLES

_MOST_PAIRS = 15


def aggregates(analysis: Analysis, styles: Mapping[str, Style]) -> Drawn:
    estimates = {name: found for name, found in analysis.aggregates.items() if name in styles}
    keys = list(next(iter(estimates.values())))
    rows = -(-len(keys) // 2)
    figure = Figure(figsize=(NARROW, 0.3 + rows * (0.65 + 0.27 * len(estimates))), layout="constrained")
    panels = figure.subplots(rows, 2, sharey=True, gridspec_kw={"wspace": 0.12, "hspace": 0.08}).ravel()
    for axes, key in zip(panels, keys, strict=False):
        draw_intervals(
            axes, [(_marked(analysis, name), own[key], styles[name].colour) for name, own in estimates.items()]
        )
        axes.set_title(TITLES[key], fontsize="medium")
        axes.xaxis.set_major_locator(MaxNLocator(3))
    for spare in panels[len(keys) :]:
        spare.remove()
    figure.supxlabel("normalised score", fontsize="medium")
    caption = f"Normalised scores over {len(analysis.common)} tasks. Bars: {AGGREGATE_METHOD}."
    caption += " A lower optimality gap is better."
    data: list[dict[str, Value]] = [{"algorithm": name, **own} for name, own in estimates.items()]
    return Drawn(figure, caption, data)


def profiles(analysis: Analysis, styles: Mapping[str, Style]) -> Drawn:
    scores = {name: tasks for name, tasks in analysis.normalised.items() if name in styles}
    everything = np.concatenate([task for tasks in scores.values() for task in tasks])
    # A few games far above human would squeeze all else to the left.
    thresholds = np.linspace(min(0, everything.min()) - 0.05, min(8, max(1, everything.max())) + 0.05, 400)
    panels, has_bands, data = Panels([""], NARROW, 1, 10), len(scores) <= MOST_BANDS, list[dict[str, Value]]()
    [axes] = panels.axes
    for index, (name, tasks) in enumerate(scores.items()):
        profile, style = performance_profile(tasks, thresholds, analysis.looks), styles[name]
        marks = (80 * index // len(scores), 80)
        axes.plot(thresholds, profile.share, linewidth=1.4, markersize=4, markevery=marks, **style.line)
        if has_bands and profile.low is not None and profile.high is not None:
            axes.fill_between(thresholds, profile.low, profile.high, color=style.colour, alpha=0.12, linewidth=0)
        ends = ([None] * len(thresholds) if end is None else end.tolist() for end in (profile.low, profile.high))
        points = zip(thresholds.tolist(), profile.share.tolist(), *ends, strict=True)
        data += [{"algorithm": name, "score": x, "share": y, "low": low, "high": high} for x, y, low, high in points]
    axes.set_ylim(-0.02, 1.02)
    legend = {_marked(analysis, name): styles[name] for name in scores}
    bands = " Bands: pointwise 95% Student's t interval over seeds, stratified by task. They vanish where all agree."
    figure = panels.finish("normalised score", "share of runs above it", legend)
    return Drawn(figure, "Performance profiles." + bands * has_bands, data)


def improvement(analysis: Analysis, styles: Mapping[str, Style]) -> Drawn | None:
    pairs = [each for each in analysis.comparisons if each.task is None and {each.first, each.second} <= styles.keys()]
    if not pairs:
        return None
    beside = analysis.baseline
    if beside is None and len(pairs) > _MOST_PAIRS:
        beside = max(analysis.aggregates, key=lambda name: analysis.aggregates[name]["iqm"].value)
    pairs = [
        each.flipped() if each.first == beside else each for each in pairs if beside in (None, each.first, each.second)
    ] or pairs
    is_beside_one = all(each.second == beside for each in pairs)

    def label(each: Comparison) -> str:
        return each.first + f" over {each.second}" * (not is_beside_one) + " (runs missing)" * each.lacks_runs

    figure = Figure(figsize=(NARROW, 0.8 + 0.32 * len(pairs)), layout="constrained")
    axes = figure.subplots()
    draw_intervals(axes, [(label(each), each.effect, styles[each.first].colour) for each in pairs])
    axes.axvline(0.5, color="grey", linestyle=":", linewidth=1)
    axes.set_xlim(-0.02, 1.02)
    figure.supxlabel(literal("probability of improvement" + f" over {beside}" * is_beside_one), fontsize="medium")
    caption = (
        f"The probability that a run of one algorithm beats a run of another, on a random task. Bars: "
        f"{IMPROVEMENT_METHOD}, corrected for all comparisons. There is no interval if their runs overlap on no task."
    )
    return Drawn(figure, caption, [{"A": each.first, "B": each.second, "probability": each.effect} for each in pairs])


def _marked(analysis: Analysis, algorithm: str) -> str:
    """A figure is often shown without its table."""
    runs, diverged = analysis.runs_across_tasks(algorithm), analysis.diverged_across_tasks(algorithm)
    facts = ([] if runs.are_all_there else [f"{runs} runs"]) + ([f"{diverged} diverged"] if diverged else [])
    return f"{algorithm} ({', '.join(facts)})" if facts else algorithm
