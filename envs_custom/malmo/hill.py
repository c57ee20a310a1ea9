"""The hills of Hill Descent, and a map of the way that was taken down one."""

import numpy as np

from rlathlon.envs_custom.malmo.mission.commands import COMPASS
from rlathlon.envs_custom.malmo.world.body import SAFE_FALL
from rlathlon.envs_custom.malmo.world.terrain import Terrain, smooth_noise

REACH, PLAIN, SUMMIT, GOAL = 22, 3, 50, 10  # the last three are the y of a top block

_SIDE, _SLOPE, _ROCK_HEIGHT = 2 * REACH + 1, 2.0, 4
_OFFSETS = abs(np.arange(_SIDE) - REACH)
_CONE = SUMMIT - _SLOPE * (_OFFSETS + _OFFSETS[:, None])
_CHASM_BEYOND, _ROCK_SHARE = 1.2, 0.02  # the first in deviations of a noise
_ZOOM = 10


def new_hill(generator: np.random.Generator) -> Terrain:
    """An uneven slope, with rocks too high to jump, and chasms that reach the plain. One way down does no harm."""
    while True:
        bumps = smooth_noise(generator, _SIDE, 2.5)
        has_rock = generator.random(_CONE.shape) < _ROCK_SHARE
        tops = np.rint(_CONE + bumps - bumps[REACH, REACH]) + _ROCK_HEIGHT * has_rock
        tops[smooth_noise(generator, _SIDE, 1.0) > _CHASM_BEYOND] = PLAIN
        tops = np.clip(tops, PLAIN, SUMMIT + _ROCK_HEIGHT).astype(np.int16)
        tops[REACH, REACH] = SUMMIT
        if has_a_safe_way_down(tops):
            return Terrain((-REACH, PLAIN, -REACH), tops, SUMMIT + 2 * _ROCK_HEIGHT)


def has_a_safe_way_down(tops: np.ndarray) -> bool:
    open_ends, seen = [(SUMMIT, REACH, REACH)], {(REACH, REACH)}
    while open_ends:
        top, x, z = open_ends.pop()
        if top <= GOAL:
            return True
        around = [(x + east, z + south) for east, south in COMPASS.values()]
        inside = [(x, z) for x, z in around if 0 <= min(x, z) <= max(x, z) < _SIDE]
        steps = [(tops.item(z, x), x, z) for x, z in inside if (x, z) not in seen]
        safe = sorted((step for step in steps if top - SAFE_FALL <= step[0] <= top + 1), reverse=True)
        open_ends += safe
        seen.update((x, z) for _, x, z in safe)
    return False


def height_map(tops: np.ndarray, stops: list[tuple[float, float, bool]]) -> np.ndarray:
    """North is up, and blue is low enough. Each stop is x, z, and whether the move to it did harm."""
    import cv2

    levels = [PLAIN, GOAL, GOAL + 1, 30, SUMMIT]
    colours = [(20, 40, 90), (70, 120, 180), (60, 120, 60), (190, 170, 90), (250, 245, 235)]
    paint = np.stack([np.interp(tops, levels, part) for part in zip(*colours, strict=True)], axis=-1)
    picture = np.ascontiguousarray(paint.astype(np.uint8).repeat(_ZOOM, 0).repeat(_ZOOM, 1))
    points = [(round((x + REACH) * _ZOOM), round((z + REACH) * _ZOOM)) for x, z, _ in stops]
    for before, point, (*_, did_harm) in zip(points[:1] + points, points, stops, strict=False):
        cv2.line(picture, before, point, (0, 0, 0), 2)
        cv2.circle(picture, point, 5 if did_harm else 2, (230, 20, 20) if did_harm else (0, 0, 0), -1)
    cv2.circle(picture, points[-1], 6, (255, 0, 255), 2)
    return picture
