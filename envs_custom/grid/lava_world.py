"""Find the goal on a slippery floor between pools of lava."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np

from rlathlon.common.errors import SettingsError
from rlathlon.common.simulators import Simulated, Simulator
from rlathlon.envs_custom.canvas import Canvas
from rlathlon.envs_custom.grid import layout as maps
from rlathlon.envs_custom.grid.layout import Cell, Layout

_COLOURS = {maps.LAVA: (214, 78, 32), maps.GOAL: (56, 168, 88)}
_COLOURS |= {maps.FLOOR: (232, 228, 216), maps.START: (200, 208, 224)}
_AGENT_COLOUR, _PICTURE_SIDE = (36, 64, 150), 400


@dataclass(kw_only=True, eq=False)
class LavaWorld(Simulated, gym.Env[np.ndarray, int]):
    """The goal pays 1. An observation has a plane each for the agent, the goals and the lava, and is blank at the end.

    `info["path_score"]` falls from 1 for a shortest way to 0 for one of `max_steps`, and is 0 without success.

    :param map: Rows of # . S G: as a list, as lines of text, or in a file.
    :param slip: The chance that one of the other three moves is made.
    """

    metadata = {"render_modes": ["rgb_array"], "render_fps": 6}  # noqa: RUF012

    map: str | list[str] | None = None
    slip: float = 0.05
    max_steps: int = 100
    render_mode: str | None = None

    def __post_init__(self) -> None:
        if not 0 <= self.slip <= 0.75:
            raise SettingsError({"slip": "must be a probability from 0 to 0.75, where every move is as likely."})
        self.layout = layout = Layout(maps.LAVA_WORLD if self.map is None else tuple(maps.read_rows(self.map)))
        [self._start] = layout.cells(maps.START)
        self.shortest_path = layout.distances[self._start]
        self.scenery = np.zeros((*layout.shape, 3), np.uint8)
        for plane, sign in ((1, maps.GOAL), (2, maps.LAVA)):
            self.scenery[..., plane] = [[each == sign for each in row] for row in layout.rows]
        self.observation_space = gym.spaces.Box(0, 1, self.scenery.shape, np.uint8)
        self.action_space = gym.spaces.Discrete(len(maps.MOVES))  # type: ignore[assignment]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self.cell, self.steps = self._start, 0
        return self._seen_from(self.cell), {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not 0 <= (move := int(action)) < len(maps.MOVES):
            raise ValueError(f"there is no action {move}. They are, from 0: {', '.join(maps.MOVES)}.")
        if self.np_random.random() < self.slip:
            move = (move + int(self.np_random.integers(1, len(maps.MOVES)))) % len(maps.MOVES)
        self.cell, self.steps = maps.neighbours(self.cell)[move], self.steps + 1
        sign = self.layout.sign(self.cell)
        has_arrived, has_ended = sign == maps.GOAL, sign in (maps.GOAL, maps.LAVA)
        observation = np.zeros_like(self.scenery) if has_ended else self._seen_from(self.cell)
        return observation, float(has_arrived), has_ended, self.steps >= self.max_steps, self.info()

    def info(self) -> dict[str, Any]:
        has_arrived = self.layout.sign(self.cell) == maps.GOAL
        waste = (self.steps - self.shortest_path) / max(1, self.max_steps - self.shortest_path)
        return {"is_success": has_arrived, "path_score": 1 - waste if has_arrived else 0.0}

    def simulator(self) -> Simulator:
        from rlathlon.envs_custom.grid.simulator import LavaSimulator  # numba takes a while to import

        return LavaSimulator(self)

    def render(self) -> np.ndarray | None:
        if self.render_mode is None:
            return None
        (rows, columns), zoom = self.layout.shape, -(-_PICTURE_SIDE // max(self.layout.shape))
        canvas = Canvas(columns, rows, rows * zoom, columns * zoom)
        for row, column in self.layout.cells("".join(_COLOURS)):
            canvas.rectangle(column + 0.02, row + 0.02, 0.96, 0.96, _COLOURS[self.layout.sign((row, column))])
        canvas.oval(self.cell[1] + 0.15, self.cell[0] + 0.15, 0.7, 0.7, _AGENT_COLOUR)
        return canvas.pixels

    def get_action_meanings(self) -> list[str]:
        return list(maps.MOVES)

    def landmarks(self) -> dict[Cell, np.ndarray]:
        """The observation in each cell where the agent can act."""
        return {cell: self._seen_from(cell) for cell in self.layout.cells(maps.FLOOR + maps.START)}

    def planner(self) -> Callable[[np.ndarray], np.ndarray]:
        """The best move for each of a batch of observations."""
        moves = np.zeros(self.layout.shape, np.int64)
        for cell, move in self.layout.plan(self.slip).items():
            moves[cell] = move
        return lambda observations: moves.ravel()[observations[..., 0].reshape(len(observations), -1).argmax(axis=1)]

    def _seen_from(self, cell: Cell) -> np.ndarray:
        observation = self.scenery.copy()
        observation[(*cell, 0)] = 1
        return observation
