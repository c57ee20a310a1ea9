"""A study's figures, as PNG."""

import itertools
import math
from collections.abc import Sequence

import optuna
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from optuna.trial import FrozenTrial

from rlathlon.reports.figures.drawing import literal, rendered
from rlathlon.reports.figures.styles import COLOURS
from rlathlon.tuning.conclusion.importance import importances
from rlathlon.tuning.records import score_of, trial_record
from rlathlon.tuning.result import StudyResult
from rlathlon.tuning.spaces.dimensions import Choices, Dimension
from rlathlon.tuning.spaces.space import Space

_POINTS, _BEST, _OTHERS = *COLOURS[:2], "#888888"
_MARKS = {"pruned": "|", "diverged": "v", "failed": "x"}


def draw_plots(study: optuna.Study, space: Space, result: StudyResult, score_name: str) -> dict[str, bytes]:
    """By file name."""
    trials = study.get_trials(deepcopy=False)
    scored = [trial for trial in trials if score_of(trial) is not None]
    figures = {
        "history.png": _history(trials, result, score_name),
        "importance.png": _importance(scored),
        "slices.png": _slices(trials, space, result, score_name),
    }
    if len(result.objective) > 1:
        figures["front.png"] = _front(scored, result, score_name)
    return {name: rendered(figure, "png") for name, figure in figures.items()}


def _new_axes(height: float = 4.0) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(7, height), layout="constrained")
    return figure, figure.subplots()


def _history(trials: Sequence[FrozenTrial], result: StudyResult, score_name: str) -> Figure:
    figure, axes = _new_axes()
    scored = [trial for trial in trials if score_of(trial) is not None]
    numbers, scores = [trial.number for trial in scored], [trial.values[0] for trial in scored]
    axes.scatter(numbers, scores, s=18, color=_POINTS, label="complete")
    best = [*itertools.accumulate(scores, max)]
    axes.step([*numbers, len(trials) - 1], [*best, best[-1]], where="post", color=_BEST, label="best so far")
    for state, mark in _MARKS.items():  # along the lower edge: they have no score
        if others := [trial.number for trial in trials if trial_record(trial).state == state]:
            edge = axes.get_xaxis_transform()
            axes.plot(others, [0.02] * len(others), mark, color=_OTHERS, transform=edge, label=state)
    if (test := result.test_score) is not None:
        axes.axhline(test.value, color="black", linestyle="--", linewidth=1, label="winner on test seeds")
        if test.low is not None and test.high is not None:
            axes.axhspan(test.low, test.high, color="black", alpha=0.08, linewidth=0, label="its 95% t interval")
    axes.set(xlabel="trial", ylabel=score_name, title=literal(result.name), ymargin=0.08)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside lower center", ncols=3, frameon=False)
    return figure


def _importance(scored: Sequence[FrozenTrial]) -> Figure:
    shares = importances(scored)
    figure, axes = _new_axes(1.5 + 0.3 * len(shares))
    axes.barh([*map(literal, reversed(shares))], [*reversed(shares.values())], color=_POINTS)
    title = f"PED-ANOVA over {len(scored)} complete trials" if shares else "Too few different scores to tell"
    axes.set(xlabel="importance", title=title)
    return figure


def _slices(trials: Sequence[FrozenTrial], space: Space, result: StudyResult, score_name: str) -> Figure:
    columns = min(4, len(space.dimensions))
    rows = math.ceil(len(space.dimensions) / columns)
    figure = Figure(figsize=(1 + 3 * columns, 0.6 + 2.6 * rows), layout="constrained")
    grid = figure.subplots(rows, columns, sharey=True, squeeze=False)
    for axes, dimension in itertools.zip_longest(grid.flat, space.dimensions):
        if dimension is None:
            axes.remove()
        else:
            _slice(axes, dimension, trials, trials[result.best_trial or 0])
    figure.supylabel(score_name, fontsize="medium")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    return figure


def _slice(axes: Axes, dimension: Dimension, trials: Sequence[FrozenTrial], best: FrozenTrial) -> None:
    def place(trial: FrozenTrial) -> float:
        point = trial.params[dimension.name]
        if isinstance(dimension, Choices):
            return dimension.grid().index(point)
        return float(2**point if dimension.powers_of_two else point)

    scored = [trial for trial in trials if score_of(trial) is not None]
    axes.scatter([*map(place, scored)], [trial.values[0] for trial in scored], s=14, color=_POINTS, label="complete")
    axes.scatter([place(best)], [best.values[0]], s=90, marker="*", color=_BEST, label="winner")
    if others := [place(trial) for trial in trials if score_of(trial) is None]:
        edge = axes.get_xaxis_transform()
        axes.plot(others, [0.03] * len(others), "|", color=_OTHERS, transform=edge, label="pruned, diverged or failed")
    if isinstance(dimension, Choices):
        labels = [literal(point, 24) for point in dimension.grid()]
        axes.set_xticks(range(len(labels)), labels, rotation=30 if len("".join(labels)) > 32 else 0)
        axes.set(xlim=(-0.5, len(labels) - 0.5), xlabel=literal(dimension.key))
    else:
        axes.set_xlabel(literal(dimension.written_key))
        if dimension.log or dimension.powers_of_two:
            axes.set_xscale("log", base=2 if dimension.powers_of_two else 10)
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter("{x:g}" if dimension.high < 20 * dimension.low else "")
            axes.tick_params(axis="x", which="minor", labelsize=6)
    axes.set_ymargin(0.1)


def _front(scored: Sequence[FrozenTrial], result: StudyResult, score_name: str) -> Figure:
    figure, axes = _new_axes()
    axes.scatter([t.values[1] for t in scored], [t.values[0] for t in scored], s=18, color=_POINTS, label="complete")
    front = [trial for number in result.front for trial in scored if trial.number == number]
    costs, scores = [trial.values[1] for trial in front], [trial.values[0] for trial in front]
    axes.step(costs, scores, "o-", where="post", color=_BEST, label="front, with trial numbers")
    for trial, cost, score in zip(front, costs, scores, strict=True):
        axes.annotate(str(trial.number), (cost, score), xytext=(-4, 5), textcoords="offset points", ha="right")
    axes.set(xlabel="CPU seconds a run", ylabel=score_name, title=literal(result.name), xmargin=0.08, ymargin=0.08)
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    return figure
