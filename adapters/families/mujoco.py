"""Gymnasium's MuJoCo tasks, in version 5."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from rlathlon.adapters.generic.gymnasium_task import GymnasiumTask, gymnasium_family
from rlathlon.adapters.generic.screen import choose_opengl
from rlathlon.adapters.task import TIME_LIMIT, UNBOUNDED, Env, Reference, Registration, ScoreRange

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

    def __init__(
        self, task_id: str, spec: Registration, options: Mapping[str, Any], random_score: float | None = None
    ) -> None:
        super().__init__(task_id, spec, options, random_score)
        if "uph_cost_weight" in self.options:
            self.notes = [
                f"{task_id}: uph_cost_weight has no effect, because Gymnasium 1.4 never applies it. Remove it."
            ]

    def make(self, render_mode: str | None = None) -> Env:
        if render_mode is not None:
            choose_opengl()
        from rlathlon.envs_custom.lean_robots import make_lean  # MuJoCo reads that choice as it is imported

        env = super().make(render_mode)
        make_lean(env.unwrapped)
        return env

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


_TASKS = {name: (f"{name}-v5", score) for name, score in _RANDOM_SCORES.items()}
FAMILY = gymnasium_family("mujoco", _TASKS, MuJoCoTask, rendering_mend=RENDERING_MEND)
