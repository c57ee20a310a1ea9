"""A first-person picture of plain, shaded cubes: one ray for each pixel, walked from cell to cell."""

import math

import numpy as np

from rlathlon.common.jit import kernel
from rlathlon.envs_custom.malmo.mission.blocks import BLOCK_TYPES, DYED, DYES, EMPTY, SEE_THROUGH, WATER, Block
from rlathlon.envs_custom.malmo.mission.senses import Video
from rlathlon.envs_custom.malmo.world.body import EYE_HEIGHT, Body
from rlathlon.envs_custom.malmo.world.cells import World

SIGHT = 64.0  # blocks; the depth channel is 255 there
_VIEW_DEGREES = 70  # from top to bottom
_SKY = (168.0, 200.0, 244.0)
_SHADES = (0.68, 1.0, 0.84)  # of the faces across x, y and z
_SEAM, _SEAM_SHADE = 0.03, 0.8


def picture(world: World, body: Body, video: Video) -> np.ndarray:
    """With its top row first."""
    yaw, pitch = math.radians(body.yaw), math.radians(body.pitch)
    ahead = np.array([-math.sin(yaw) * math.cos(pitch), -math.sin(pitch), math.cos(yaw) * math.cos(pitch)])
    right = np.array([-math.cos(yaw), 0, -math.sin(yaw)])
    pixel = 2 * math.tan(math.radians(_VIEW_DEGREES / 2)) / video.height
    view = np.array([np.add(body.place, [0, EYE_HEIGHT, 0]), ahead, pixel * right, pixel * np.cross(ahead, right)])
    paints, frame = np.array(list(map(_paint, world.blocks))), np.empty(video, np.uint8)
    sky = max(world.corner[1] + world.size[1], len(np.trim_zeros(world.layers, "b")))
    _cast(frame, view, world.cells, np.array(world.corner), world.layers, sky, paints)
    return frame


def _paint(block: Block) -> list[float]:
    """Red, green, blue and opacity."""
    _, kind, rgb = BLOCK_TYPES[block.name]
    is_clear = kind == WATER or block.name in SEE_THROUGH
    opacity = (
        0.0 if kind == EMPTY or block.name == "barrier" else 0.2 if block.name == "glass" else 0.6 if is_clear else 1.0
    )
    return [*(DYES[block.colour] if block.name in DYED else rgb).to_bytes(3), opacity]


@kernel
def _cast(
    frame: np.ndarray,
    view: np.ndarray,
    cells: np.ndarray,
    corner: np.ndarray,
    layers: np.ndarray,
    sky: int,
    paints: np.ndarray,
) -> None:
    """`view` has the eye, the way ahead, and how a ray changes from column to column and from row to row."""
    rows, columns, channels = frame.shape
    ray, stride, crossing, light, cell = np.empty(3), np.empty(3), np.empty(3), np.empty(3), np.empty(3, np.int64)
    for row in range(rows):
        for column in range(columns):
            for axis in range(3):
                right, down = column + 0.5 - columns / 2, row + 0.5 - rows / 2
                ray[axis] = view[1, axis] + right * view[2, axis] + down * view[3, axis]
                cell[axis], stride[axis], light[axis] = math.floor(view[0, axis]), 1 / max(abs(ray[axis]), 1e-9), 0.0
                inside = view[0, axis] - cell[axis]
                crossing[axis] = stride[axis] * (1 - inside if ray[axis] > 0 else inside)
            clear, before, depth = 1.0, 0, 0.0
            while clear > 0 and depth < SIGHT and not (cell[1] >= sky and ray[1] >= 0):
                axis = 0 if crossing[0] < min(crossing[1], crossing[2]) else 1 if crossing[1] < crossing[2] else 2
                depth = crossing[axis]
                crossing[axis] += stride[axis]
                cell[axis] += 1 if ray[axis] > 0 else -1
                x, y, z = cell[0] - corner[0], cell[1] - corner[1], cell[2] - corner[2]
                if 0 <= y < cells.shape[0] and 0 <= z < cells.shape[1] and 0 <= x < cells.shape[2]:
                    number = int(cells[y, z, x])
                else:
                    number = int(layers[cell[1]]) if 0 <= cell[1] < len(layers) else 0
                opacity = paints[number, 3]
                if opacity == 1 or (opacity > 0 and number != before):
                    shade, haze = _SHADES[axis], min(1.0, depth / SIGHT) ** 2
                    for other in range(3):
                        if other != axis and abs(view[0, other] + depth * ray[other] - cell[other] - 0.5) > 0.5 - _SEAM:
                            shade = _SHADES[axis] * _SEAM_SHADE
                    for part in range(3):
                        light[part] += clear * opacity * ((1 - haze) * shade * paints[number, part] + haze * _SKY[part])
                    clear *= 1 - opacity
                before = number
            for part in range(3):
                frame[row, column, part] = int(light[part] + clear * _SKY[part])
            if channels == 4:
                frame[row, column, 3] = 255 if clear > 0 else int(255 * min(1.0, depth / SIGHT))
