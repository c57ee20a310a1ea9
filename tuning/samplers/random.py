"""Draws every point with the same chance, on the scale that its range is searched on."""

from typing import Literal

from optuna.samplers import RandomSampler

from rlathlon.tuning.samplers import Sampler


class Random(Sampler):
    title = "random search"
    name: Literal["random"] = "random"

    def for_optuna(self, seed: int) -> RandomSampler:
        return RandomSampler(seed=seed)
