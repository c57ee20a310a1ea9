"""A map, and the best way to cross it."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from rlathlon.common.errors import SettingsError
from rlathlon.common.files import as_text

Cell = tuple[int, int]  # row and column

MOVES = {"down": (1, 0), "up": (-1, 0), "right": (0, 1), "left": (0, -1)}
LAVA, FLOOR, START, GOAL = "#", ".", "S", "G"
LONGEST_SIDE = 100
# The LavaWorld of Ercument Ilhan's study of replay memory regulation.
LAVA_WORLD = (
    "###########",
    "#...S#G...#",
    "#....#....#",
    "#....#....#",
    "#....#....#",
    "##.#####.##",
    "#....#....#",
    "#....#....#",
    "#.........#",
    "#....#....#",
    "###########",
)


def read_rows(given: str | list[str]) -> list[str]:
    """From a list of rows, from text with a line for each, or from a file of such text. Raises SettingsError."""
    if isinstance(given, str) and set(given.upper()) - {LAVA, FLOOR, START, GOAL, *" \t\r\n"} and "\n" not in given:
        try:
            given = as_text(Path(given).expanduser().read_bytes())
        except (OSError, ValueError) as error:
            problem = f"{given[:200]} cannot be read. Give a text file, or a list of rows."
            raise SettingsError({"map": problem}) from error
    if not isinstance(given, str) and not all(isinstance(row, str) for row in given):
        raise SettingsError({"map": "a row is empty or is no text. Put each in quotes: to YAML, # begins a comment."})
    rows = ["".join(row.split()).upper() for row in (given.splitlines() if isinstance(given, str) else given)]
    return list(filter(None, rows))


@dataclass(frozen=True)
class Layout:
    """Off the map is lava too."""

    rows: tuple[str, ...]

    def __post_init__(self) -> None:
        if problem := self._problem():
            raise SettingsError({"map": problem})

    def _problem(self) -> str | None:
        for number, row in enumerate(self.rows, 1):
            for odd in sorted(set(row) - {LAVA, FLOOR, START, GOAL}):
                return f"row {number} has {odd!r}. Draw with # for lava, . for floor, S for the start and G for a goal."
            if len(row) != len(self.rows[0]):
                return f"row {number} has {len(row)} cells, and the first has {len(self.rows[0])}. Make them equal."
        if len(self.cells(START)) != 1 or not self.cells(GOAL):
            return "needs exactly one S, and a G."
        if max(self.shape) > LONGEST_SIDE:
            return f"may have {LONGEST_SIDE} rows and columns at most."
        return None if self.cells(START)[0] in self.distances else "no way leads from S to a G. Remove some lava."

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.rows[0])

    def cells(self, signs: str) -> list[Cell]:
        return [(y, x) for y, row in enumerate(self.rows) for x, sign in enumerate(row) if sign in signs]

    def sign(self, cell: Cell) -> str:
        row, column = cell
        return self.rows[row][column] if 0 <= row < len(self.rows) and 0 <= column < len(self.rows[0]) else LAVA

    @cached_property
    def distances(self) -> dict[Cell, int]:
        """To the nearest goal, nearest first. Cells that reach none are left out."""
        distances = dict.fromkeys(queue := self.cells(GOAL), 0)
        for cell in queue:
            for other in neighbours(cell):
                if other not in distances and self.sign(other) != LAVA:
                    distances[other] = distances[cell] + 1
                    queue.append(other)
        return distances

    def plan(self, slip: float) -> dict[Cell, int]:
        """For each cell, the move along a shortest path that is likeliest to arrive."""
        cells = {cell: index for index, cell in enumerate(self.distances)}
        leads_to = np.array([[cells.get(other, -1) for other in neighbours(cell)] for cell in cells])
        distances, arrival = np.array([*self.distances.values(), np.inf]), np.zeros(len(cells) + 1)  # lava comes last
        for _ in range(100 + 4 * max(self.distances.values())):
            ahead = arrival[leads_to]
            chances = np.where(distances[leads_to] < distances[:-1, None], ahead, -1.0)
            best = chances.max(axis=1)
            arrival[:-1] = np.where(distances[:-1] > 0, (1 - slip) * best + slip / 3 * (ahead.sum(axis=1) - best), 1)
        return dict(zip(cells, chances.argmax(axis=1).tolist(), strict=True))


def neighbours(cell: Cell) -> list[Cell]:
    return [(cell[0] + down, cell[1] + right) for down, right in MOVES.values()]
