"""Pong against the original's scripted paddle. The agent's is on the left."""

import math
from dataclasses import dataclass
from typing import Any

from rlathlon.envs_custom.canvas import Canvas
from rlathlon.envs_custom.ple.game import SECONDS, Game

_PUSHES = (-1, 1, 0)
_RATIOS = ("cpu_speed_ratio", "players_speed_ratio", "ball_speed_ratio")


@dataclass(kw_only=True, eq=False)
class Pong(Game):
    """A point pays `positive` or `negative`, and the last one `win` or `loss` too. Speeds are heights per second."""

    action_names = ("up", "down", "noop")
    observation_names = (
        "player_y",
        "player_velocity",
        "cpu_y",
        "ball_x",
        "ball_y",
        "ball_velocity_x",
        "ball_velocity_y",
    )

    width: int = 64
    height: int = 48
    cpu_speed_ratio: float = 0.6
    players_speed_ratio: float = 0.4
    ball_speed_ratio: float = 0.75
    max_score: int = 11

    def _lay_out(self) -> dict[str, str]:
        self._radius, self._inset = round(0.03 * self.height), round(0.0625 * self.width)
        self._thickness, self._reach = round(0.023 * self.width), round(0.15 * self.height) / 2
        self._cpu_speed, self._push, self._speed = (getattr(self, name) * self.height for name in _RATIOS)
        problems = {name: "must be 0 or more." for name in _RATIOS if not 0 <= getattr(self, name) < math.inf}
        if self.ball_speed_ratio == 0:
            problems["ball_speed_ratio"] = "must be above 0."
        return problems | ({} if self.max_score >= 1 else {"max_score": "must be at least 1."})

    def _build(self) -> None:
        """The original does not serve until its first reset."""

    def _start(self) -> None:
        self._y = self._cpu_y = self._ball_y = self.height / 2
        self._before = self.width / 2, self._ball_y
        self._velocity, self._points, self._cpu_points = 0.0, 0, 0
        self._serve(1 if self._random.random_sample() > 0.5 else -1)

    def _serve(self, direction: int) -> None:
        self._ball_x, self._ball_vx = self.width / 2, self._speed * direction
        self._ball_vy = self._random.random_sample() * self._speed - self._speed * 0.5

    def _advance(self, action: int) -> float:
        self._move_ball()
        if 0 < self._ball_x < self.width:
            self._move_paddles(action)
            return 0.0
        scored = self._ball_x > 0
        self._points, self._cpu_points = self._points + scored, self._cpu_points + (not scored)
        self._serve(1 if scored else -1)
        self._over = self.max_score in (self._points, self._cpu_points)
        point, game = ("positive", "win") if scored else ("negative", "loss")
        return self._pay[point] + self._pay[game] * self._over

    def _move_ball(self) -> None:
        self._ball_x += self._ball_vx * SECONDS
        self._ball_y += self._ball_vy * SECONDS
        left, right, thickness = self._inset, self.width - self._inset, self._thickness
        if self._ball_x <= left + thickness and self._has_crossed(left + thickness / 2, self._y):
            self._bounce(max(0, self._ball_x) + self._radius, 2.0 * self._velocity)
        elif self._ball_x >= right - thickness and self._has_crossed(right - thickness / 2, self._cpu_y):
            self._bounce(min(self.width, self._ball_x) - self._radius, 0.0)
        if self._ball_y - self._radius <= 0:
            self._ball_y, self._ball_vy = self._ball_y + 1, self._ball_vy * -0.99
        if self._ball_y + self._radius >= self.height:
            self._ball_y, self._ball_vy = self._ball_y - 1, self._ball_vy * -0.99
        self._before = self._ball_x, self._ball_y

    def _has_crossed(self, face: float, middle: float) -> bool:
        """Whether the ball's last move met a paddle's face."""
        x, y = self._before
        if self._ball_x == x or not 0 <= (share := (face - x) / (self._ball_x - x)) <= 1:
            return False
        return abs(y + share * (self._ball_y - y) - middle) <= self._reach

    def _bounce(self, x: float, spin: float) -> None:
        # The sign is the original's: the agent's hits slow the ball down, and the opponent's speed it up.
        self._ball_x, self._ball_vx = x, -(self._ball_vx + self._speed * 0.05)
        self._ball_vy = self._ball_vy + spin + (self._random.random_sample() * 0.001 - 0.0005)

    def _move_paddles(self, action: int) -> None:
        highest, lowest = self._reach, self.height - self._reach
        self._velocity = (self._velocity + _PUSHES[action] * self._push * SECONDS) * 0.9
        self._y += self._velocity
        if not highest < self._y < lowest:
            self._y, self._velocity = min(max(self._y, highest), lowest), 0.0
        is_coming = self._ball_vx >= 0 and self._ball_x >= self.width / 2
        goal, speed = (self._ball_y, self._cpu_speed) if is_coming else (self.height / 2, self._cpu_speed / 4)
        self._cpu_y = min(max(self._cpu_y, highest), lowest) + (-speed if self._cpu_y > goal else speed) * SECONDS

    def _state(self) -> tuple[float, ...]:
        return self._y, self._velocity, self._cpu_y, self._ball_x, self._ball_y, self._ball_vx, self._ball_vy

    def _counts(self) -> dict[str, Any]:
        return {"points": self._points, "opponent_points": self._cpu_points}

    def _draw(self, canvas: Canvas) -> None:
        radius, thickness = self._radius, self._thickness
        canvas.fill((18, 58, 48))
        canvas.rectangle(0.497 * self.width, 0, 0.006 * self.width, self.height, (44, 92, 78))
        paddles = (self._inset, self._y, (120, 200, 255)), (self.width - self._inset, self._cpu_y, (255, 150, 110))
        for x, y, colour in paddles:
            canvas.rectangle(x - thickness / 2, y - self._reach, thickness, 2 * self._reach, colour)
        canvas.oval(self._ball_x - radius, self._ball_y - radius, 2 * radius, 2 * radius, (255, 255, 255))
