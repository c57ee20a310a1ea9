"""The four robots. Their rewards, observations and endings are Gymnasium's own."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.mujoco import MujocoEnv

from rlathlon.envs_custom.lean_robots import planar, spatial
from rlathlon.envs_custom.transfer import domains
from rlathlon.envs_custom.transfer.physics import Physics


class TransferRobot(MujocoEnv):
    """Goes before the robot's class in the list of bases. `parameters` has the values of the present episode.

    Any of `domains.parameter_names` may be given, as a number or as a range to draw from at each reset. The other
    keywords are the stock robot's.

    :param domain: "target" or "source": whose values the parameters that are not given have.
    :param source: Values that hold in the source domain only.
    :param drifts: The target's parameters follow their waves, from episode 1 at a seeded reset.
    :param episode: Hold the waves at this episode, or draw one from a range at each reset.
    :param recompute_mass: A resized part keeps its density, in place of its mass and inertia.
    """

    robot: str

    def __init__(
        self,
        *,
        domain: str = "target",
        source: dict[str, Any] | None = None,
        drifts: bool = False,
        episode: Any = None,
        recompute_mass: bool = False,
        **kwargs: Any,
    ) -> None:
        own = {"domain": domain, "source": source, "drifts": drifts, "episode": episode}
        arguments = own | {"recompute_mass": recompute_mass} | kwargs
        given = {name: kwargs.pop(name) for name in domains.parameter_names(self.robot) if name in kwargs}
        in_source = domains.read_parameters(self.robot, source or {}, "source.")
        self._rules: Mapping[str, domains.Value | domains.Wave] = {
            **domains.default_parameters(self.robot, domain, drifts=drifts),
            **(in_source if domain == "source" else {}),
            **domains.read_parameters(self.robot, given),
        }
        self._varying = [name for name, rule in self._rules.items() if not isinstance(rule, float)]
        self._held_episode, self.episode = domains.read_episode(episode), 0
        super().__init__(**kwargs)
        gym.utils.EzPickle.__init__(self, **arguments)  # type: ignore[arg-type]
        always_in_air = "wind" in domains.SHIFTS[self.robot] or "wind" in self._varying
        self._physics = Physics(self.model, always_in_air=always_in_air, recompute_mass=recompute_mass)
        self._set_parameters(1, np.random.default_rng(0))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        gym.Env.reset(self, seed=seed)
        held = self._held_episode
        if held is None:
            self.episode = 1 if seed is not None else self.episode + 1
        else:
            self.episode = int(self.np_random.integers(held[0], held[1] + 1)) if isinstance(held, list) else held
        if self._varying:
            self._set_parameters(self.episode, self.np_random)
        observation, info = super().reset(options=options)
        return observation, info | self.parameters

    def step(self, action: Any) -> Any:
        result = super().step(action)
        for name in self._varying:
            result[4][name] = np.float64(self.parameters[name])
        return result

    def _set_parameters(self, episode: int, generator: np.random.Generator) -> None:
        def value(rule: domains.Value | domains.Wave) -> float:
            if isinstance(rule, domains.Wave):
                return rule.at(episode)
            return generator.uniform(rule[0], rule[1]) if isinstance(rule, list) else rule

        self.parameters = {name: value(rule) for name, rule in self._rules.items()}
        self._physics.set(self.parameters)


class Hopper(TransferRobot, planar.HopperEnv):
    robot = "Hopper"


class Walker2d(TransferRobot, planar.Walker2dEnv):
    robot = "Walker2d"


class Ant(TransferRobot, spatial.AntEnv):
    robot = "Ant"


class Humanoid(TransferRobot, spatial.HumanoidEnv):
    robot = "Humanoid"
