"""Gymnasium's Box2D tasks."""

from typing import Any

from rlathlon.adapters.generic.gymnasium_task import GymnasiumTask, gymnasium_family
from rlathlon.adapters.task import UNBOUNDED, Env, ScoreRange

# With random play's mean over 100 episodes, from `python -m benchmarks.baselines --random-only`.
_TASKS = {
    "BipedalWalker": ("BipedalWalker-v3", -102.1),
    "BipedalWalkerHardcore": ("BipedalWalkerHardcore-v3", -109.5),
    "CarRacing": ("CarRacing-v3", -32.6),
    "LunarLander": ("LunarLander-v3", -192.0),
    "LunarLanderContinuous": ("LunarLanderContinuous-v3", -212.7),
}


class Box2DTask(GymnasiumTask):
    packages = ("gymnasium", "box2d")

    def make(self, render_mode: str | None = None) -> Env:
        from rlathlon.adapters.families.box2d_world import FreshWorld, keeps_its_world

        env = super().make(render_mode)
        return FreshWorld(env) if keeps_its_world(env) else env

    def score_range(self) -> ScoreRange:
        return ScoreRange(high=1000) if self.id == "box2d/CarRacing" else UNBOUNDED  # its tiles pay 1,000 in all

    def rules(self) -> dict[str, Any]:
        return super().rules() | {"physics": "a new Box2D world for every episode"}


FAMILY = gymnasium_family("box2d", _TASKS, Box2DTask)
