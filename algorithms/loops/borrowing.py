"""Lets a simulator take an environment's steps, so that its wrappers end as if they had seen each of them."""

from typing import Any

import gymnasium as gym
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit
from stable_baselines3.common.monitor import Monitor

from rlathlon.common.simulators import SeeThrough, Simulator, Steps
from rlathlon.envs_custom.compiled.finding import candidate_for, has_stock_step, simulator_of

_UNLIMITED = 2**62
_BOOKKEEPERS = (Monitor, OrderEnforcing, PassiveEnvChecker, TimeLimit)


class Borrowed:
    def __init__(self, env: gym.Env[Any, Any], layers: list[Any], simulator: Simulator) -> None:
        self._env, self.simulator = env, simulator
        self._limits: list[Any] = [layer for layer in layers if type(layer) is TimeLimit]
        self._monitors = [layer for layer in layers if type(layer) is Monitor]
        self._ours = [layer for layer in layers if isinstance(layer, SeeThrough)]
        self.hidden = [place for layer in self._ours for place in layer.hidden]

    def steps_left(self) -> int:
        return min([_UNLIMITED, *(limit._max_episode_steps - limit._elapsed_steps for limit in self._limits)])

    def catch_up(self, steps: Steps) -> None:
        for limit in self._limits:
            limit._elapsed_steps += len(steps.rewards)
        for monitor in self._monitors:
            monitor.rewards += steps.rewards
            monitor.total_steps += len(steps.rewards)
        for layer in self._ours:
            layer.catch_up(steps)

    def finish(self, steps: Steps, terminated: bool, truncated: bool) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        """The wrappers close an episode in their own code. Under them, `step` repeats the simulator's last one."""
        actions, rewards, final = steps
        self.catch_up(Steps(actions[:-1], rewards[:-1], final))
        inner, info = self.simulator.env, self.simulator.info()
        inner.step = lambda _: (final, rewards[-1], terminated, truncated, info)
        try:
            return self._env.step(actions[-1])
        finally:
            del inner.step


def _layers(env: gym.Env[Any, Any]) -> list[Any] | None:
    """Its wrappers, or None if one could change or watch a step."""
    layers = []
    while isinstance(env, gym.Wrapper):
        if not ((type(env) in _BOOKKEEPERS or isinstance(env, SeeThrough)) and has_stock_step(env)):
            return None
        layers.append(env)
        env = env.env
    return layers


def _needs_reset(layer: Any) -> bool:
    return (type(layer) is TimeLimit and layer._elapsed_steps is None) or (type(layer) is Monitor and layer.needs_reset)


def borrow(env: gym.Env[Any, Any]) -> Borrowed | None:
    """None unless a simulator can go on with its episode."""
    if (layers := _layers(env)) is None or any(map(_needs_reset, layers)):
        return None
    return None if (simulator := simulator_of(env.unwrapped)) is None else Borrowed(env, layers, simulator)


def prepare(env: gym.Env[Any, Any]) -> None:
    if _layers(env) is not None and (simulator := candidate_for(env.unwrapped)) is not None:
        simulator.prepare()
