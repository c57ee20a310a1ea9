"""Our own pictures of a race, drawn from the real track's geometry. They are not TORCS's graphics."""

import math
from collections.abc import Sequence
from functools import cached_property

import cv2
import numpy as np

from rlathlon.envs_custom.torcs.raster import paint_faces
from rlathlon.envs_custom.torcs.track import SPACING, Track

_SIDE, _PICTURE_HEIGHT, _VIEW_WIDTH = 64, 320, 480
_AHEAD, _BEHIND, _EYE_HEIGHT = 200.0, 30.0, 2.0  # metres; the eye is above the car's centre
_VERGE, _KERB, _LINE = 40.0, 0.8, 0.15
_CAR_HALF_LENGTH, _CAR_HALF_WIDTH, _CAR_HEIGHT = 2.3, 0.95, 1.0
_SKY, _GRASS, _DARK_GRASS = (150, 195, 240), (70, 140, 60), (60, 125, 52)
_ROAD, _DARK_ROAD, _WHITE, _RED = (96, 96, 100), (86, 86, 90), (240, 240, 240), (205, 40, 40)
_YELLOW, _DARK_YELLOW, _BLACK = (250, 200, 30), (200, 150, 10), (20, 20, 20)
_BOX_FACES = [[0, 1, 5, 4], [2, 3, 7, 6], [1, 2, 6, 5], [3, 0, 4, 7], [4, 5, 6, 7]]
_BOX_COLOURS = np.array([_DARK_YELLOW] * 4 + [_YELLOW], np.uint8)


class Camera:
    """In `cars`, a row is x, y, z and yaw, and ours is first."""

    def __init__(self, track: Track) -> None:
        self._track, width = track, track.width
        left, across = track.edges[:, 0], (track.edges[:, 1] - track.edges[:, 0]) / width
        level = across * [1, 1, 0]

        def strip(*lines: np.ndarray) -> np.ndarray:
            return np.stack([*lines, *(np.roll(line, -1, axis=0) for line in reversed(lines))], axis=1)

        right, middle = left + width * across, left + width / 2 * across
        verges = [strip(left - _VERGE * level, left), strip(right, right + _VERGE * level)]
        kerbs = [strip(left - _KERB * level, left), strip(right, right + _KERB * level)]
        line = strip(middle - _LINE * across, middle + _LINE * across)
        self._verges = np.stack(verges, axis=1)
        self._road = np.stack([*kerbs, strip(left, right), line], axis=1)
        is_light = (np.arange(len(left)) % 4 < 2)[:, None, None]
        self._verge_colours = np.where(is_light, [_GRASS] * 2, [_DARK_GRASS] * 2).astype(np.uint8)
        light, dark = [_WHITE, _WHITE, _ROAD, _WHITE], [_RED, _RED, _DARK_ROAD, _DARK_ROAD]
        self._road_colours = np.where(is_light, light, dark).astype(np.uint8)
        self._road_colours[0] = _WHITE
        normals = np.cross(across, np.roll(middle, -2, axis=0) - np.roll(middle, 2, axis=0))
        self._ups = normals / np.linalg.norm(normals, axis=1, keepdims=True)
        self._far_to_near = np.array(sorted(range(-int(_BEHIND / SPACING), int(_AHEAD / SPACING)), key=abs)[::-1])

    def observation(self, cars: np.ndarray, from_line: float) -> np.ndarray:
        large = self._view(cars, from_line, 2 * _SIDE, 2 * _SIDE)
        return cv2.resize(large, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA)

    def picture(self, cars: np.ndarray, from_line: float) -> np.ndarray:
        """The driver's view, and the track from above."""
        large = self._view(cars, from_line, 2 * _PICTURE_HEIGHT, 2 * _VIEW_WIDTH)
        view, chart = cv2.resize(large, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA), self._chart.copy()
        for index, spot in reversed(list(enumerate(self._on_chart(cars[:, :2]).tolist()))):
            cv2.circle(chart, spot, 4 if index else 5, _YELLOW if index else _RED, -1, cv2.LINE_AA)
        return _signed(np.concatenate([view, chart], axis=1), "TORCS's physics, drawn by rlathlon")

    def _view(self, cars: np.ndarray, from_line: float, height: int, width: int) -> np.ndarray:
        here = self._track.section_at(from_line)
        sections = (here + self._far_to_near) % len(self._ups)
        faces = [self._verges[sections], self._road[sections]]
        colours = [self._verge_colours[sections], self._road_colours[sections]]
        for car in sorted(cars[1:], key=lambda car: -math.dist(car[:2], cars[0, :2])):
            if math.dist(car[:2], cars[0, :2]) < _AHEAD:
                faces.append(_box(*car))
                colours.append(_BOX_COLOURS)

        # The eye tilts with the road.
        (x, y, z), yaw = self._ups[here].tolist(), cars[0, 3]
        rise = -(x * math.cos(yaw) + y * math.sin(yaw)) / z
        a, b, c = (value / math.hypot(1, rise) for value in (math.cos(yaw), math.sin(yaw), rise))
        axes = np.array([[b * z - c * y, c * x - a * z, a * y - b * x], [-x, -y, -z], [a, b, c]])
        points = np.concatenate([each.reshape(-1, 3) for each in faces])
        seen = points @ axes.T - axes @ (cars[0, :3] + _EYE_HEIGHT * self._ups[here])
        image, horizon = np.empty((height, width, 3), np.uint8), height // 3
        for part, colour in ((image[:horizon], _SKY), (image[horizon:], _GRASS)):
            part[0] = colour
            part[1:] = part[0]
        paints = np.concatenate([each.reshape(-1, 3) for each in colours])
        paint_faces(image, seen.reshape(-1, 4, 3), paints, width / 2, horizon)  # a right angle from side to side
        return image

    @cached_property
    def _chart(self) -> np.ndarray:
        chart, middle = _blank(), self._on_chart(self._track.edges.mean(axis=1)[:, :2])
        cv2.polylines(chart, [middle], True, _DARK_ROAD, 5, cv2.LINE_AA)
        cv2.circle(chart, middle[0].tolist(), 3, _WHITE, -1, cv2.LINE_AA)
        return chart

    def _on_chart(self, points: np.ndarray) -> np.ndarray:
        corners = self._track.edges[..., :2].reshape(-1, 2)
        low, high = corners.min(axis=0), corners.max(axis=0)
        placed = (points - (low + high) / 2) * [1, -1] * 0.85 * _PICTURE_HEIGHT / max(high - low)
        return np.round(placed + _PICTURE_HEIGHT / 2).astype(np.int32)  # type: ignore[no-any-return]


