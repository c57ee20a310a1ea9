"""Each algorithm's look, which is the same in every figure and in MLflow."""

import itertools
from dataclasses import dataclass
from typing import Any

from rlathlon.reports.analysis import Analysis
from rlathlon.reports.cells import cells_of
from rlathlon.reports.sweeps import find_sweeps, origins_of, with_headlines

# The first seven are Okabe and Ito's. Each further one is the farthest from all before it in CIELAB, for normal
# sight and for the three kinds of colour blindness as Machado et al. (2009) simulate them.
COLOURS = (
    "#0072b2", "#e69f00", "#000000", "#009e73", "#d55e00", "#56b4e9", "#cc79a7", "#663311", "#99bb66", "#554466",
    "#223399", "#9988ff", "#771133", "#aa5544", "#ddaaaa", "#662277", "#775500", "#886677", "#999933", "#77cc88",
    "#ff99cc",
)  # fmt: skip
MOST_SERIES = len(COLOURS)
# In grey print, these tell them apart.
_DASHES = ("-", (0, (4, 1.5)), (0, (1.2, 1.2)), (0, (5, 1.2, 1.2, 1.2)), "-")
_MARKERS = "os^Dv<>PXph*"


@dataclass(frozen=True)
class Style:
    colour: str
    dashes: Any = "-"
    marker: str = "o"

    @property
    def line(self) -> dict[str, Any]:
        """As arguments of `plot`."""
        return {"color": self.colour, "linestyle": self.dashes, "marker": self.marker}


def styles_of(analysis: Analysis) -> dict[str, Style]:
    """For those that are drawn. They go by the suites' own order, so choosing and ordering changes none."""
    ranked = sorted(analysis.aggregates, key=lambda name: -analysis.aggregates[name]["iqm"].value)
    kept = [*dict.fromkeys([*filter(None, [analysis.baseline]), *ranked, *analysis.origins])][:MOST_SERIES]
    cells = cells_of(
        [each for own in (analysis.all_conditions, *(c.guests for c in analysis.all_conditions)) for each in own]
    )
    everything = origins_of(with_headlines(cells, sweeps := find_sweeps(cells, analysis.designs)), sweeps)
    usual = {origin: number for number, origins in enumerate(everything.values()) for origin in origins}
    numbers = {name: usual.get(analysis.origins[name][0], MOST_SERIES) for name in analysis.origins if name in kept}
    free = (number for number in itertools.count() if number not in numbers.values())
    styles = {}
    for name, number in numbers.items():
        number = number if number < MOST_SERIES else next(free)
        chosen = next(filter(None, map(analysis.choice.colour_of, analysis.origins[name])), COLOURS[number])
        styles[name] = Style(chosen, _DASHES[number % len(_DASHES)], _MARKERS[number % len(_MARKERS)])
    return styles
