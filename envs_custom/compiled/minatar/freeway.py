"""Freeway. A car waits as many steps between moves as its pace, whose sign is its direction."""

from typing import Any

import numpy as np

from rlathlon.common.jit import strict_kernel
from rlathlon.envs_custom.compiled.minatar.parts import (
    DOWN,
    EDGE,
    SIDE,
    UP,
    Outcome,
    X,
    Y,
    below,
    heading,
    is_at,
    pressed,
    show,
    steered,
)

_CHICKEN, _CAR = range(2)  # after these, there is a plane of trails for each pace
_WAIT, _PACE = 2, 3
_CROSSING, _REST, _PACES = 4, 3, 5


@strict_kernel
def _change_traffic(cars: np.ndarray, generator: Any) -> None:
    for car in cars:
        car[_WAIT] = 1 + below(generator, _PACES)
    for car in cars:
        car[_PACE] = car[_WAIT] * heading(generator.random() > 1 / 2)


@strict_kernel
def advance(game: Any, action: np.ndarray, generator: Any, screen: np.ndarray) -> Outcome:
    button = pressed(game, action, generator)
    if game.move_timer == 0 and button in (UP, DOWN):
        game.pos, game.move_timer = steered(game.pos, button, UP, DOWN, 0, EDGE), _REST
    has_crossed = game.pos == 0
    if has_crossed:
        game.pos = EDGE
        _change_traffic(game.cars, generator)
    for car in game.cars:
        hits, direction = is_at(car, _CROSSING, game.pos), heading(car[_PACE] > 0)
        car[_WAIT] -= 1
        if car[_WAIT] < 0:
            car[X], car[_WAIT] = (car[X] + direction) % SIDE, abs(car[_PACE])
        if hits or is_at(car, _CROSSING, game.pos):
            game.pos = EDGE
        show(screen, _CAR, car[X], car[Y])
        show(screen, _CAR + abs(car[_PACE]), (car[X] - direction) % SIDE, car[Y])
    show(screen, _CHICKEN, _CROSSING, game.pos)
    game.move_timer, game.terminate_timer = max(0, game.move_timer - 1), game.terminate_timer - 1
    game.terminal = game.terminate_timer < 0
    return 1.0 if has_crossed else 0.0, game.terminal != 0, False
