"""Seaquest. Each kind of thing has a table, in the order of arrival. Its first row holds their number.

MinAtar keeps lists, walks them backwards, and removes the first entry that equals the one it means. That decides
what happens to two equal things, so the tables are treated alike.
"""

from typing import Any

import numpy as np

from rlathlon.common.jit import strict_kernel
from rlathlon.envs_custom.compiled.minatar.parts import (
    DOWN,
    EDGE,
    FIRE,
    LEFT,
    RIGHT,
    RIGHTWARD,
    SIDE,
    UP,
    Outcome,
    X,
    Y,
    below,
    heading,
    is_at,
    is_off,
    pressed,
    show,
    steered,
)

_FRONT, _BACK, _OWN_SHOT, _TRAIL, _THEIR_SHOT, _FISH, _SUBMARINE, _OXYGEN, _RESCUED, _DIVER = range(10)
_WAIT, _RELOADING = 3, 4  # columns, after those of every moving thing
_FULL_TANK, _SEATS, _DIVERS_PACE, _DIVERS_GAP, _OWN_RELOADING, _THEIR_RELOADING = 200, 6, 5, 30, 5, 10


@strict_kernel
def _add(table: np.ndarray, values: Any) -> None:
    table[0, 0] += 1
    if table[0, 0] == len(table):
        raise OverflowError("Seaquest has more things than its tables hold")
    for column in range(len(values)):
        table[table[0, 0], column] = values[column]


@strict_kernel
def _remove(table: np.ndarray, index: int) -> int:
    """Returns the row that the thing has afterwards. If it is the one that left, that is a row past the end."""
    first = index
    for row in range(index - 1, 0, -1):
        is_equal = True
        for column in range(table.shape[1]):
            is_equal &= table[row, column] == table[index, column]
        first = row if is_equal else first
    for row in range(first, table[0, 0]):
        for column in range(table.shape[1]):
            table[row, column], table[row + 1, column] = table[row + 1, column], table[row, column]
    table[0, 0] -= 1
    return int(table[0, 0]) + 1 if first == index else index - 1


@strict_kernel
def _remove_at(table: np.ndarray, thing: np.ndarray) -> bool:
    """The first that shares a cell with `thing`, if there is one."""
    for row in range(1, table[0, 0] + 1):
        if is_at(table[row], thing[X], thing[Y]):
            _remove(table, row)
            return True
    return False


@strict_kernel
def _swims(thing: np.ndarray, pace: int) -> bool:
    """Whether its wait is over, so that it has moved."""
    if thing[_WAIT]:
        thing[_WAIT] -= 1
        return False
    thing[X], thing[_WAIT] = thing[X] + heading(thing[RIGHTWARD]), pace
    return True


@strict_kernel
def _is_oncoming(table: np.ndarray, y: int, is_rightward: int) -> bool:
    found = False
    for other in table[1 : table[0, 0] + 1]:
        found |= other[Y] == y and other[RIGHTWARD] != is_rightward
    return found


@strict_kernel
def _send_enemy(game: Any, generator: Any) -> None:
    is_rightward, is_submarine = int(generator.random() < 1 / 2), generator.random() < 1 / 3
    x, y = 0 if is_rightward else EDGE, 1 + below(generator, EDGE - 1)
    if _is_oncoming(game.e_subs, y, is_rightward) or _is_oncoming(game.e_fish, y, is_rightward):
        return
    if is_submarine:
        _add(game.e_subs, (x, y, is_rightward, game.move_speed, np.int64(_THEIR_RELOADING)))
    else:
        _add(game.e_fish, (x, y, is_rightward, game.move_speed))


@strict_kernel
def _move_own_shots(game: Any) -> int:
    hits = 0
    for index in range(game.f_bullets[0, 0], 0, -1):
        shot = game.f_bullets[index]
        shot[X] += heading(shot[RIGHTWARD])
        has_hit = _remove_at(game.e_fish, shot) or _remove_at(game.e_subs, shot)
        hits += has_hit
        if has_hit or is_off(shot[X]):
            _remove(game.f_bullets, index)
    return hits


@strict_kernel
def _move_divers(game: Any) -> None:
    for index in range(game.divers[0, 0], 0, -1):
        diver, has_room = game.divers[index], game.diver_count < _SEATS
        if not (has_room and is_at(diver, game.sub_x, game.sub_y)):
            _swims(diver, _DIVERS_PACE)
        boards = has_room and is_at(diver, game.sub_x, game.sub_y)
        game.diver_count += boards
        if boards or is_off(diver[X]):
            _remove(game.divers, index)


