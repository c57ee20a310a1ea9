"""The numbers that a learner gets of Malmo's JSON."""

import math
from itertools import chain

import numpy as np

from rlathlon.envs_custom.malmo.mission.blocks import BLOCK_TYPES, SOLID, touched_name
from rlathlon.envs_custom.malmo.mission.reading import Mission
from rlathlon.envs_custom.malmo.world.back_end import Observation

_STATS = ("XPos", "YPos", "ZPos", "Pitch", "Life")


class Features:
    """Of what the mission asks to observe. One with no grid and no distance always gets the stats."""

    def __init__(self, mission: Mission) -> None:
        senses, rules = mission.senses, mission.rules
        self._has_stats = senses.has_stats or not (senses.grids or senses.distances)
        self._keys = [*_STATS * self._has_stats, *senses.distances]
        self._navigates, self._grids = mission.navigates, [grid.name for grid in senses.grids]
        named = chain.from_iterable(rule.names for rule in (*rules.touch_rewards, *rules.touch_endings))
        self._marked = list(dict.fromkeys(["water", "lava", *named]))
        self._codes: dict[str, list[float]] = {}
        cells = (f"{grid.name}[{index}]" for grid in senses.grids for index in range(math.prod(grid.size)))
        self.names = (
            *self._keys,
            *(("Yaw.sin", "Yaw.cos") if self._has_stats else ()),
            *(("yawDelta.sin", "yawDelta.cos") if self._navigates else ()),
            *(f"{cell}.{what}" for cell in cells for what in ("solid", *self._marked)),
        )

    def __call__(self, seen: Observation) -> np.ndarray:
        values, codes = [seen[key] for key in self._keys], self._codes
        if self._has_stats:
            values += math.sin(yaw := math.radians(seen["Yaw"])), math.cos(yaw)
        if self._navigates:  # past the last subgoal there is none
            turn = math.pi * seen.get("yawDelta", 0)
            values += (math.sin(turn), math.cos(turn)) if "yawDelta" in seen else (0, 0)
        for grid in self._grids:
            for name in seen[grid]:
                values += codes.get(name) or self._code(name)
        return np.fromiter(values, np.float64, len(values))

    def _code(self, name: str) -> list[float]:
        """A block that only Minecraft has counts as solid."""
        kind = BLOCK_TYPES[name].kind if name in BLOCK_TYPES else SOLID
        self._codes[name] = [float(kind == SOLID), *(float(touched_name(name) == each) for each in self._marked)]
        return self._codes[name]
