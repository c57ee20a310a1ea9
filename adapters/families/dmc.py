"""The DeepMind Control Suite (Tassa et al. 2018), from dm_control."""

from collections.abc import Mapping
from typing import Any

from rlathlon.adapters.families.dmc_scores import EXPERT_SCORES, EXPERT_SOURCE, RANDOM_SCORES
from rlathlon.adapters.families.mujoco import RENDERING_MEND
from rlathlon.adapters.family import Extra, Family
from rlathlon.adapters.task import TIME_LIMIT, Env, Reference, ScoreRange, Task, pop_time_limit
from rlathlon.common.settings.arguments import Signature, without_defaults

_EXTRA = Extra("dmc", "dm_control", "dm-control", example="dmc/cartpole-swingup")
# The LQR tasks allow forces of 1e10, which no policy can be spread over. Their optimal controllers stay below 6.
_LQR_FORCE = 10.0


def _options(max_episode_steps: int = 1000) -> None:
    """The time limit is dm_control's own, except in the LQR tasks, which have none."""


class ControlTask(Task):
    packages = ("gymnasium", "mujoco", "dm-control")

    def __init__(self, name: str, options: Mapping[str, Any]) -> None:
        self.id, self._name, self._is_lqr, given = f"dmc/{name}", name, name.startswith("lqr-"), dict(options)
        checked = pop_time_limit(given) | Signature(_options).check(given)
        self.options = without_defaults(checked, self.default_options())
        self._time_limit: int = self.all_options()[TIME_LIMIT]

    def default_options(self) -> dict[str, Any]:
        return Signature(_options).defaults

    def make(self, render_mode: str | None = None) -> Env:
        from gymnasium.wrappers import HumanRendering, TimeLimit

        _EXTRA.require()
        from rlathlon.adapters.families.dmc_env import ControlEnv

        if render_mode == "human":
            return HumanRendering(self.make("rgb_array"))
        domain, task = self._name.split("-")
        return TimeLimit(ControlEnv(domain, task, _LQR_FORCE if self._is_lqr else None, render_mode), self._time_limit)

    def make_training(self) -> Env:
        from rlathlon.adapters.snapshots.episode_replay import EpisodeReplay

        return EpisodeReplay(self.make())

    def rules(self) -> dict[str, Any]:
        rules = {"observation": "dm_control's, in its order, as one vector", "action_repeat": 1}
        if self._is_lqr:
            rules |= {"springs": "those that dm_control draws from seed 0", "largest_force": _LQR_FORCE}
        return rules | {"time_limit": self._time_limit}

    def score_range(self) -> ScoreRange:
        return ScoreRange(high=self._time_limit) if self._is_lqr else ScoreRange(0, self._time_limit)

    def reference(self) -> Reference | None:
        if self.options:
            return None
        expert = EXPERT_SCORES.get(self._name)
        source = "random: uniform actions" + ("" if expert is None else f"; {EXPERT_SOURCE}")
        return Reference(source, random=RANDOM_SCORES[self._name], expert=expert)


FAMILY = Family("dmc", lambda: list(RANDOM_SCORES), ControlTask, rendering_mend=RENDERING_MEND, extras=(_EXTRA,))
