"""The goal tasks of Gymnasium-Robotics: the Fetch arm and the Shadow hand (Plappert et al. 2018), and the mazes."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

from rlathlon.adapters.abilities import HasSource, HasVariants
from rlathlon.adapters.families.mujoco import RENDERING_MEND
from rlathlon.adapters.families.robotics_options import (
    REWARD_TYPES,
    SCALES,
    TOUCH_SENSORS,
    HandOptions,
    PhysicsOptions,
    options_class,
)
from rlathlon.adapters.families.robotics_tasks import EXPERT_SCORES, EXPERT_SOURCE, TASKS, gymnasium_id
from rlathlon.adapters.family import Alias, Extra, Family
from rlathlon.adapters.task import Env, Reference, ScoreRange, Task, pop_time_limit
from rlathlon.common.errors import SettingsError
from rlathlon.common.settings.arguments import Signature, without_defaults

_EXTRA = Extra("robotics", "gymnasium_robotics", "gymnasium-robotics", example="robotics/FetchReach")


class RoboticsTask(HasSource, HasVariants):
    packages = ("gymnasium", "mujoco", "gymnasium-robotics")
    later_options = (*SCALES, "source")

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        self.id, self._name, given = f"robotics/{name}", name, dict(options)
        checked = pop_time_limit(given) | Signature(options_class(name)).check(given)
        self.adapts = checked.get("source") is not None
        if self.adapts:
            checked["source"] = _read_source(checked["source"])
        self.options = without_defaults(checked, self.default_options())
        self._options = options_class(name)(**self.all_options())
        self._gymnasium_id = gymnasium_id(name, self._options)

    def default_options(self) -> dict[str, Any]:
        return dataclasses.asdict(options_class(self._name)(max_episode_steps=TASKS[self._name].time_limit))

    def make(self, render_mode: str | None = None) -> Env:
        from gymnasium.wrappers import HumanRendering

        _EXTRA.require()
        from rlathlon.adapters.families.robotics_env import make_goal_env

        if render_mode == "human":
            return HumanRendering(self.make("rgb_array"))
        return make_goal_env(self._gymnasium_id, self._options.arguments(), self._options.scales(), render_mode)

    def make_training(self) -> Env:
        from rlathlon.adapters.snapshots.episode_replay import EpisodeReplay

        return EpisodeReplay(self.make())

    def source(self) -> Task | None:
        if self._options.source is None:
            return None
        shared = {name: value for name, value in self.options.items() if name not in (*SCALES, "source")}
        return RoboticsTask(self._name, shared | self._options.source)

    def variants(self) -> Mapping[str, Task]:
        return {} if (source := self.source()) is None else {"source": source}

    def gymnasium_ids(self) -> Sequence[str]:
        return [self._gymnasium_id]

    def rules(self) -> dict[str, Any]:
        return {
            "gymnasium_id": self._gymnasium_id,
            "success": "being at the goal in an episode's last step",
            "time_limit": self._options.max_episode_steps,
        }

    def score_range(self) -> ScoreRange:
        steps = self._options.max_episode_steps
        if "Maze" in self._name:
            return ScoreRange(0, steps)
        return ScoreRange(-steps, 0) if self._options.reward_type == "sparse" else ScoreRange(high=0)

    def reference(self) -> Reference | None:
        if self.options:
            return None
        expert = EXPERT_SCORES.get(self._name)
        source = "random: uniform actions" + ("" if expert is None else f"; {EXPERT_SOURCE}")
        return Reference(source, random=TASKS[self._name].random_score, expert=expert)


def _read_source(given: Mapping[str, Any]) -> dict[str, float]:
    """Raises SettingsError."""
    try:
        scales = PhysicsOptions(**Signature(PhysicsOptions).check(given)).scales()
    except SettingsError as error:
        raise SettingsError({f"source.{name}": problem for name, problem in error.by_key.items()}) from None
    return without_defaults(scales, PhysicsOptions().scales())


def _aliases() -> dict[str, Alias]:
    aliases = {}
    for name, reward_type in itertools.product(TASKS, REWARD_TYPES):
        kind = options_class(name)
        for senses in [{"touch_sensors": each} for each in TOUCH_SENSORS] if kind is HandOptions else [{}]:
            options: dict[str, Any] = {"reward_type": reward_type} | senses
            aliases[gymnasium_id(name, kind(max_episode_steps=1, **options))] = Alias(name, options)
    return aliases


FAMILY = Family(
    "robotics", lambda: list(TASKS), RoboticsTask, rendering_mend=RENDERING_MEND, extras=(_EXTRA,), aliases=_aliases()
)
