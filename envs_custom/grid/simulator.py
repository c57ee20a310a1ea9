"""LavaWorld's simulator."""

from typing import Any

import numpy as np
from numba.np.random.generator_core import next_uint32

from rlathlon.common.jit import strict_kernel
from rlathlon.common.simulators import Simulator
from rlathlon.envs_custom.grid.layout import LONGEST_SIDE, MOVES

_FIELDS = [("slip", float), *((name, int) for name in ("max_steps", "steps", "row", "column", "rows", "columns"))]
_STATE = np.dtype([*_FIELDS, ("moves", int, (len(MOVES), 2)), ("scenery", np.uint8, 3 * LONGEST_SIDE**2)], align=True)
_AGENT, _GOAL, _LAVA = range(3)


@strict_kernel
def _below(generator: Any, count: int) -> int:
    """As `Generator.integers` draws, by Lemire's method (2019). numba's own would make an array for each draw."""
    while True:
        whole, rest = divmod(np.int64(next_uint32(generator.bit_generator)) * count, 2**32)
        if rest >= 2**32 % count:
            return int(whole)


@strict_kernel
def walk(world: Any, action: np.ndarray, generator: Any, observation: np.ndarray) -> tuple[float, bool, bool]:
    move = int(action[0])
    if generator.random() < world.slip:
        move = (move + 1 + _below(generator, len(world.moves) - 1)) % len(world.moves)
    world.row += world.moves[move, 0]
    world.column += world.moves[move, 1]
    world.steps += 1
    is_inside = 0 <= world.row < world.rows and 0 <= world.column < world.columns
    cell = 3 * (world.row * world.columns + world.column)
    has_arrived = is_inside and world.scenery[cell + _GOAL] > 0
    has_ended = has_arrived or not is_inside or world.scenery[cell + _LAVA] > 0
    if not has_ended:
        for index in range(len(observation)):
            observation[index] = world.scenery[index]
        observation[cell + _AGENT] = 1
    return 1.0 if has_arrived else 0.0, has_ended, world.steps >= world.max_steps


class LavaSimulator(Simulator):
    def __init__(self, env: Any) -> None:
        super().__init__(env, walk, np.zeros(1, _STATE))
        self.record["scenery"][0, : env.scenery.size] = env.scenery.ravel()
        self.record["moves"] = list(MOVES.values())
        self._numbers = self.record[[name for name, _ in _FIELDS]]

    def load(self) -> None:
        env = self.env
        self._numbers[0] = env.slip, env.max_steps, env.steps, *env.cell, *env.layout.shape

    def store(self) -> None:
        _, _, self.env.steps, row, column, _, _ = self._numbers.item()
        self.env.cell = row, column

    def info(self) -> dict[str, Any]:
        return self.env.info()  # type: ignore[no-any-return]
