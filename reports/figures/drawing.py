"""What all figures share: sizes, literal text, axes, intervals, and writing files."""

import io
import textwrap
import warnings
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from rlathlon.reports.statistics.summary import Estimate
from rlathlon.reports.table_formats import Value

DPI = 150
# In inches. NARROW can be read on a telephone. The last two are those of a paper in two columns.
NARROW, WIDTH, COLUMN, PAGE = 5.0, 9.0, 3.25, 6.75


class Drawn(NamedTuple):
    """A figure has no caption in it, because a paper sets its own."""

    figure: Figure
    caption: str
    data: Sequence[Mapping[str, Value]]  # all that it shows, as the rows of a table


def literal(text: object, longest: int = 60) -> str:
    """Matplotlib would read dollars as mathematics."""
    text = str(text)
    short = text if len(text) <= longest else f"{text[: longest // 2 - 1]}…{text[-longest // 2 :]}"
    return short.replace("$", r"\$")


def wrapped(text: str, width: int) -> str:
    """`literal`, in at most two lines."""
    first, *rest = textwrap.wrap(text, width) or [""]
    second = text.removeprefix(first).strip() if rest else ""
    return "\n".join(literal(line, width) for line in (first, second) if line)


def rendered(figure: Figure, kind: str) -> bytes:
    """`kind` is png or pdf. Fonts go in as TrueType, because publishers refuse Type 3."""
    options = {"metadata": {"CreationDate": None}} if kind == "pdf" else {"pil_kwargs": {"compress_level": 3}}
    # The warnings are of letters that the font lacks.
    with warnings.catch_warnings(action="ignore"), matplotlib.rc_context({"pdf.fonttype": 42}):
        figure.savefig(content := io.BytesIO(), format=kind, dpi=DPI, **options)
    figure.set_layout_engine("none")  # it has done its work, which takes as long as drawing
    return content.getvalue()


def tidy(axes: Axes) -> None:
    axes.spines[["top", "right"]].set_visible(False)
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(6, steps=[1, 2, 2.5, 5, 10]))


def draw_intervals(axes: Axes, rows: Sequence[tuple[str, Estimate, str]]) -> None:
    """Each row has a label, an estimate and a colour."""
    values = [estimate.value for _, estimate, _ in rows]
    for place, (_, estimate, colour) in enumerate(rows):
        if estimate.low is not None and estimate.high is not None:
            ends = [estimate.low, estimate.high]
            axes.plot(ends, [place] * 2, color=colour, linewidth=10, alpha=0.45, solid_capstyle="butt")
        else:  # a bare tick would read as an interval of no width
            side = -1 if estimate.value > (min(values) + max(values)) / 2 or estimate.value == 1 else 1
            look: dict[str, Any] = {"ha": "right" if side < 0 else "left", "va": "center", "fontsize": "x-small"}
            axes.annotate("no interval", (estimate.value, place), (6 * side, 0), textcoords="offset points", **look)
        axes.plot(estimate.value, place, "|", color=colour, markersize=14, markeredgewidth=2)
    axes.set_yticks(range(len(rows)), [wrapped(name, 26) for name, _, _ in rows], fontsize="small")
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.spines[["top", "right", "left"]].set_visible(False)
    axes.tick_params(axis="y", length=0)
    axes.grid(axis="x", alpha=0.3)
