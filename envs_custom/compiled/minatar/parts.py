"""What the games share. A screen is planes of 10 by 10 cells, in one flat array."""

from typing import Any

import numpy as np
from numba.np.random.generator_core import next_uint32

from rlathlon.common.jit import strict_kernel

Outcome = tuple[float, bool, bool]
SIDE, EDGE = 10, 9
WAIT, LEFT, UP, RIGHT, DOWN, FIRE = range(6)
X, Y, RIGHTWARD = range(3)  # the first columns in most tables of moving things


@strict_kernel
def pressed(game: Any, action: np.ndarray, generator: Any) -> int:
    """The button that takes effect, which may be the last one again."""
    if generator.random() >= game.stickiness:
        game.button = game.buttons[int(action[0])]
    return game.button  # type: ignore[no-any-return]


@strict_kernel
def below(generator: Any, count: int) -> int:
    """As `RandomState.randint` draws: 32 bits, cut to the fewest that suffice, until they are below `count`."""
    mask = 0
    while mask < count - 1:
        mask = 2 * mask + 1
    drawn = count if mask else 0
    while drawn >= count:
        drawn = int(next_uint32(generator.bit_generator)) & mask
    return drawn


@strict_kernel
def steered(place: int, button: int, less: int, more: int, low: int, high: int) -> int:
    return max(low, place - 1) if button == less else min(high, place + 1) if button == more else place


@strict_kernel
def heading(is_rightward: int) -> int:
    return 1 if is_rightward else -1


@strict_kernel
def is_at(thing: np.ndarray, x: int, y: int) -> bool:
    return bool(thing[X] == x and thing[Y] == y)


@strict_kernel
def is_off(x: int) -> bool:
    return not 0 <= x <= EDGE


@strict_kernel
def show(screen: np.ndarray, plane: int, x: int, y: int) -> None:
    if not is_off(x):
        screen[(plane * SIDE + y) * SIDE + x] = 1


@strict_kernel
def show_all(screen: np.ndarray, plane: int, cells: np.ndarray) -> None:
    for y in range(SIDE):
        for x in range(SIDE):
            screen[(plane * SIDE + y) * SIDE + x] = cells[y, x]


@strict_kernel
def count_in(cells: np.ndarray) -> int:
    count = 0
    for cell in cells.flat:
        count += cell != 0
    return count
