"""Draws rectangles and discs into an array, with no display."""

import numpy as np

Colour = tuple[int, int, int]


class Canvas:
    """A scene of `width` by `height` units, with y downwards, as `pixels` (rows, columns, 3)."""

    def __init__(self, width: float, height: float, rows: int, columns: int) -> None:
        self.pixels = np.zeros((rows, columns, 3), np.uint8)
        self._across, self._down = columns / width, rows / height

    def fill(self, colour: Colour) -> None:
        self.pixels[0] = colour
        self.pixels[1:] = self.pixels[0]  # many times quicker than spreading three bytes

    def rectangle(self, left: float, top: float, width: float, height: float, colour: Colour) -> None:
        self.pixels[_span(top, height, self._down), _span(left, width, self._across)] = colour

    def oval(self, left: float, top: float, width: float, height: float, colour: Colour) -> None:
        rows, columns = _span(top, height, self._down), _span(left, width, self._across)
        window = self.pixels[rows, columns]
        y = (np.arange(len(window)) + rows.start + 0.5) / self._down - top - height / 2
        x = (np.arange(window.shape[1]) + columns.start + 0.5) / self._across - left - width / 2
        is_tiny = min(height * self._down, width * self._across) < 4
        window[is_tiny | ((2 * y[:, None] / height) ** 2 + (2 * x / width) ** 2 <= 1)] = colour


def _span(start: float, length: float, scale: float) -> slice:
    """At least one pixel, so that nothing vanishes from a small frame."""
    first = round(start * scale)
    return slice(max(first, 0), max(first + max(round(length * scale), 1), 0))
