"""Gymnasium's classic control tasks."""

import math
from collections.abc import Sequence
from typing import Any

from rlathlon.adapters.family import Alias
from rlathlon.adapters.generic.gymnasium_task import GymnasiumTask, gymnasium_family
from rlathlon.adapters.task import Env, ScoreRange
from rlathlon.common.settings.arguments import Signature

# With random play's mean over 100 episodes, from `python -m benchmarks.baselines --random-only`.
_TASKS = {
    "Acrobot": ("Acrobot-v1", -497.1),
    "CartPole": ("CartPole-v1", 23.7),
    "MountainCar": ("MountainCar-v0", -200.0),
    "MountainCarContinuous": ("MountainCarContinuous-v0", -33.3),
    "Pendulum": ("Pendulum-v1", -1207.6),
}
# Where they lie in an observation.
_VELOCITIES = {"Acrobot": [4, 5], "CartPole": [1, 3], "MountainCar": [1], "MountainCarContinuous": [1], "Pendulum": [2]}
_HIDE = "hide_velocities"

_PENDULUMS_WORST_STEP = -(math.pi**2 + 0.1 * 8**2 + 0.001 * 2**2)  # hanging down, at full speed and torque


def _own_options(hide_velocities: bool = False) -> None:
    """What we add to the constructor's arguments."""


def _id_without_velocities(gymnasium_id: str) -> str:
    """As RL Zoo registers it."""
    return gymnasium_id.replace("-v", "NoVel-v")


class ClassicTask(GymnasiumTask):
    later_options = view_options = (_HIDE,)

    def _signature(self) -> Signature:
        signature, own = super()._signature(), Signature(_own_options)
        signature.parameters |= own.parameters
        signature.defaults |= own.defaults
        return signature

    def _arguments(self) -> dict[str, Any]:
        return {name: value for name, value in super()._arguments().items() if name != _HIDE}

    def make(self, render_mode: str | None = None) -> Env:
        from rlathlon.adapters.wrappers.hiding import Hiding

        env = super().make(render_mode)
        return Hiding(env, _VELOCITIES[self.id.removeprefix("classic/")]) if _HIDE in self.options else env

    def gymnasium_ids(self) -> Sequence[str]:
        return [_id_without_velocities(self._spec.id)] if _HIDE in self.options else super().gymnasium_ids()

    def zoo_keys(self) -> Sequence[str]:
        return (*self.gymnasium_ids(), f"{self.id}NoVel") if _HIDE in self.options else super().zoo_keys()

    def preset_keys(self) -> Sequence[str]:
        return (f"{self.id}NoVel", *super().preset_keys()) if _HIDE in self.options else super().preset_keys()

    def score_range(self) -> ScoreRange:
        steps = self._time_limit()
        return {
            "classic/CartPole": ScoreRange(-1, 0) if self.options.get("sutton_barto_reward") else ScoreRange(1, steps),
            "classic/MountainCarContinuous": ScoreRange(-0.1 * steps, 100),
            "classic/Pendulum": ScoreRange(_PENDULUMS_WORST_STEP * steps, 0),
        }.get(self.id, ScoreRange(-steps, 0))


_ALIASES = {_id_without_velocities(known): Alias(name, {_HIDE: True}) for name, (known, _) in _TASKS.items()}
FAMILY = gymnasium_family("classic", _TASKS, ClassicTask, aliases=_ALIASES)
