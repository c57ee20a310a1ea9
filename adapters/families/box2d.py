"""Gymnasium's Box2D tasks."""

from typing import TYPE_CHECKING, Any

from rlathlon.adapters.generic.gymnasium_task import GymnasiumTask, gymnasium_family
from rlathlon.adapters.task import UNBOUNDED, ScoreRange

if TYPE_CHECKING:
    import gymnasium as gym

GYMNASIUM_IDS = {
    "BipedalWalker": "BipedalWalker-v3",
    "BipedalWalkerHardcore": "BipedalWalkerHardcore-v3",
    "CarRacing": "CarRacing-v3",
    "LunarLander": "LunarLander-v3",
    "LunarLanderContinuous": "LunarLanderContinuous-v3",
}
# Means of 100 episodes, from `python -m benchmarks.baselines --random-only`.
_RANDOM_SCORES = {
    "BipedalWalker": -102.1,
    "BipedalWalkerHardcore": -109.5,
    "CarRacing": -32.6,
    "LunarLander": -192.0,
    "LunarLanderContinuous": -212.7,
}


class Box2DTask(GymnasiumTask):
    packages = ("gymnasium", "box2d")

    def make(self, render_mode: str | None = None) -> "gym.Env[Any, Any]":
        from rlathlon.adapters.families.box2d_world import FreshWorld, keeps_its_world

        env = super().make(render_mode)
        return FreshWorld(env) if keeps_its_world(env) else env

    def score_range(self) -> ScoreRange:
        return ScoreRange(high=1000) if self.id == "box2d/CarRacing" else UNBOUNDED  # its tiles pay 1,000 in all

    def rules(self) -> dict[str, Any]:
        return super().rules() | {"physics": "a new Box2D world for every episode"}


FAMILY = gymnasium_family("box2d", GYMNASIUM_IDS, _RANDOM_SCORES, Box2DTask)
