"""Breakout."""

from typing import Any

import numpy as np

from rlathlon.common.jit import strict_kernel
from rlathlon.envs_custom.compiled.minatar.parts import (
    EDGE,
    LEFT,
    RIGHT,
    Outcome,
    count_in,
    is_off,
    pressed,
    show,
    show_all,
    steered,
)

_PADDLE, _BALL, _TRAIL, _BRICKS = range(4)
_COURSES = (-1, -1), (1, -1), (1, 1), (-1, 1)  # across and down, for each `ball_dir`


@strict_kernel
def advance(game: Any, action: np.ndarray, generator: Any, screen: np.ndarray) -> Outcome:
    game.pos = steered(game.pos, pressed(game, action, generator), LEFT, RIGHT, 0, EDGE)
    game.last_x, game.last_y = game.ball_x, game.ball_y
    across, down = _COURSES[game.ball_dir]
    x, y = game.ball_x + across, game.ball_y + down
    if is_off(x):
        x, across = game.ball_x, -across
    touches_brick = y >= 0 and game.brick_map[y, x] != 0
    breaks_brick = touches_brick and not game.strike  # after one, it passes through those that it touches next
    bounces, game.strike = y < 0 or breaks_brick, touches_brick
    if breaks_brick:
        game.brick_map[y, x] = 0
    elif y == EDGE:
        if not count_in(game.brick_map):
            game.brick_map[1:4] = 1
        bounces = game.pos in (game.ball_x, x)
        game.terminal = not bounces
        if bounces and game.pos != game.ball_x:  # off the paddle's corner
            across = -across
    game.ball_x, game.ball_y = x, game.ball_y if bounces else y
    game.ball_dir = _COURSES.index((across, -down if bounces else down))

    show(screen, _PADDLE, game.pos, EDGE)
    show(screen, _BALL, game.ball_x, game.ball_y)
    show(screen, _TRAIL, game.last_x, game.last_y)
    show_all(screen, _BRICKS, game.brick_map)
    return 1.0 if breaks_brick else 0.0, game.terminal != 0, False
