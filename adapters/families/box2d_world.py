"""Makes a Box2D episode depend on its seed alone."""

from typing import Any

import Box2D
import gymnasium as gym
from gymnasium.envs.box2d import BipedalWalker, CarRacing


def keeps_its_world(env: gym.Env[Any, Any]) -> bool:
    return isinstance(env.unwrapped, BipedalWalker | CarRacing)


class FreshWorld(gym.Wrapper[Any, Any, Any, Any], gym.utils.RecordConstructorArgs):
    """A reused world orders its contacts by what was in it before, so earlier episodes would change this one."""

    def __init__(self, env: gym.Env[Any, Any]) -> None:
        gym.utils.RecordConstructorArgs.__init__(self)
        gym.Wrapper.__init__(self, env)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        simulator: Any = self.unwrapped
        simulator._destroy()
        simulator.world = Box2D.b2World(gravity=tuple(simulator.world.gravity))
        return self.env.reset(seed=seed, options=options)
