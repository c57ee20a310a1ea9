"""A grid of panels with one legend below it. Its margins are worked out here, at half the time of a layout engine."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import EngFormatter, FuncFormatter, MaxNLocator, NullLocator

from rlathlon.reports.figures.drawing import literal, wrapped
from rlathlon.reports.figures.styles import Style

_POINT = 1 / 72  # inches
_LETTER = 0.64  # of the type's size: the width of a digit, which few texts pass on average


class Panels:
    """Draw into `axes`, and then call `finish`."""

    def __init__(self, titles: Sequence[str], width: float, columns: int, size: float, shape: float = 0.62) -> None:
        """`size` is that of the type, in points. `shape` is a panel's height beside its width."""
        self._titles, self._width, self._size, self._shape = titles, width, size, shape
        self._columns, self._is_shared = min(columns, len(titles)), False
        self._line, self._letter = 1.25 * size * _POINT, _LETTER * size * _POINT
        self.figure = Figure(figsize=(width, 1))
        self.axes: list[Axes] = [self.figure.add_axes((0, 0, 1, 1)) for _ in titles]
        self.line_width = size / 6.5
        room = width / self._columns / self._letter
        for axes in self.axes:
            axes.spines[["top", "right"]].set_visible(False)
            axes.tick_params(labelsize=size - 0.5, length=size / 3.5, pad=size / 5)
            axes.set_xmargin(0)
            axes.xaxis.set_major_locator(MaxNLocator(max(2, min(6, int(room / 8))), steps=[1, 2, 2.5, 5, 10]))
            axes.yaxis.set_major_locator(MaxNLocator(5 if room > 30 else 4, steps=[1, 2, 2.5, 5, 10]))
            for axis in (axes.xaxis, axes.yaxis):
                axis.set_major_formatter(FuncFormatter(_tick))

    def share_scales(self) -> None:
        """Only the outer panels then have ticks, which take most of the time of drawing."""
        right = max(axes.get_xlim()[1] for axes in self.axes)
        for index, axes in enumerate(self.axes):
            axes.set_xlim(right=right)
            if index % self._columns:
                axes.yaxis.set_major_locator(NullLocator())
            if index + self._columns < len(self.axes):
                axes.xaxis.set_major_locator(NullLocator())
        self._is_shared = True

    def finish(self, across: str, up: str, legend: Mapping[str, Style]) -> Figure:
        """`across` and `up` name the axes."""
        line, letter, columns = self._line, self._letter, self._columns
        rows = math.ceil(len(self.axes) / columns)
        ticks = (_tick(place) for axes in self.axes for place in axes.yaxis.get_majorticklocs())
        before, after = (max(map(len, ticks)) + 1) * letter, 2.2 * letter  # a last tick's label sticks out
        first = 1.3 * line  # where the first column's slot begins
        if self._is_shared:
            first, before = first + before - letter, letter
        slot = (self._width - first) / columns
        titles = [wrapped(title, int(slot / letter)) for title in self._titles]
        above = line * (0.65 + max(title.count("\n") + bool(title) for title in titles))
        wide, below = slot - before - after, 0.0 if self._is_shared else 1.3 * line
        tall, foot = self._shape * wide, self._legend(legend) + 2.6 * line - below
        height = foot + rows * (above + tall + below)
        self.figure.set_size_inches(self._width, height)
        for index, (axes, title) in enumerate(zip(self.axes, titles, strict=True)):
            row, column = divmod(index, columns)
            left, bottom = first + column * slot + before, foot + (rows - 1 - row) * (above + tall + below) + below
            axes.set_position((left / self._width, bottom / height, wide / self._width, tall / height))
            middle = 0.5 if max(map(len, title.split("\n"))) * letter < wide else (slot / 2 - before) / wide
            axes.set_title(title, fontsize=self._size, pad=self._size * 0.6, x=middle, y=1)
        centre = (first + before + self._width - after) / 2 / self._width
        self.figure.supxlabel(literal(across), x=centre, y=(foot + below - 2.35 * line) / height, fontsize=self._size)
        label = literal(up, max(12, int((height - foot) / letter * 1.25)))
        self.figure.supylabel(label, x=0.1 * line / self._width, y=(foot + height) / 2 / height, fontsize=self._size)
        return self.figure

    def _legend(self, styles: Mapping[str, Style]) -> float:
        """Returns its height."""
        if not styles:
            return 0.0
        room = self._width / self._letter
        texts = [wrapped(text, int(room) - 6) for text in styles]
        widths = [0.88 * max(map(len, text.split("\n"))) + 6.5 for text in texts]  # in letters, with line and gap

        def fits(rows: int) -> bool:  # Matplotlib fills the columns evenly, from the left
            return sum(map(max, np.array_split(widths, math.ceil(len(texts) / rows)))) <= room

        rows = next(filter(fits, range(1, len(texts))), len(texts))
        look = {"linewidth": self.line_width, "markersize": self._size / 2}
        handles = [Line2D([], [], **look, **style.line) for style in styles.values()]  # type: ignore[arg-type]
        self.figure.legend(
            handles, texts, loc="lower center", ncols=math.ceil(len(texts) / rows), frameon=False, fontsize=self._size,
            borderaxespad=0, borderpad=0.2, labelspacing=0.25, columnspacing=1.0, handlelength=2.6, handletextpad=0.4,
        )  # fmt: skip
        lines = min(2 * rows, rows + sum("\n" in text for text in texts))
        return (lines + 0.5) * self._line


def _tick(value: float, place: object = None) -> str:
    if abs(value) >= 10_000:
        return str(EngFormatter(sep="").format_eng(value))
    return f"{round(value, 12) + 0:.6g}".replace("-", "\N{MINUS SIGN}")
