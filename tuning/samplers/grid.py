"""Tries every point in turn, beginning with the preset's. The order of the file's keys plays no part."""

from typing import Any, Literal

import numpy as np
from optuna.samplers import RandomSampler

from rlathlon.common.settings.dotted import ABSENT
from rlathlon.tuning.samplers import Sampler
from rlathlon.tuning.spaces.space import Space


class Grid(Sampler):
    title = "a grid search"
    is_exhaustive = True
    name: Literal["grid"] = "grid"

    def for_optuna(self, seed: int) -> RandomSampler:
        return RandomSampler(seed=seed)  # nothing is left for it to draw

    def fixed_points(self, number: int, space: Space, preset: dict[str, Any]) -> dict[str, Any]:
        axes = {part.name: part.grid() for part in sorted(space.dimensions, key=lambda part: part.name)}
        for name, axis in axes.items():
            if (first := preset.get(name, ABSENT)) in axis:
                axis.insert(0, axis.pop(axis.index(first)))
        places = np.unravel_index(number, [len(axis) for axis in axes.values()])
        return {name: axis[place] for (name, axis), place in zip(axes.items(), places, strict=True)}
