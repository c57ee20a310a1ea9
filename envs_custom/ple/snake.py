"""Steer a growing snake to its food. It moves continuously, not on a grid."""

from dataclasses import dataclass
from typing import Any

from rlathlon.envs_custom.canvas import Canvas
from rlathlon.envs_custom.ple.game import SECONDS, Game, overlap

BODY_POINTS = 8
_HEADINGS = ((0, -1), (-1, 0), (1, 0), (0, 1))
_LAG = 0.1  # how much of its own place a segment keeps


@dataclass(kw_only=True, eq=False)
class Snake(Game):
    """Food pays `positive`. A wall or its own body pays `loss`.

    The original's state has lists that grow. In their place come the length, the heading, and the offsets from the
    head of 8 segments, evenly spaced along the body and ending with the tail.
    """

    action_names = ("up", "left", "right", "down", "noop")
    observation_names = (
        *("snake_head_x", "snake_head_y", "food_x", "food_y", "length", "heading_x", "heading_y"),
        *(f"body_{point}_{axis}" for point in range(1, BODY_POINTS + 1) for axis in "xy"),
    )
    smallest_side = 51  # below it the head's box has no depth, and the original's snake cannot eat

    width: int = 64
    height: int = 64
    init_length: int = 3

    @property
    def segments(self) -> list[tuple[float, float]]:
        """The original's `snake_body_pos`: head first."""
        return list(zip(self._xs, self._ys, strict=True))

    def _lay_out(self) -> dict[str, str]:
        self._speed, self._girth = round(0.45 * self.width), round(0.05 * self.width)
        self._nose, self._food_side = round(0.25 * self._girth), round(0.09 * self.width)
        side = self._food_side
        self._columns, self._rows = (range(2 * side, length - 2 * side, side) for length in (self.width, self.height))
        if not self._rows:
            return {"height": f"leaves the food no room at this width. Give more than {4 * side}."}
        return {} if 1 <= self.init_length <= 1000 else {"init_length": "must be from 1 to 1000."}

    def _start(self) -> None:
        self._xs = [self.width / 2 - index * self._girth for index in range(self.init_length)]
        self._ys = [self.height / 2] * self.init_length
        self._heading, self._eaten = (1, 0), 0
        self._head_box = self._xs[0], self._ys[0], self._girth // 2, self._girth // 2
        self._new_food()

    def _new_food(self) -> None:
        self._food = self._pick(self._columns), self._pick(self._rows)
        while self._food in self.segments:
            self._food = self._pick(self._columns), self._pick(self._rows)

    def _advance(self, action: int) -> float:
        if action < len(_HEADINGS) and _HEADINGS[action] != (-self._heading[0], -self._heading[1]):
            self._heading = _HEADINGS[action]
        xs, ys, reward = self._xs, self._ys, 0.0
        if self._head_touches(*self._food, self._food_side):
            reward += self._pay["positive"]
            self._eaten += 1
            xs.append(xs[-1])
            ys.append(ys[-1])
            self._new_food()
        half = self._girth / 2
        self._over = xs[0] < 0 or ys[0] < 0 or xs[0] + half > self.width or ys[0] + half > self.height
        for index in range(max(3, self.init_length), len(xs)):  # only what it has grown can be bitten
            self._over = self._over or self._head_touches(xs[index], ys[index], self._girth // 2)
        self._crawl()
        return reward + self._pay["loss"] * self._over

    def _head_touches(self, x: float, y: float, side: int) -> bool:
        head_x, head_y, width, height = self._head_box
        return overlap(head_x, width, x, side) and overlap(head_y, height, y, side)

    def _crawl(self) -> None:
        xs, ys, (across, down), girth, nose = self._xs, self._ys, self._heading, self._girth, self._nose
        for index in range(len(xs) - 1, 0, -1):
            xs[index] = (1 - _LAG) * xs[index - 1] + _LAG * xs[index]
            ys[index] = (1 - _LAG) * ys[index - 1] + _LAG * ys[index]
        xs[0] += across * self._speed * SECONDS
        ys[0] += down * self._speed * SECONDS
        lead = girth if across + down > 0 else -nose
        self._head_box = (xs[0] + lead, ys[0], nose, girth) if across else (xs[0], ys[0] + lead, girth, nose)

    def _state(self) -> tuple[float, ...]:
        xs, ys = self._xs, self._ys
        state = [xs[0], ys[0], *self._food, len(xs), *self._heading]
        for point in range(1, BODY_POINTS + 1):
            index = -(-point * (len(xs) - 1) // BODY_POINTS)
            state += xs[index] - xs[0], ys[index] - ys[0]
        return tuple(state)

    def _counts(self) -> dict[str, Any]:
        return {"fruit": self._eaten}

    def _draw(self, canvas: Canvas) -> None:
        girth, side = self._girth, self._food_side
        canvas.fill((38, 32, 28))
        canvas.oval(self._food[0] - side / 2, self._food[1] - side / 2, side, side, (240, 70, 110))
        for index, (x, y) in reversed(list(enumerate(self.segments))):
            canvas.rectangle(x - girth / 2, y - girth / 2, girth, girth, (70, 170, 150) if index else (240, 240, 150))
