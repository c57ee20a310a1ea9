"""What all figures share: colours, literal text, axes, intervals, and writing files."""

import io
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Final, Literal

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rlathlon.reports.statistics.summary import Estimate

WIDTH = 9.0  # inches
# Okabe and Ito's colours, which stay apart for the colour-blind. Further series repeat them with other dashes.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_DASHES: Final = ("-", "--", "-.")
MOST_SERIES = len(COLOURS) * len(_DASHES)


@dataclass(frozen=True)
class Style:
    colour: str
    dashes: Literal["-", "--", "-."]

    @classmethod
    def number(cls, index: int) -> "Style":
        return cls(COLOURS[index % len(COLOURS)], _DASHES[index // len(COLOURS) % len(_DASHES)])


def literal(text: object, longest: int = 60) -> str:
    """Matplotlib would read dollars as mathematics."""
    text = str(text)
    short = text if len(text) <= longest else f"{text[: longest // 2 - 1]}…{text[-longest // 2 :]}"
    return short.replace("$", r"\$")


def rendered(figure: Figure, kind: str) -> bytes:
    """`kind` is png or pdf. Fonts go in as TrueType, because publishers refuse Type 3."""
    options = {"metadata": {"CreationDate": None}} if kind == "pdf" else {"pil_kwargs": {"compress_level": 3}}
    # The warnings are of letters that the font lacks.
    with warnings.catch_warnings(action="ignore"), matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(content := io.BytesIO(), format=kind, dpi=120, **options)
    return content.getvalue()


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))


def set_margins(figure: Figure, bottom: float, top: float) -> None:
    """For one row of panels, once they are drawn. A layout engine would double the time of a report."""
    axis = figure.axes[0].yaxis
    longest = max(map(len, axis.get_major_formatter().format_ticks([*axis.get_majorticklocs()])))
    left, right = 0.42 + 0.09 * longest, 0.3  # inches: a digit is 0.09 wide, and a last tick's label sticks out
    figure.subplots_adjust(left / WIDTH, bottom, 1 - right / WIDTH, top, wspace=0.11)


def draw_intervals(axes: Axes, rows: Sequence[tuple[str, Estimate, str]]) -> None:
    for place, (_, estimate, colour) in enumerate(rows):
        if estimate.low is not None and estimate.high is not None:
            ends = [estimate.low, estimate.high]
            axes.plot(ends, [place] * 2, color=colour, linewidth=10, alpha=0.45, solid_capstyle="butt")
        else:  # a bare tick would read as an interval of no width
            side = -1 if estimate.value > 0.7 else 1
            look: dict[str, Any] = {"ha": "right" if side < 0 else "left", "va": "center", "fontsize": "x-small"}
            axes.annotate("no interval", (estimate.value, place), (6 * side, 0), textcoords="offset points", **look)
        axes.plot(estimate.value, place, "|", color=colour, markersize=14, markeredgewidth=2)
    axes.set_yticks(range(len(rows)), [literal(name, 50) for name, _, _ in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", alpha=0.3)
