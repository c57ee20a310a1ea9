"""Get down a hill that is new in each episode, seeing only the nearest twelve cells."""

import csv
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from rlathlon.common.errors import InputError
from rlathlon.envs_custom.malmo.env import MalmoEnv
from rlathlon.envs_custom.malmo.hill import GOAL, height_map, new_hill
from rlathlon.envs_custom.malmo.world.back_end import Observation
from rlathlon.envs_custom.malmo.world.terrain import Terrain

# Of the mission's grid `sight`, which is 5x5 and reaches from 9 blocks below the feet to 1 above.
_SEEN_CELLS, _LAYER_CELLS, _ABOVE_THE_FEET, _LAYERS = (2, 6, 7, 8, 10, 11, 13, 14, 16, 17, 18, 22), 25, 2, 11
_PAY_FOR_HEIGHT, _COST_OF_DAMAGE, _COST_OF_A_MOVE, _COST_OF_STANDING = 2, 50, 1, 1000


class Move(NamedTuple):
    command: str
    x: float
    y: float
    z: float
    life: float
    reward: float


@dataclass(kw_only=True, eq=False)
class HillDescent(MalmoEnv):
    """An observation has how far each cell's ground lies above the feet, from -9 to 2. `moves` begins with the start.

    :param moves_folder: Gets the moves of each episode, as a table and over the hill's height map.
    """

    file_name = "hill_descent.xml"

    moves_folder: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        self.moves: list[Move] = []
        self._has_unsaved_moves = False

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._keep_moves()
        observation, seen = super().reset(seed=seed)
        self.moves = [Move("", seen["XPos"], seen["YPos"], seen["ZPos"], seen["Life"], 0.0)]
        return observation, seen

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        observation, _, has_died, is_truncated, seen = super().step(action)
        # The mission itself terminates by death alone, and Minecraft may send no observation of that.
        x, y, z = seen["XPos"], seen["YPos"], seen["ZPos"]
        before, life = self.moves[-1], 0.0 if has_died else seen["Life"]
        reward = _PAY_FOR_HEIGHT * (before.y - y) - _COST_OF_DAMAGE * max(0, before.life - life) - _COST_OF_A_MOVE
        if (x, y, z) == (before.x, before.y, before.z) and not has_died:
            reward = -_COST_OF_STANDING
        self.moves.append(Move(self._actions[int(action)], x, y, z, life, float(reward)))
        self._has_unsaved_moves, is_down = True, y <= GOAL + 1 and not has_died
        seen["is_success"], seen["unharmed"] = is_down, is_down and life >= self.moves[0].life
        return observation, float(reward), has_died or is_down, is_truncated and not is_down, seen

    def render(self) -> np.ndarray | None:
        return None if self.render_mode is None else self._map()

    def close(self) -> None:
        super().close()
        self._keep_moves()

    def save_moves(self, path: str | Path) -> None:
        """This episode's so far: as a .csv, or drawn over the height map as a .png."""
        import cv2

        if (suffix := Path(path).suffix.lower()) == ".png":
            Path(path).write_bytes(cv2.imencode(suffix, self._map()[..., ::-1])[1].tobytes())
        elif suffix == ".csv":
            with Path(path).open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([Move._fields, *self.moves])
        else:
            raise InputError(f"{path}: is neither .csv nor .png. End the name with one of those.")

    def _keep_moves(self) -> None:
        if self.moves_folder is None or not self._has_unsaved_moves:
            return
        (folder := Path(self.moves_folder).expanduser()).mkdir(parents=True, exist_ok=True)
        for number in count(sum(1 for _ in folder.glob("episode-*.csv")) + 1):
            with suppress(FileExistsError):  # other runs may share the folder
                (table := folder / f"episode-{number:04}.csv").touch(exist_ok=False)
                break
        self.save_moves(table)
        self.save_moves(table.with_suffix(".png"))
        self._has_unsaved_moves = False

    def _map(self) -> np.ndarray:
        pairs = zip(self.moves[:1] + self.moves, self.moves, strict=False)
        return height_map(self.hill.tops, [(move.x, move.z, move.life < before.life) for before, move in pairs])

    def _new_terrain(self) -> Terrain:
        self.hill = new_hill(self.np_random)
        return self.hill

    def _observation_space(self) -> gym.Space[np.ndarray]:
        return gym.spaces.Box(_ABOVE_THE_FEET - _LAYERS, _ABOVE_THE_FEET, (len(_SEEN_CELLS),), np.float32)

    def _observe(self, seen: Observation) -> np.ndarray:
        sight = seen["sight"]  # nothing overhangs, so the air in a column lies on top
        return np.array([_ABOVE_THE_FEET - sight[cell::_LAYER_CELLS].count("air") for cell in _SEEN_CELLS], np.float32)
