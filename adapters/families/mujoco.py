"""Gymnasium's MuJoCo tasks, in version 5."""

import dataclasses
from typing import TYPE_CHECKING, Any

from rlathlon.adapters.generic.gymnasium_task import GymnasiumTask, gymnasium_family
from rlathlon.adapters.generic.screen import choose_opengl
from rlathlon.adapters.task import TIME_LIMIT, UNBOUNDED, Reference, ScoreRange

if TYPE_CHECKING:
    import gymnasium as gym

_ROBOTS = "Ant HalfCheetah Hopper Humanoid HumanoidStandup InvertedDoublePendulum InvertedPendulum Pusher Reacher"
GYMNASIUM_IDS = {name: f"{name}-v5" for name in [*_ROBOTS.split(), "Swimmer", "Walker2d"]}
# Means of 100 episodes, from `python -m benchmarks.baselines --random-only`.
_RANDOM_SCORES = {
    "Ant": -45.7,
    "HalfCheetah": -279.7,
    "Hopper": 16.7,
    "Humanoid": 112.6,
    "HumanoidStandup": 33320.2,
    "InvertedDoublePendulum": 49.1,
    "InvertedPendulum": 5.2,
    "Pusher": -149.2,
    "Reacher": -43.3,
    "Swimmer": 0.8,
    "Walker2d": 1.8,
}
# For the robots with no registered threshold.
_EXPERT_SCORES = {"Humanoid": 5165.0, "Walker2d": 3946.0}
_EXPERT_SOURCE = "expert: TD3 on version 4, as tabulated by SimbaV2"
RENDERING_MEND = "Training works without it. Install OSMesa (Debian: libosmesa6)."


class MuJoCoTask(GymnasiumTask):
    packages = ("gymnasium", "mujoco")

    def make(self, render_mode: str | None = None) -> "gym.Env[Any, Any]":
        if render_mode is not None:
            choose_opengl()
        return super().make(render_mode)

    def score_range(self) -> ScoreRange:
        """The weights of a robot's rewards are options."""
        steps, keeps_rewards = self._time_limit(), not self.options.keys() - {TIME_LIMIT}
        ranges = {"InvertedPendulum": ScoreRange(0, steps), "InvertedDoublePendulum": ScoreRange(high=10 * steps)}
        ranges |= dict.fromkeys(("Pusher", "Reacher"), ScoreRange(high=0))
        return ranges.get(self.id.removeprefix("mujoco/"), UNBOUNDED) if keeps_rewards else UNBOUNDED

    def reference(self) -> Reference | None:
        reference, expert = super().reference(), _EXPERT_SCORES.get(self.id.removeprefix("mujoco/"))
        if reference is None or expert is None:
            return reference
        return dataclasses.replace(reference, source=f"{reference.source}; {_EXPERT_SOURCE}", expert=expert)


FAMILY = gymnasium_family("mujoco", GYMNASIUM_IDS, _RANDOM_SCORES, MuJoCoTask, rendering_mend=RENDERING_MEND)
