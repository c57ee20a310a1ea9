"""Figures whose margins are fixed have room for their labels."""

from itertools import combinations

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg

from benchmarks.made_up import made_up_run, made_up_suite
from rlathlon.reports.analysis import Analysis
from rlathlon.reports.figures.scores import Figures


def labels_of(axis):
    low, high = axis.get_view_interval()
    return [axis.label, *(tick.label1 for tick in axis.get_major_ticks() if low <= tick.get_loc() <= high)]


@pytest.mark.parametrize(
    ("budget", "worst", "best"),
    [(1000, 0, 1), (100_000, -1000, 250), (12_500, -0.0125, 0), (50_000_000, -18_000, 0), (125_000, -900_000, 900_000)],
)
def test_no_label_touches_another_or_is_cut_off(store, budget, worst, best):
    runs = [made_up_run(store, "classic/Pendulum", "ppo", seed, [worst, best], budget=budget) for seed in range(2)]
    made_up_suite(store, "s", runs)
    analysis = Analysis(store, ["s"])
    figure = Figures(analysis).learning_curves(analysis.cells)
    figure.axes[1].set_xlim(0, 25_000)  # a wide label at the very edge
    FigureCanvasAgg(figure).draw()
    texts = [text for axes in figure.axes for axis in (axes.xaxis, axes.yaxis) for text in labels_of(axis)]
    boxes = [(text.get_text(), text.get_window_extent()) for text in texts if text.get_visible() and text.get_text()]
    assert len(boxes) > 12
    assert [name for name, box in boxes if box.x0 < 0 or box.x1 > figure.bbox.x1] == []
    assert [(one, other) for (one, a), (other, b) in combinations(boxes, 2) if a.padded(2).overlaps(b)] == []
