"""Fixed opponents. Each gets the board as its own seat sees it: plane 0 has its pieces, and plane 1 the other's."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

# From an observation, the legal moves and the game's generator, to a move.
Player = Callable[[Any, np.ndarray, np.random.Generator], Any]

_TRIPLES = (0o007, 0o070, 0o700, 0o111, 0o222, 0o444, 0o421, 0o124)  # one octal digit for each row of squares
_ROWS, _COLUMNS = 6, 7
_STRIDE = _ROWS + 1  # a column's bits, with a spare one on top so that no line wraps around
_CELL_BITS = [1 << column * _STRIDE + _ROWS - 1 - row for row in range(_ROWS) for column in range(_COLUMNS)]
_CENTRALITY = np.array([1, 2, 3, 4, 3, 2, 1])


def random_move(observation: Any, legal: np.ndarray, generator: np.random.Generator) -> int:
    moves = np.flatnonzero(legal)
    return int(moves[int(generator.random() * len(moves))])


def perfect_tic_tac_toe(observation: np.ndarray, legal: np.ndarray, generator: np.random.Generator) -> int:
    """Any of the moves that do best against perfect play."""
    own, other = (sum(1 << int(square) for square in np.flatnonzero(observation[..., plane])) for plane in (0, 1))
    values = np.array([-_value(other, own | 1 << move) if legal[move] else -2 for move in range(9)])
    return random_move(observation, values == values.max(), generator)


@cache
def _value(mover: int, other: int) -> int:
    """1, 0 or -1, for the player whose turn it is."""
    if any(other & triple == triple for triple in _TRIPLES):
        return -1
    free = (1 << square for square in range(9) if not (mover | other) >> square & 1)
    return max((-_value(other, mover | square) for square in free), default=0)


def careful_connect_four(observation: np.ndarray, legal: np.ndarray, generator: np.random.Generator) -> int:
    """It wins if it can, else blocks, and else leaves no win open. Among the rest it leans towards the centre."""
    own, other = (sum(_CELL_BITS[cell] for cell in np.flatnonzero(observation[..., plane])) for plane in (0, 1))
    ranks = np.full(_COLUMNS, -1)
    for column in np.flatnonzero(legal).tolist():
        height = int(observation[:, column].sum())
        cell = 1 << column * _STRIDE + height
        is_safe = height + 1 == _ROWS or not _has_four(other | cell << 1)
        ranks[column] = 3 if _has_four(own | cell) else 2 if _has_four(other | cell) else int(is_safe)
    weights = _CENTRALITY * (ranks == ranks.max())
    return int(np.searchsorted(weights.cumsum(), generator.random() * weights.sum(), side="right"))


def _has_four(pieces: int) -> bool:
    pairs = ((pieces & pieces >> step, step) for step in (1, _STRIDE - 1, _STRIDE, _STRIDE + 1))
    return any(pair & pair >> 2 * step for pair, step in pairs)


SCRIPTED: dict[str, Player] = {
    "classic/tictactoe-v3": perfect_tic_tac_toe,
    "classic/connect_four-v3": careful_connect_four,
}
