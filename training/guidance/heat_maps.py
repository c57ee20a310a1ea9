"""Where on a grid a student went, asked and was unsure, in each fifth of its run."""

import dataclasses

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from rlathlon.algorithms.advising.callback import Advising
from rlathlon.common.files import atomic_file, write_json
from rlathlon.tracking.run_folder import RunFolder

_LEAST_UNCERTAINTY = 1e-3


def write_heat_maps(advising: Advising, folder: RunFolder) -> None:
    cells, periods = np.array(list(advising.landmarks)), advising.periods
    picture, numbers = folder.heat_maps
    write_json(numbers, {"cells": cells.tolist(), "periods": list(map(dataclasses.asdict, periods))})
    kinds = ["visits", "advice", "uncertainty"] if periods[-1].uncertainty else ["visits", "advice"]
    figure = Figure(figsize=(2 * len(periods) + 1.2, 2 * len(kinds) + 0.3), layout="constrained")
    for kind, row in zip(kinds, figure.subplots(len(kinds), len(periods), squeeze=False), strict=True):
        lowest = _LEAST_UNCERTAINTY if kind == "uncertainty" else 1
        scale = LogNorm(lowest, max(10 * lowest, *(value for period in periods for value in getattr(period, kind))))
        for start, period, axes in zip([0, *(period.end for period in periods)], periods, row, strict=False):
            floor, values = np.full((2, *cells.max(axis=0) + 1 + cells.min(axis=0)), np.nan)
            floor[tuple(cells.T)], values[tuple(cells.T)] = 0.05, getattr(period, kind) or np.nan
            axes.imshow(floor, cmap="Greys", vmin=0, vmax=1)  # a count of zero stays pale
            image = axes.imshow(values, norm=scale, cmap="viridis_r")
            axes.set(xticks=[], yticks=[], facecolor="0.6")
            axes.set_title(f"at {period.end:,}" if kind == "uncertainty" else f"{start:,} to {period.end:,}", size=9)
        figure.colorbar(image, ax=row, label=kind, shrink=0.85)
    with atomic_file(picture) as file:
        figure.savefig(file, format="png", dpi=110)
