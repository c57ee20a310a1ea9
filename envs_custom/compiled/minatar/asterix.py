"""Asterix. Each of eight lanes holds an enemy, a piece of gold, or nothing, which is a row of zeros."""

from typing import Any

import numpy as np

from rlathlon.common.jit import strict_kernel
from rlathlon.envs_custom.compiled.minatar.parts import (
    DOWN,
    EDGE,
    LEFT,
    RIGHT,
    RIGHTWARD,
    UP,
    Outcome,
    X,
    Y,
    below,
    count_in,
    heading,
    is_at,
    is_off,
    pressed,
    show,
    steered,
)

_PLAYER, _ENEMY, _TRAIL, _GOLD = range(4)
_IS_GOLD = 3
_STEPS_PER_LEVEL = 100


@strict_kernel
def _enter(lanes: np.ndarray, generator: Any) -> None:
    is_rightward, is_gold = generator.random() < 1 / 2, generator.random() < 1 / 3
    free = len(lanes) - count_in(lanes[:, Y])
    if free:
        to_pass = below(generator, free)
        for index, lane in enumerate(lanes):
            to_pass -= lane[Y] == 0
            if to_pass < 0:
                lane[X], lane[Y], lane[RIGHTWARD], lane[_IS_GOLD] = (
                    0 if is_rightward else EDGE,
                    index + 1,
                    is_rightward,
                    is_gold,
                )
                return


@strict_kernel
def _meet(game: Any) -> int:
    """The gold that the player picks up."""
    lane = game.entities[game.player_y - 1]
    if not is_at(lane, game.player_x, game.player_y):
        return 0
    if lane[_IS_GOLD]:
        lane[:] = 0
        return 1
    game.terminal = True
    return 0


@strict_kernel
def _harden(game: Any) -> None:
    game.ramp_timer -= 1
    if game.ramp_timer < -1:
        game.move_speed = max(1, game.move_speed - game.ramp_index % 2)
        game.spawn_speed = max(1, game.spawn_speed - 1)
        game.ramp_index, game.ramp_timer = game.ramp_index + 1, _STEPS_PER_LEVEL


@strict_kernel
def advance(game: Any, action: np.ndarray, generator: Any, screen: np.ndarray) -> Outcome:
    button = pressed(game, action, generator)
    if game.spawn_timer == 0:
        game.spawn_timer = game.spawn_speed
        _enter(game.entities, generator)
    game.player_x = steered(game.player_x, button, LEFT, RIGHT, 0, EDGE)
    game.player_y = steered(game.player_y, button, UP, DOWN, 1, EDGE - 1)
    gold = _meet(game)
    if game.move_timer == 0:
        game.move_timer = game.move_speed
        for lane in game.entities:
            lane[X] += heading(lane[RIGHTWARD])
            if is_off(lane[X]):  # an empty lane too
                lane[:] = 0
        gold += _meet(game)
    game.spawn_timer, game.move_timer = game.spawn_timer - 1, game.move_timer - 1
    if game.ramping and max(game.spawn_speed, game.move_speed) > 1:
        _harden(game)

    show(screen, _PLAYER, game.player_x, game.player_y)
    for lane in game.entities:
        if lane[Y]:
            show(screen, _GOLD if lane[_IS_GOLD] else _ENEMY, lane[X], lane[Y])
            show(screen, _TRAIL, lane[X] - heading(lane[RIGHTWARD]), lane[Y])
    return float(gold), game.terminal != 0, False
