"""MiniGrid's grid worlds (Chevalier-Boisvert et al. 2023), from its own package."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from rlathlon.adapters.families.minigrid_levels import EXPERT_SCORES, EXPERT_SOURCE, LEVELS, gymnasium_id
from rlathlon.adapters.families.minigrid_options import OBSERVATIONS, MiniGridOptions
from rlathlon.adapters.family import Alias, Extra, Family
from rlathlon.adapters.task import Env, Reference, ScoreRange, Task, pop_time_limit
from rlathlon.common.settings.arguments import Signature, without_defaults

_EXTRA = Extra("minigrid", "minigrid", "minigrid", example="minigrid/DoorKey-5x5")


class MiniGridTask(Task):
    packages = ("gymnasium", "minigrid")
    training_only = ("encoding",)
    view_options = ("observation", "encoding")

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        self.id, self._name, given = f"minigrid/{name}", name, dict(options)
        checked = pop_time_limit(given) | Signature(MiniGridOptions).check(given)
        self.options = without_defaults(checked, self.default_options())
        self._options = MiniGridOptions(**self.all_options())

    def default_options(self) -> dict[str, Any]:
        return dataclasses.asdict(MiniGridOptions(max_episode_steps=LEVELS[self._name].time_limit))

    def make(self, render_mode: str | None = None) -> Env:
        from gymnasium.wrappers import HumanRendering

        _EXTRA.require()
        from rlathlon.adapters.families.minigrid_env import make_level

        if render_mode == "human":
            return HumanRendering(self.make("rgb_array"))
        return make_level(gymnasium_id(self._name), self._options, render_mode)

    def make_training(self) -> Env:
        from rlathlon.adapters.snapshots.episode_replay import EpisodeReplay

        return EpisodeReplay(self.make())

    def gymnasium_ids(self) -> Sequence[str]:
        return [gymnasium_id(self._name)]

    def preset_keys(self) -> Sequence[str]:
        return ["minigrid/pixels"] if self._options.observation == "pixels" else super().preset_keys()

    def rules(self) -> dict[str, Any]:
        return {
            "gymnasium_id": gymnasium_id(self._name),
            "observation": OBSERVATIONS[self._options.observation],
            "time_limit": self._options.max_episode_steps,
        }

    def score_range(self) -> ScoreRange:
        return ScoreRange(-1 if self._name.startswith("Dynamic-Obstacles") else 0, 1)

    def reference(self) -> Reference | None:
        if not self._is_default_game():
            return None
        expert = EXPERT_SCORES.get(self._name)
        source = "random: uniform actions" + ("" if expert is None else f"; {EXPERT_SOURCE}")
        return Reference(source, random=LEVELS[self._name].random_score, expert=expert)


FAMILY = Family(
    "minigrid",
    lambda: list(LEVELS),
    MiniGridTask,
    rendering_mend="Reinstall minigrid.",
    extras=(_EXTRA,),
    aliases={gymnasium_id(name): Alias(name, {}) for name in LEVELS},
)
