"""A track's geometry, as TORCS reports it."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

SPACING = 2.0  # metres between cross-sections, about


@dataclass(frozen=True)
class Track:
    length: float
    width: float
    # A row has the length, the turn in radians (positive to the left), the turn's centre (x, y), and the corners
    # start-left, start-right, end-left and end-right (x, y, z).
    segments: np.ndarray

    @cached_property
    def edges(self) -> np.ndarray:
        """(sections, left or right, xyz), at equal distances from the start line on."""
        count = 4 * round(self.length / SPACING / 4)  # so that the stripes meet at the line
        lengths = self.segments[:, 0]
        starts, along = np.cumsum(lengths) - lengths, np.arange(count) * self.length / count
        index = np.searchsorted(starts, along, side="right") - 1
        rows, fraction = self.segments[index], ((along - starts[index]) / lengths[index])[:, None]
        first, last = rows[:, 4:].reshape(-1, 2, 2, 3).swapaxes(0, 1)
        edges: np.ndarray = first + fraction[..., None] * (last - first)

        turn, centre = rows[:, 1:2], rows[:, 2:3] + 1j * rows[:, 3:4]
        turned = centre + (first[..., 0] + 1j * first[..., 1] - centre) * np.exp(1j * turn * fraction)
        edges[..., :2] = np.where(turn[..., None] != 0, np.stack([turned.real, turned.imag], -1), edges[..., :2])
        return edges

    def section_at(self, from_line: float) -> int:
        return int(from_line / self.length * len(self.edges)) % len(self.edges)
