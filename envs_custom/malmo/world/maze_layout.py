"""Which of a maze's cells are open. The draws are those of Malmo, so that a seed gives the same maze."""

import math
from typing import NamedTuple

import numpy as np

from rlathlon.common.jit import kernel
from rlathlon.envs_custom.malmo.mission.maze import Maze
from rlathlon.envs_custom.malmo.world.java_random import JavaRandom

Spot = tuple[int, int]  # x and z

_NEIGHBOURS = np.array([(-1, 0), (1, 0), (0, -1), (0, 1), (-1, 1), (-1, -1), (1, 1), (1, -1)])
_SHOULDER = 0.2


class Layout(NamedTuple):
    is_open: list[bool]  # at x + z * width
    path: list[Spot]  # a shortest one, from the start to the end


def lay_out(maze: Maze, random: JavaRandom) -> Layout:
    width, length, cells = maze.width, maze.length, maze.width * maze.length
    share, variance = (float(np.float32(value)) for value in (maze.gap_share, maze.gap_variance))
    share = min(1, max(0, share + (random.fraction() - 0.5) * 2 * variance))
    budget = cells - int(np.float32(cells) * np.float32(share))  # the cells that stay open
    budget = budget if budget >= 2 else length
    nearest = max(0, length - budget) if maze.ends_at_edge else 0
    start = random.below(width), nearest + random.below(length - nearest)
    if maze.starts_at_edge:
        start, budget = (start[0], 0), length if nearest else budget
    end, order = _draw_end(maze, start, budget, random), list(range(cells))
    for slot in range(cells):
        other = slot + random.below(cells - slot)
        order[slot], order[other] = order[other], order[slot]
    ends, neighbours = [x + z * width for x, z in (start, end)], _NEIGHBOURS[: 8 if maze.has_diagonals else 4]
    is_open, path = _carve(np.array(order), ends[0], ends[1], budget, width, neighbours)
    return Layout(is_open.tolist(), [(cell % width, cell // width) for cell in path[::-1].tolist()])


def _draw_end(maze: Maze, start: Spot, budget: int, random: JavaRandom) -> Spot:
    """Unlike Malmo's, it is never the start."""
    while True:
        x, z = (
            (low := max(0, at - budget + 1)) + random.below(min(side, at + budget) - low)
            for at, side in zip(start, (maze.width, maze.length), strict=True)
        )
        z = maze.length - 1 if maze.ends_at_edge else z
        ways = abs(x - start[0]), abs(z - start[1])
        if 0 < (max(ways) if maze.has_diagonals else sum(ways)) < budget:
            return x, z


@kernel
def _shortest_path(is_open: np.ndarray, start: int, end: int, width: int, neighbours: np.ndarray) -> np.ndarray:
    """Backwards. Empty if there is none."""
    came_from, queue = np.full(len(is_open), -1), np.empty(len(is_open), np.int64)
    came_from[start], queue[0], first, last = start, start, 0, 1
    while first < last and came_from[end] < 0:
        cell, first = queue[first], first + 1
        for index in range(len(neighbours)):
            x = cell % width + neighbours[index, 0]
            other = x + (cell // width + neighbours[index, 1]) * width
            if 0 <= x < width and 0 <= other < len(is_open) and is_open[other] and came_from[other] < 0:
                came_from[other], queue[last], last = cell, other, last + 1
    count, queue[0] = int(came_from[end] >= 0), end
    while count and queue[count - 1] != start:
        queue[count], count = came_from[queue[count - 1]], count + 1
    return queue[:count]


@kernel
def _carve(
    order: np.ndarray, start: int, end: int, budget: int, width: int, neighbours: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Closes cells until `budget` are open, but none that would leave no path that short."""
    is_open, gaps = np.ones(len(order), np.bool_), len(order) - budget
    path = _shortest_path(is_open, start, end, width, neighbours)
    for cell in order:
        if gaps and cell != start and cell != end:
            is_open[cell] = False
            detour = _shortest_path(is_open, start, end, width, neighbours) if (path == cell).any() else path
            if 0 < len(detour) <= budget:
                path, gaps = detour, gaps - 1
            else:
                is_open[cell] = True
    return is_open, path


def corners(layout: Layout, width: int, *, has_walls: bool) -> list[Spot]:
    """What is left of the path, with its ends, when each stretch that can be walked in a line is one."""
    offsets = [(0.0, 0.0), *((x, z) for x in (-_SHOULDER, _SHOULDER) for z in (-_SHOULDER, _SHOULDER) if has_walls)]

    def is_clear(here: Spot, there: Spot) -> bool:
        samples = math.ceil(5 * math.dist(here, there))
        for share in (sample / samples for sample in range(samples)):
            x, z = (start + 0.5 + (end - start) * share for start, end in zip(here, there, strict=True))
            if not all(layout.is_open[int(x + east) + int(z + south) * width] for east, south in offsets):
                return False
        return True

    kept = layout.path[:1]
    for spot, following in zip(layout.path[1:], layout.path[2:], strict=False):
        if not is_clear(kept[-1], following):
            kept.append(spot)
    return [*kept, layout.path[-1]]
