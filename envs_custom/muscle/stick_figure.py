"""A body from the side: bones, and muscles that redden as they work. It needs no display."""

import math
from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from rlathlon.envs_custom.canvas import Colour

Point = Sequence[float]  # metres: forwards, upwards

_ROWS, _COLUMNS = 400, 560
_SKY, _GROUND, _STONE, _BONE = (244, 246, 249), (205, 198, 184), (140, 132, 120), (45, 50, 60)
_RESTING, _WORKING, _GOAL = (110, 150, 215), (225, 40, 40), (120, 200, 140)


def leg_bones(joints: Mapping[str, Point], side: str) -> list[Point]:
    """From the origins of the bodies, as gait models name them."""
    leg = ("femur", "tibia", "talus", "calcn", "toes", "talus")
    return [joints["pelvis"], *(joints[f"{body}_{side}"] for body in leg)]


def _blend(start: Colour, end: Colour, share: float) -> Colour:
    red, green, blue = (round(low + share * (high - low)) for low, high in zip(start, end, strict=True))
    return red, green, blue


class StickFigure:
    """`pixels` show `height` metres around `centre`. What is `far` from the viewer is paler."""

    def __init__(self, centre: Point, height: float) -> None:
        import cv2

        self._cv2, self._centre, self._scale = cv2, centre, _ROWS / height
        self.pixels = np.full((_ROWS, _COLUMNS, 3), _SKY, np.uint8)

    def ground(self, spheres: Iterable[tuple[float, float, float]] = ()) -> None:
        for x, y, radius in spheres:
            self._disc((x, y), radius, _STONE)
        self.pixels[self._pixel((0, 0))[1] :] = _GROUND
        for metre in range(math.floor(self._centre[0]) - 2, math.floor(self._centre[0]) + 4):
            self._line([(metre, 0), (metre, -0.12)], _STONE, 2)
            at = self._pixel((metre + 0.03, -0.12))
            font = self._cv2.FONT_HERSHEY_SIMPLEX
            self._cv2.putText(self.pixels, f"{metre} m", at, font, 0.5, _BONE, 1, self._smooth)

    def bones(self, joints: Sequence[Point], *, far: bool = False) -> None:
        self._line(joints, _blend(_BONE, _SKY, 0.6 * far), 5)

    def trunk(self, pelvis: Point, waist: Point, head: Point) -> None:
        self.bones([pelvis, waist, head])
        self._disc(head, 0.09, _BONE)

    def muscle(self, path: Sequence[Point], activation: float, *, far: bool = False) -> None:
        self._line(path, _blend(_blend(_RESTING, _WORKING, min(max(activation, 0), 1)), _SKY, 0.6 * far), 2)

    def goal(self, joints: Sequence[Point]) -> None:
        self._line(joints, _GOAL, 12)

    @property
    def _smooth(self) -> int:
        return self._cv2.LINE_AA

    def _pixel(self, point: Point) -> tuple[int, int]:
        across, up = np.nan_to_num((np.array(point) - self._centre) * self._scale).clip(-1e4, 1e4)
        return round(_COLUMNS / 2 + across), round(_ROWS / 2 - up)

    def _line(self, points: Sequence[Point], colour: Colour, width: int) -> None:
        corners = np.array([self._pixel(point) for point in points], np.int32)
        self._cv2.polylines(self.pixels, [corners], False, colour, width, self._smooth)

    def _disc(self, centre: Point, radius: float, colour: Colour) -> None:
        self._cv2.circle(self.pixels, self._pixel(centre), round(radius * self._scale), colour, -1, self._smooth)
