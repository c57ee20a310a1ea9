"""Space Invaders. The aliens and each side's shots are planes of cells."""

from typing import Any

import numpy as np

from rlathlon.common.jit import strict_kernel
from rlathlon.envs_custom.compiled.minatar.parts import (
    EDGE,
    FIRE,
    LEFT,
    RIGHT,
    SIDE,
    Outcome,
    count_in,
    is_off,
    pressed,
    show,
    show_all,
    steered,
)

_CANNON, _ALIENS, _GOING_LEFT, _GOING_RIGHT, _OWN_SHOTS, _THEIR_SHOTS = range(6)
_RELOADING, _THEIR_RELOADING, _QUICKEST_MARCH = 5, 10, 6


@strict_kernel
def _slide(cells: np.ndarray, way: int) -> None:
    """By one row, down or up. The row that leaves comes back at the other end."""
    for turn in range(EDGE):
        y = EDGE - turn if way > 0 else turn
        for x in range(SIDE):
            cells[y, x], cells[y - way, x] = cells[y - way, x], cells[y, x]


@strict_kernel
def _march(game: Any) -> None:
    aliens = game.alien_map
    game.alien_move_timer = min(count_in(aliens), game.enemy_move_interval)
    if count_in(aliens[:, EDGE if game.alien_dir > 0 else 0]):
        game.alien_dir = -game.alien_dir
        game.terminal |= count_in(aliens[EDGE]) > 0
        _slide(aliens, 1)
    else:
        _slide(aliens.T, game.alien_dir)


@strict_kernel
def _shoot_back(game: Any) -> None:
    """The lowest alien in the column nearest to the cannon does, and of two such columns the left one."""
    for distance in range(SIDE):
        for x in (game.pos - distance, game.pos + distance):
            for y in range(EDGE, -1, -1):
                if not is_off(x) and game.alien_map[y, x]:
                    game.e_bullet_map[y, x] = 1
                    return


@strict_kernel
def advance(game: Any, action: np.ndarray, generator: Any, screen: np.ndarray) -> Outcome:
    button, aliens, ours, theirs = (
        pressed(game, action, generator),
        game.alien_map,
        game.f_bullet_map,
        game.e_bullet_map,
    )
    if button == FIRE and game.shot_timer == 0:
        ours[EDGE, game.pos], game.shot_timer = 1, _RELOADING
    game.pos = steered(game.pos, button, LEFT, RIGHT, 0, EDGE)
    ours[0] = theirs[EDGE] = 0
    _slide(ours, -1)
    _slide(theirs, 1)
    game.terminal |= theirs[EDGE, game.pos] != 0 or aliens[EDGE, game.pos] != 0
    if game.alien_move_timer == 0:
        _march(game)
        game.terminal |= aliens[EDGE, game.pos] != 0
    if game.alien_shot_timer == 0:
        game.alien_shot_timer = _THEIR_RELOADING
        _shoot_back(game)
    hits = 0
    for y in range(SIDE):
        for x in range(SIDE):
            if aliens[y, x] and ours[y, x]:
                aliens[y, x], ours[y, x], hits = 0, 0, hits + 1
    game.shot_timer = max(0, game.shot_timer - 1)
    game.alien_move_timer, game.alien_shot_timer = game.alien_move_timer - 1, game.alien_shot_timer - 1
    if not count_in(aliens):
        aliens[:4, 2:8] = 1
        if game.ramping and game.enemy_move_interval > _QUICKEST_MARCH:
            game.enemy_move_interval, game.ramp_index = game.enemy_move_interval - 1, game.ramp_index + 1

    show(screen, _CANNON, game.pos, EDGE)
    show_all(screen, _ALIENS, aliens)
    show_all(screen, _GOING_LEFT if game.alien_dir < 0 else _GOING_RIGHT, aliens)
    show_all(screen, _OWN_SHOTS, ours)
    show_all(screen, _THEIR_SHOTS, theirs)
    return float(hits), game.terminal != 0, False
