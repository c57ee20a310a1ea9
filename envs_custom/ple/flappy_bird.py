"""Flap through the gaps between pipes."""

from dataclasses import dataclass
from typing import Any

from rlathlon.envs_custom.canvas import Canvas
from rlathlon.envs_custom.ple.game import Game, overlap

_BIRD_WIDTH, _BIRD_HEIGHT, _PIPE_WIDTH = 34, 24, 52
_HALF_PIPE = _PIPE_WIDTH // 2
_SCROLL, _FLAP, _FASTEST_FALL = 4, 9, 10
_GROUND = 0.79  # of the height
_UP = 0


@dataclass(kw_only=True, eq=False)
class FlappyBird(Game):
    """A pipe pays `positive`, and a crash `loss`. As in the original, the bird's speed outlives a reset."""

    action_names = ("up", "noop")
    observation_names = (
        "player_y",
        "player_vel",
        "next_pipe_dist_to_player",
        "next_pipe_top_y",
        "next_pipe_bottom_y",
        "next_next_pipe_dist_to_player",
        "next_next_pipe_top_y",
        "next_next_pipe_bottom_y",
    )
    smallest_side = 200  # narrower, and the bird can be between two pipes at once

    width: int = 288
    height: int = 512
    pipe_gap: int = 100

    def _lay_out(self) -> dict[str, str]:
        self._x = int(self.width * 0.2)
        self._gap_tops = range(self.pipe_gap // 4, int(self.height * _GROUND * 0.6 - self.pipe_gap / 2) + 1)
        if self.pipe_gap <= _BIRD_HEIGHT or not self._gap_tops:
            return {"pipe_gap": f"must be from {_BIRD_HEIGHT + 1} to about {int(0.63 * self.height)} at this height."}
        return {}

    def _build(self) -> None:
        self._velocity = 0
        self._random.random_sample()  # a first height for the bird
        for _ in range(3):
            self._pick(self._gap_tops)
        self._start()

    def _start(self) -> None:
        for colours in (2, 3, 2):  # of the original's sky, bird and pipes
            self._pick(range(colours))
        self._pipes = [self._new_pipe(share) for share in (0, 0.5, 1)]
        self._y, self._flapping, self._thrusting, self._passed = self.height // 2, True, False, 0

    def _new_pipe(self, share_of_width: float) -> list[float]:
        """Its centre, and the top of its gap."""
        return [self.width + _PIPE_WIDTH + self.width * share_of_width, self._pick(self._gap_tops)]

    def _advance(self, action: int) -> float:
        if action == _UP:
            self._velocity, self._flapping = 0, True
        x, y, reward = self._x, self._y, 0.0
        self._over = y >= _GROUND * self.height - _BIRD_HEIGHT or y <= 0
        for pipe in self._pipes:
            centre, top = pipe
            if centre - _HALF_PIPE - 20 <= x < centre + _HALF_PIPE:
                misses_gap = y <= top or y + _BIRD_HEIGHT > top + self.pipe_gap
                self._over |= misses_gap and overlap(x, _BIRD_WIDTH, centre, _PIPE_WIDTH)
                if centre - _HALF_PIPE <= x < centre - _HALF_PIPE + _SCROLL:
                    reward += self._pay["positive"]
                    self._passed += 1
            elif centre < -_PIPE_WIDTH:
                pipe[:] = self._new_pipe(0.2)
            pipe[0] -= _SCROLL

        if self._velocity < _FASTEST_FALL and not self._thrusting:
            self._velocity += 1
        self._flapping = self._thrusting = self._flapping and not self._thrusting
        self._velocity -= _FLAP * self._thrusting
        self._y += self._velocity
        return reward + self._pay["loss"] * self._over

    def _state(self) -> tuple[float, ...]:
        ahead = sorted(pipe for pipe in self._pipes if pipe[0] + _HALF_PIPE > self._x)
        (near, near_top), (far, far_top) = ahead[0], ahead[min(1, len(ahead) - 1)]
        return (
            self._y, self._velocity,
            near + _HALF_PIPE - self._x, near_top, near_top + self.pipe_gap,
            far + _HALF_PIPE - self._x, far_top, far_top + self.pipe_gap,
        )  # fmt: skip

    def _counts(self) -> dict[str, Any]:
        return {"pipes": self._passed}

    def _draw(self, canvas: Canvas) -> None:
        canvas.fill((176, 214, 240))
        for centre, top in self._pipes:
            for start, length in ((0, top), (top + self.pipe_gap, self.height)):
                canvas.rectangle(centre - _HALF_PIPE, start, _PIPE_WIDTH, length, (70, 84, 110))
        canvas.rectangle(0, _GROUND * self.height, self.width, self.height, (134, 104, 72))
        left = self._x - _BIRD_WIDTH // 2
        canvas.oval(left, self._y, _BIRD_WIDTH, _BIRD_HEIGHT, (214, 52, 60))
        canvas.oval(left + 4, self._y + (13 if self._velocity < 0 else 5), 15, 7, (130, 24, 36))
        canvas.oval(left + 23, self._y + 6, 5, 5, (255, 255, 255))
