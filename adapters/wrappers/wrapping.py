"""The wrappers that an algorithm's settings put around a task. They change what it sees, never its score."""

import copy
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, SupportsFloat, cast

import gymnasium as gym

from rlathlon.adapters.task import Resumable
from rlathlon.common.info_keys import TASK_REWARD
from rlathlon.common.object_state import object_state, restore_object

Env = gym.Env[Any, Any]
Step = tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]


@dataclass(frozen=True)
class Part:
    """A wrapper's or a callback's class, with its keyword arguments."""

    kind: type
    arguments: dict[str, Any] = field(default_factory=dict)

    def __call__(self, *wrapped: Any) -> Any:
        return self.kind(*wrapped, **copy.deepcopy(self.arguments))


@dataclass(frozen=True)
class Wrapping:
    """In RL Zoo's order: `env` around each environment, `vec_env` around all, the normaliser, then the frame stack."""

    env: tuple[Part, ...] = ()
    vec_env: tuple[Part, ...] = ()
    frame_stack: int = 1

    def around(self, env: Env) -> Env:
        return Wrapped(env, self.env) if self.env else env


class _Tally(gym.Wrapper[Any, Any, Any, Any]):
    """Adds up the task's own rewards, under wrappers that may change them or take several steps."""

    total = 0.0

    def step(self, action: Any) -> Step:
        result = self.env.step(action)
        self.total += float(result[4].get(TASK_REWARD, result[1]))
        return result


class Wrapped(gym.Wrapper[Any, Any, Any, Any]):
    """It is `Resumable` if `env` is."""

    def __init__(self, env: Env, parts: Iterable[Part]) -> None:
        self._tally = wrapped = _Tally(env)
        for part in parts:
            wrapped = part(wrapped)
        super().__init__(wrapped)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        self._tally.total = 0.0  # steps that a wrapper takes as it resets count for the new episode
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> Step:
        observation, reward, terminated, truncated, info = self.env.step(action)
        earned, self._tally.total = self._tally.total, 0.0
        return observation, reward, terminated, truncated, info | {TASK_REWARD: earned}

    def state(self) -> dict[str, Any]:
        return {"task": cast(Resumable, self._tally.env).state(), "layers": [*map(object_state, self._layers())]}

    def restore(self, state: dict[str, Any]) -> bool:
        for layer, saved in zip(self._layers(), state["layers"], strict=True):
            restore_object(layer, saved)
        return cast(Resumable, self._tally.env).restore(state["task"])

    def _layers(self) -> Iterator[Env]:
        layer: Any = self.env
        while layer is not self._tally.env:
            yield layer
            layer = layer.env