@strict_kernel
def _move_enemies(game: Any, table: np.ndarray) -> int:
    """Returns how many have swum into a shot."""
    hits = 0
    for index in range(table[0, 0], 0, -1):
        enemy = table[index]
        game.terminal |= is_at(enemy, game.sub_x, game.sub_y)
        if _swims(enemy, game.move_speed):
            rams = is_at(enemy, game.sub_x, game.sub_y)
            is_hit = not rams and _remove_at(game.f_bullets, enemy)
            game.terminal, hits = game.terminal | rams, hits + is_hit
            if is_hit or is_off(enemy[X]):
                enemy = table[_remove(table, index)]
        if len(enemy) > _RELOADING:  # a submarine, which may fire even as it goes
            enemy[_RELOADING] -= 1
            if enemy[_RELOADING] < 0:
                enemy[_RELOADING] = _THEIR_RELOADING
                _add(game.e_bullets, (enemy[X], enemy[Y], enemy[RIGHTWARD]))
    return hits


@strict_kernel
def _move_their_shots(game: Any) -> None:
    for index in range(game.e_bullets[0, 0], 0, -1):
        shot = game.e_bullets[index]
        game.terminal |= is_at(shot, game.sub_x, game.sub_y)
        shot[X] += heading(shot[RIGHTWARD])
        game.terminal |= is_at(shot, game.sub_x, game.sub_y)
        if is_off(shot[X]):
            _remove(game.e_bullets, index)


@strict_kernel
def _breathe(game: Any) -> int:
    """Returns the bonus for coming up with every seat taken."""
    comes_up = game.sub_y == 0 and not game.surface
    game.terminal |= game.oxygen <= 0 or (comes_up and game.diver_count == 0)
    if game.sub_y > 0:
        game.oxygen, game.surface = game.oxygen - 1, False
    if not comes_up or game.diver_count == 0:
        return 0
    bonus = game.oxygen * SIDE // _FULL_TANK if game.diver_count == _SEATS else 0
    game.diver_count = -1 if game.diver_count == _SEATS else game.diver_count - 1  # MinAtar's count does go below 0
    game.oxygen, game.surface = _FULL_TANK, True
    if game.ramping and (game.e_spawn_speed > 1 or game.move_speed > 2):
        game.move_speed = max(2, game.move_speed - game.ramp_index % 2)
        game.e_spawn_speed, game.ramp_index = max(1, game.e_spawn_speed - 1), game.ramp_index + 1
    return bonus


@strict_kernel
def _show_each(screen: np.ndarray, plane: int, table: np.ndarray) -> None:
    for thing in table[1 : table[0, 0] + 1]:
        show(screen, plane, thing[X], thing[Y])
        if len(thing) > _WAIT:  # shots leave no trail
            show(screen, _TRAIL, thing[X] - heading(thing[RIGHTWARD]), thing[Y])


@strict_kernel
def _show(game: Any, screen: np.ndarray) -> None:
    show(screen, _FRONT, game.sub_x, game.sub_y)
    show(screen, _BACK, (game.sub_x - heading(game.sub_or)) % SIDE, game.sub_y)
    for x in range(game.oxygen * SIDE // _FULL_TANK):
        show(screen, _OXYGEN, x, EDGE)
    for x in range(EDGE - game.diver_count, EDGE):
        show(screen, _RESCUED, x, EDGE)
    _show_each(screen, _OWN_SHOT, game.f_bullets)
    _show_each(screen, _THEIR_SHOT, game.e_bullets)
    _show_each(screen, _FISH, game.e_fish)
    _show_each(screen, _SUBMARINE, game.e_subs)
    _show_each(screen, _DIVER, game.divers)


@strict_kernel
def advance(game: Any, action: np.ndarray, generator: Any, screen: np.ndarray) -> Outcome:
    button = pressed(game, action, generator)
    if game.e_spawn_timer == 0:
        game.e_spawn_timer = game.e_spawn_speed
        _send_enemy(game, generator)
    if game.d_spawn_timer == 0:
        game.d_spawn_timer, is_rightward = _DIVERS_GAP, int(generator.random() < 1 / 2)
        x, y = 0 if is_rightward else EDGE, 1 + below(generator, EDGE - 1)
        _add(game.divers, (x, y, is_rightward, np.int64(_DIVERS_PACE)))
    if button == FIRE and game.shot_timer == 0:
        game.shot_timer = _OWN_RELOADING
        _add(game.f_bullets, (game.sub_x, game.sub_y, game.sub_or))
    if button in (LEFT, RIGHT):
        game.sub_or = button == RIGHT
    game.sub_x = steered(game.sub_x, button, LEFT, RIGHT, 0, EDGE)
    game.sub_y = steered(game.sub_y, button, UP, DOWN, 0, EDGE - 1)

    points = _move_own_shots(game)
    _move_divers(game)
    points += _move_enemies(game, game.e_subs)
    _move_their_shots(game)
    points += _move_enemies(game, game.e_fish)
    game.e_spawn_timer, game.d_spawn_timer = max(0, game.e_spawn_timer - 1), max(0, game.d_spawn_timer - 1)
    game.shot_timer = max(0, game.shot_timer - 1)
    points += _breathe(game)
    _show(game, screen)
    return float(points), game.terminal != 0, False
