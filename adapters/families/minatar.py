"""MinAtar's five games (Young and Tian 2019), from its own package."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from rlathlon.adapters.families.minatar_options import MinAtarOptions
from rlathlon.adapters.family import Extra, Family
from rlathlon.adapters.task import Env, Reference, ScoreRange, Task, pop_time_limit
from rlathlon.common.settings.arguments import Signature, without_defaults

_EXTRA = Extra("minatar", "minatar", "minatar", example="minatar/Asterix")
# Means of 1,000 episodes, from `python -m benchmarks.baselines --random-only --episodes 1000`.
_RANDOM_SCORES = {"Asterix": 0.5, "Breakout": 0.4, "Freeway": 0.4, "Seaquest": 0.1, "SpaceInvaders": 4.0}


class MinAtarTask(Task):
    packages = ("gymnasium", "minatar")

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        self.id, self._name, given = f"minatar/{name}", name, dict(options)
        checked = pop_time_limit(given) | Signature(MinAtarOptions).check(given)
        self._options = MinAtarOptions(**checked)
        self.options = without_defaults(checked, self.default_options())

    def default_options(self) -> dict[str, Any]:
        return dataclasses.asdict(MinAtarOptions())

    def make(self, render_mode: str | None = None) -> Env:
        from gymnasium.wrappers import HumanRendering, TimeLimit

        _EXTRA.require()
        from rlathlon.adapters.families.minatar_env import MinAtarGame

        if render_mode == "human":
            return HumanRendering(self.make("rgb_array"))
        module = self._name.replace("Invaders", "_Invaders").lower()
        return TimeLimit(MinAtarGame(module, self._options, render_mode), self._options.max_episode_steps)

    def make_training(self) -> Env:
        from rlathlon.adapters.snapshots.copied_state import CopiedState

        return CopiedState(self.make())

    def gymnasium_ids(self) -> Sequence[str]:
        return [f"MinAtar/{self._name}-v{0 if self._options.full_action_space else 1}"]

    def rules(self) -> dict[str, Any]:
        observation = "a 10x10 plane of 0 and 1 for each kind of object, planes first"
        return {"observation": observation, "time_limit": self._options.max_episode_steps}

    def score_range(self) -> ScoreRange:
        return ScoreRange(low=0)

    def reference(self) -> Reference | None:
        return None if self.options else Reference("random: uniform actions", random=_RANDOM_SCORES[self._name])


FAMILY = Family(
    "minatar", lambda: list(_RANDOM_SCORES), MinAtarTask, rendering_mend="Reinstall rlathlon.", extras=(_EXTRA,)
)
