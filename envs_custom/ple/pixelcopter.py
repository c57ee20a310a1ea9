"""Fly through a cave, past floating blocks."""

import math
from dataclasses import dataclass
from typing import Any

from rlathlon.envs_custom.canvas import Canvas
from rlathlon.envs_custom.ple.game import MILLISECONDS, Game, overlap

_LIFTS = (-0.875, 0.09)
_FEWEST_COLUMNS = 14
_ROCK = (96, 78, 120)


@dataclass(kw_only=True, eq=False)
class Pixelcopter(Game):
    """A block pays `positive`, and so does each column of the cave that leaves the screen. A crash pays `loss`."""

    action_names = ("up", "noop")
    observation_names = (
        "player_y",
        "player_vel",
        "player_dist_to_ceil",
        "player_dist_to_floor",
        "next_gate_dist_to_player",
        "next_gate_block_top",
        "next_gate_block_bottom",
    )

    width: int = 48
    height: int = 48

    def _lay_out(self) -> dict[str, str]:
        self._speed, self._x = 0.0004 * self.width, int(0.35 * self.width)
        self._length, self._depth = int(0.05 * self.width), int(0.05 * self.height)
        self._column_width, self._block_height = int(0.1 * self.width), int(0.2 * self.height)
        return {}

    def _start(self) -> None:
        self._y, self._velocity, self._blocks_passed, self._columns_passed = self.height / 2, 0.0, 0, 0
        self._blocks = [self._new_block()]
        # Each column's centre, and the height of the middle of the cave there. The oldest come first.
        self._xs: list[float] = []
        self._middles: list[int] = []
        self._add_cave(0)
        self._survey()

    def _new_block(self) -> list[float]:
        x = self._random.randint(self.width, int(1.5 * self.width))
        return [x, self._random.randint(int(0.25 * self.height), int(0.75 * self.height))]

    def _add_cave(self, start: int) -> None:
        first, middle, swing = start + self._column_width // 2, self.height / 2, 0.125 * self.height
        xs = range(first, first + 4 * self.width, self._column_width)
        frequency = 4.5 / self.width + self._random.uniform(-0.01, 0.01)
        phases = self._random.uniform(0, 0.5, len(xs)).tolist()
        self._xs += xs
        self._middles += [int(middle + swing * math.sin(frequency * x + p)) for x, p in zip(xs, phases, strict=True)]

    def _survey(self) -> list[int]:
        """The cave's middle at each column that the player overlaps. The state has the first."""
        width, height, x = self._column_width, int(1.5 * self.height), self._x
        near, far = x - width - self._length, x + width + self._length
        middles = [
            self._middles[index]
            for index, centre in enumerate(self._xs)
            if near < centre < far
            and overlap(x, self._length, centre, width)
            and overlap(self._y, self._depth, self._middles[index], height)
        ]
        if middles:  # with none, the original raises an error
            self._middle = middles[0]
        return middles

    def _advance(self, action: int) -> float:
        self._velocity = (self._velocity + self._speed * _LIFTS[action] * MILLISECONDS) * 0.99
        self._y = y = self._y + self._velocity
        shift, width, height = self._speed * MILLISECONDS, self._column_width, self.height
        self._xs = [x - shift for x in self._xs]
        crashed = y < 0.125 * height or y > 0.875 * height
        for block in self._blocks:
            block[0] -= shift
            is_level = overlap(y, self._depth, block[1], self._block_height)
            crashed |= is_level and overlap(self._x, self._length, block[0], width)
        for middle in self._survey():
            crashed |= y - 0.05 * height <= middle - 0.25 * height or y >= middle + 0.25 * height
        self._over = crashed
        return self._pay["positive"] * (self._pass_blocks() + self._pass_columns()) + self._pay["loss"] * crashed

    def _pass_blocks(self) -> int:
        before = self._blocks_passed
        for block in self._blocks.copy():
            if block[0] <= self._x and len(self._blocks) == 1:
                self._blocks_passed += 1
                self._blocks.append(self._new_block())
            if block[0] <= -self._column_width:
                self._blocks.remove(block)
        return self._blocks_passed - before

    def _pass_columns(self) -> int:
        if min(self._xs) > -self._column_width:
            return 0
        # A new stretch of cave overlaps the old one, so the oldest column is not always the first to go.
        kept = [index for index, x in enumerate(self._xs) if x > -self._column_width]
        passed = len(self._xs) - len(kept)
        self._xs, self._middles = [self._xs[index] for index in kept], [self._middles[index] for index in kept]
        self._columns_passed += passed
        if len(kept) < _FEWEST_COLUMNS:
            self._add_cave(self.width)
        return passed

    def _state(self) -> tuple[float, ...]:
        y, room = self._y, 0.25 * self.height
        x, top = min((block for block in self._blocks if block[0] > self._x), default=self._blocks[-1])
        ceiling, floor = self._middle - room, self._middle + room
        return y, self._velocity, y - ceiling, floor - y, x - self._x, top, top + self._block_height

    def _counts(self) -> dict[str, Any]:
        return {"blocks": self._blocks_passed, "columns": self._columns_passed}

    def _draw(self, canvas: Canvas) -> None:
        width, height, block_height = self._column_width, self.height, self._block_height
        canvas.fill((16, 14, 26))
        for x, middle in zip(self._xs, self._middles, strict=True):
            if x < self.width + width:
                canvas.rectangle(x - width / 2, 0, width, middle - 0.25 * height, _ROCK)
                canvas.rectangle(x - width / 2, middle + 0.25 * height + self._depth / 2, width, height, _ROCK)
        for x, y in self._blocks:
            canvas.rectangle(x - width / 2, y - block_height / 2, width, block_height, (230, 170, 70))
        left, top = self._x - self._length / 2, self._y - self._depth / 2
        canvas.rectangle(left, top, self._length, self._depth, (140, 240, 255))
