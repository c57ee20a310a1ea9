"""Move a paddle under falling fruit."""

from dataclasses import dataclass
from typing import Any

from rlathlon.envs_custom.canvas import Canvas
from rlathlon.envs_custom.ple.game import MILLISECONDS, Game, overlap

_PUSHES = (-1, 1, 0)


@dataclass(kw_only=True, eq=False)
class Catcher(Game):
    """A catch pays `positive`. A miss pays `negative` and costs a life, and the last life `loss` too."""

    action_names = ("left", "right", "noop")
    observation_names = ("player_x", "player_vel", "fruit_x", "fruit_y")

    width: int = 64
    height: int = 64
    init_lives: int = 3

    def _lay_out(self) -> dict[str, str]:
        self._side = side = round(0.06 * self.height)
        self._paddle_width, self._paddle_height = round(0.2 * self.width), round(0.04 * self.height)
        self._paddle_y = self.height - self._paddle_height - 3
        self._push, self._fall = 0.021 * self.width, 0.00095 * self.height * MILLISECONDS
        self._columns, self._heights = range(2 * side, self.width - 2 * side, side), range(side, self.height // 2, side)
        if not self._columns:
            return {"width": f"leaves the fruit no room at this height. Give more than {4 * side}."}
        return {} if self.init_lives >= 1 else {"init_lives": "must be at least 1."}

    def _start(self) -> None:
        self._x, self._velocity = int(self.width / 2 - self._paddle_width / 2), 0.0
        self._lives, self._caught = self.init_lives, 0
        self._new_fruit()

    def _new_fruit(self) -> None:
        self._fruit_x = self._pick(self._columns)
        self._fruit_y = -self._pick(self._heights)

    def _advance(self, action: int) -> float:
        reward = 0.0
        if self._fruit_y >= self.height:
            reward += self._pay["negative"]
            self._lives -= 1
            self._new_fruit()
        elif overlap(self._paddle_y, self._paddle_height, self._fruit_y, self._side) and overlap(
            self._x, self._paddle_width, self._fruit_x, self._side
        ):
            reward += self._pay["positive"]
            self._caught += 1
            self._new_fruit()

        self._velocity = (self._velocity + _PUSHES[action] * self._push) * 0.9
        x = self._x + self._velocity
        if x <= 0 or x + self._paddle_width >= self.width:
            x, self._velocity = 0 if x <= 0 else self.width - self._paddle_width, 0.0
        self._x, self._fruit_y = int(x), int(self._fruit_y + self._fall)
        self._over = self._lives == 0
        return reward + self._pay["loss"] * self._over

    def _state(self) -> tuple[float, ...]:
        return self._x, self._velocity, self._fruit_x, self._fruit_y

    def _counts(self) -> dict[str, Any]:
        return {"fruit": self._caught, "lives": self._lives}

    def _draw(self, canvas: Canvas) -> None:
        # The paddle's centre goes from 0 to a paddle short of the far wall, so all is drawn half a paddle further on.
        side, shift = self._side, self._paddle_width // 2
        canvas.fill((24, 30, 54))
        top = self._paddle_y - self._paddle_height // 2
        canvas.rectangle(self._x, top, self._paddle_width, self._paddle_height, (236, 226, 198))
        canvas.oval(self._fruit_x - side // 2 + shift, self._fruit_y - side // 2, side, side, (250, 140, 40))
