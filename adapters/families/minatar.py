"""MinAtar's five games (Young and Tian 2019), from its own package."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rlathlon.adapters.family import Extra, Family
from rlathlon.adapters.task import FALLBACK_TIME_LIMIT, TIME_LIMIT, Reference, ScoreRange, Task, pop_time_limit
from rlathlon.common.errors import SettingsError
from rlathlon.common.settings.arguments import Signature, without_defaults

if TYPE_CHECKING:
    import gymnasium as gym

_EXTRA = Extra("minatar", "minatar", "minatar", example="minatar/Asterix")
_MODULES = {
    "Asterix": "asterix",
    "Breakout": "breakout",
    "Freeway": "freeway",
    "Seaquest": "seaquest",
    "SpaceInvaders": "space_invaders",
}
# Means of 1,000 episodes, from `python -m benchmarks.baselines --random-only --episodes 1000`.
_RANDOM_SCORES = {"Asterix": 0.5, "Breakout": 0.4, "Freeway": 0.4, "Seaquest": 0.1, "SpaceInvaders": 4.0}


@dataclasses.dataclass(frozen=True)
class MinAtarOptions:
    sticky_action_prob: float = 0.1  # the chance that the last action is repeated
    difficulty_ramping: bool = True
    full_action_space: bool = False
    max_episode_steps: int = FALLBACK_TIME_LIMIT

    def __post_init__(self) -> None:
        if not 0 <= self.sticky_action_prob < 1:
            raise SettingsError({"sticky_action_prob": "must be a probability below 1, such as 0.1, or 0 for none."})


class MinAtarTask(Task):
    packages = ("gymnasium", "minatar")

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        self.id, self._name, given = f"minatar/{name}", name, dict(options)
        checked = pop_time_limit(given) | Signature(MinAtarOptions).check(given)
        self._options = MinAtarOptions(**checked)
        self.options = without_defaults(checked, self.default_options())

    def default_options(self) -> dict[str, Any]:
        return dataclasses.asdict(MinAtarOptions())

    def make(self, render_mode: str | None = None) -> "gym.Env[Any, Any]":
        from gymnasium.wrappers import HumanRendering, TimeLimit

        _EXTRA.require()
        from rlathlon.adapters.families.minatar_env import MinAtarGame

        if render_mode == "human":
            return HumanRendering(self.make("rgb_array"))
        rules = dataclasses.asdict(self._options)
        time_limit = rules.pop(TIME_LIMIT)
        return TimeLimit(MinAtarGame(_MODULES[self._name], **rules, render_mode=render_mode), time_limit)

    def make_training(self) -> "gym.Env[Any, Any]":
        from rlathlon.adapters.snapshots.copied_state import CopiedState

        return CopiedState(self.make())

    def gymnasium_ids(self) -> Sequence[str]:
        return [f"MinAtar/{self._name}-v{0 if self._options.full_action_space else 1}"]

    def rules(self) -> dict[str, Any]:
        return {
            "observation": "a 10x10 plane of 0 and 1 for each kind of object, planes first",
            "time_limit": self._options.max_episode_steps,
        }

    def score_range(self) -> ScoreRange:
        return ScoreRange(low=0)

    def reference(self) -> Reference | None:
        return None if self.options else Reference("random: uniform actions", random=_RANDOM_SCORES[self._name])


FAMILY = Family("minatar", lambda: list(_MODULES), MinAtarTask, rendering_mend="Reinstall rlathlon.", extras=(_EXTRA,))
