"""Which block lies where: endless flat layers, and one box that holds all that was drawn. It never changes."""

from collections.abc import Sequence

import numpy as np

from rlathlon.envs_custom.malmo.mission.blocks import AIR, BLOCK_TYPES, Block
from rlathlon.envs_custom.malmo.mission.drawing import HEIGHT, Cell, Cuboid
from rlathlon.envs_custom.malmo.mission.reading import bounds
from rlathlon.envs_custom.malmo.world.terrain import ROCK, TURF, Terrain


class World:
    """A cell holds an index into `blocks`, which begin with air. `cells` is indexed by y, z and x."""

    def __init__(self, layers: Sequence[Block], terrain: Terrain | None, shapes: Sequence[Cuboid]) -> None:
        # Fewer than 256 blocks exist, with all their colours.
        self.blocks = list(dict.fromkeys([AIR, ROCK, TURF, *layers, *(shape.block for shape in shapes)]))
        numbers = {block: number for number, block in enumerate(self.blocks)}
        self.kinds = [BLOCK_TYPES[block.name].kind for block in self.blocks]
        self._names = np.array([block.name for block in self.blocks], object)
        self._layers = bytes(numbers[layer] for layer in layers).ljust(HEIGHT, b"\0")
        self.layers = np.frombuffer(self._layers, np.uint8)
        self.corner, self.size = bounds([terrain.room, *shapes] if terrain else shapes)
        self.cells = self._layered(self.corner[1], self.size)
        if terrain:
            depths = terrain.tops - np.arange(terrain.corner[1], terrain.sky + 1, dtype=np.int16)[:, None, None]
            self._within(terrain.room)[:] = (depths >= 0).view(np.uint8) + (depths == 0)  # rock is 1, and turf 2
        for shape in shapes:
            self._within(shape)[:] = numbers[shape.block]
        self._flat, self._box = self.cells.tobytes(), (*self.corner, *self.size)

    def at(self, x: int, y: int, z: int) -> int:
        west, bottom, north, width, height, length = self._box
        east, up, south = x - west, y - bottom, z - north
        if 0 <= east < width and 0 <= up < height and 0 <= south < length:
            return self._flat[(up * length + south) * width + east]
        return self._layers[y] if 0 <= y < HEIGHT else 0

    def names(self, low: Cell, size: Cell) -> list[str]:
        """In Malmo's order: x changes fastest, then z, then y."""
        west, bottom, north, *_ = self._box
        (x, y, z), (width, height, length) = (low[0] - west, low[1] - bottom, low[2] - north), size
        cells = self.cells[
            max(y, 0) : max(y + height, 0), max(z, 0) : max(z + length, 0), max(x, 0) : max(x + width, 0)
        ]
        if cells.shape != (height, length, width):
            drawn, cells = cells, self._layered(low[1], size)
            cells[max(-y, 0) :, max(-z, 0) :, max(-x, 0) :][tuple(map(slice, drawn.shape))] = drawn
        names: list[str] = self._names.take(cells.ravel()).tolist()
        return names

    def _layered(self, bottom: int, size: Cell) -> np.ndarray:
        width, height, length = size
        column = bytes(self._layers[y] if 0 <= y < HEIGHT else 0 for y in range(bottom, bottom + height))
        return np.frombuffer(column, np.uint8).repeat(length * width).reshape(height, length, width)

    def _within(self, shape: Cuboid) -> np.ndarray:
        x, y, z = (
            slice(max(low - start, 0), max(high + 1 - start, 0))
            for low, high, start in zip(shape.low, shape.high, self.corner, strict=True)
        )
        return self.cells[y, z, x]
