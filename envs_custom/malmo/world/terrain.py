"""Landscapes of ours, as a height for each column."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from rlathlon.envs_custom.malmo.mission.blocks import AIR, Block
from rlathlon.envs_custom.malmo.mission.drawing import Cell, Cuboid

TURF, ROCK = Block("grass"), Block("stone")


class Terrain(NamedTuple):
    corner: Cell  # its lowest
    tops: np.ndarray  # the y of each column's highest block, by z and then x
    sky: int  # it is cleared up to here

    @property
    def room(self) -> Cuboid:
        x, _, z = self.corner
        return Cuboid(self.corner, (x + self.tops.shape[1] - 1, self.sky, z + self.tops.shape[0] - 1), AIR)

    def cuboids(self) -> Iterator[Cuboid]:
        """The same blocks, as a mission can draw them."""
        yield self.room
        west, bottom, north = self.corner
        for z, row in enumerate(self.tops.tolist(), north):
            for x, top in enumerate(row, west):
                if top > bottom:
                    yield Cuboid((x, bottom, z), (x, top - 1, z), ROCK)
                if top >= bottom:
                    yield Cuboid((x, top, z), (x, top, z), TURF)


def smooth_noise(generator: np.random.Generator, side: int, spacing: float) -> np.ndarray:
    """A square of standard normal values that change over about `spacing` cells."""
    weights = _weights(side, spacing)
    # No BLAS: its rounding may depend on the processor, and a height is rounded to a whole block.
    rows = np.einsum("ik,kl->il", weights, generator.standard_normal((weights.shape[1],) * 2))
    return np.asarray(np.einsum("il,jl->ij", rows, weights))


@cache
def _weights(side: int, spacing: float) -> np.ndarray:
    knots = np.arange(-spacing, side + spacing, spacing)
    weights = np.exp(-(((np.arange(side)[:, None] - knots) / spacing) ** 2))
    return np.asarray(weights / np.sqrt((weights**2).sum(axis=1, keepdims=True)))


def rolling_hills(generator: np.random.Generator, ground: Cell, reach: int) -> Terrain:
    """Their top at the centre is `ground`, and so it is at their edge, where a plain goes on."""
    side, (x, y, z) = 2 * reach + 1, ground
    noise = 4 * smooth_noise(generator, side, 24) + smooth_noise(generator, side, 7)
    fading = np.minimum(1, (reach - abs(np.arange(side) - reach)) / 24)
    tops = np.clip(y + np.rint((noise - noise[reach, reach]) * fading * fading[:, None]), 0, 250).astype(np.int16)
    return Terrain((x - reach, int(tops.min()), z - reach), tops, int(tops.max()))
