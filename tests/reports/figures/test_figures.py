"""Figures whose margins are worked out by us have room for their labels, and their looks can be told apart."""

from itertools import combinations

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from benchmarks.made_up import made_up_run, made_up_suite
from rlathlon.reports.analysis import Analysis
from rlathlon.reports.figures.curves import CurveFigures
from rlathlon.reports.figures.styles import styles_of
from rlathlon.reports.statistics.curves import Curve


def labels_of(axis):
    low, high = axis.get_view_interval()
    return [tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high]


@pytest.mark.parametrize(
    ("budget", "worst", "best", "algorithms"),
    [
        (1000, 0, 1, 1),
        (100_000, -1000, 250, 12),
        (12_500, -0.0125, 0, 2),
        (50_000_000, -18_000, 0, 2),
        (125_000, -900_000, 900_000, 2),
    ],
)
def test_no_label_touches_another_or_is_cut_off(store, budget, worst, best, algorithms):
    runs = [
        made_up_run(
            store, task, f"algorithm {number}" + " with a long name" * (number == 1), 0, [worst, best], budget=budget
        )
        for task in ("classic/Pendulum", "classic/MountainCarContinuous", "classic/Acrobot")
        for number in range(algorithms)
    ]
    made_up_suite(store, "s", runs)
    analysis = Analysis(store, ["s"])
    curves = CurveFigures(analysis, styles_of(analysis))
    for figure, _, _ in (curves.of_task("classic/Pendulum"), curves.for_a_page(), curves.for_a_column()):
        FigureCanvasAgg(figure).draw()
        texts = [text for axes in figure.axes for text in (axes.title, *labels_of(axes.xaxis), *labels_of(axes.yaxis))]
        texts += [*figure.texts, *(text for legend in figure.legends for text in legend.get_texts())]
        boxes = [(text.get_text(), text.get_window_extent()) for text in texts if text.get_text()]
        assert len(boxes) > 8
        assert [name for name, box in boxes if (box.min < 0).any() or (box.max > figure.bbox.max).any()] == []
        assert [(one, other) for (one, a), (other, b) in combinations(boxes, 2) if a.padded(-1).overlaps(b)] == []
        assert min(text.get_fontsize() for text in texts if text.get_text()) >= 7


def test_twelve_algorithms_differ_in_colour_and_in_grey_print(store):
    made_up_suite(store, "s", [made_up_run(store, "classic/CartPole", f"a{index}", 0, [9, 20]) for index in range(12)])
    styles = styles_of(Analysis(store, ["s"])).values()
    assert len({style.colour for style in styles}) == len({style.marker for style in styles}) == 12


@pytest.mark.parametrize(
    ("points", "expected"),
    [(1, [0, 6, 0, 0, 12, 3]), (3, [0, 2, 2, 4, 5, 3]), (2, [0, 3, 1.5, 3, 6.75, 3]), (99, [0, 2, 3.6, 4.2, 5, 3])],
)
def test_smoothing_is_centred_and_keeps_the_ends(points, expected):
    curve = Curve(np.arange(6.0), np.zeros(6), np.array([0.0, 6, 0, 0, 12, 3]))
    assert curve.smoothed(points).scores.tolist() == pytest.approx(expected)