def _box(x: float, y: float, z: float, yaw: float) -> np.ndarray:
    ground = np.array([1, 1, -1, -1]) * _CAR_HALF_LENGTH + np.array([1j, -1j, -1j, 1j]) * _CAR_HALF_WIDTH
    ground = complex(x, y) + ground * np.exp(1j * yaw)
    corners = [(each.real, each.imag, z + height) for height in (-0.2, _CAR_HEIGHT - 0.2) for each in ground]
    return np.array(corners)[_BOX_FACES]


def _blank() -> np.ndarray:
    return np.full((_PICTURE_HEIGHT, _PICTURE_HEIGHT, 3), _GRASS, np.uint8)


def range_picture(angles: Sequence[float], ranges: Sequence[float]) -> np.ndarray:
    """All that a server with no camera shows: the range finders, from above."""
    picture, car, scale = _blank(), (_PICTURE_HEIGHT // 2, _PICTURE_HEIGHT - 40), 1.25
    for angle, reach in zip(map(math.radians, angles), np.maximum(ranges, 0) * scale, strict=True):
        end = round(car[0] + reach * math.sin(angle)), round(car[1] - reach * math.cos(angle))
        cv2.line(picture, car, end, _WHITE, 1, cv2.LINE_AA)
    cv2.circle(picture, car, 4, _RED, -1, cv2.LINE_AA)
    return _signed(picture, "range finders, drawn by rlathlon")


def enlarged(view: np.ndarray) -> np.ndarray:
    return cv2.resize(np.ascontiguousarray(view), (_PICTURE_HEIGHT, _PICTURE_HEIGHT), interpolation=cv2.INTER_NEAREST)


def with_caption(picture: np.ndarray, caption: str) -> np.ndarray:
    cv2.putText(picture, caption, (8, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.5, _BLACK, 1, cv2.LINE_AA)
    return picture


def _signed(picture: np.ndarray, credit: str) -> np.ndarray:
    cv2.putText(picture, credit, (8, _PICTURE_HEIGHT - 8), cv2.FONT_HERSHEY_SIMPLEX, 0.4, _WHITE, 1, cv2.LINE_AA)
    return picture
