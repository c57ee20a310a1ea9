"""PettingZoo's parallel environments, with one policy for all agents."""

import dataclasses
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rlathlon.adapters.generic.pettingzoo_task import PettingZooTask, full_path
from rlathlon.adapters.task import Task

if TYPE_CHECKING:
    import gymnasium as gym


@dataclasses.dataclass(frozen=True)
class NoOptions:
    pass


class ParallelTask(PettingZooTask):
    api, own_options = "parallel", NoOptions

    def make(self, render_mode: str | None = None) -> "gym.Env[Any, Any]":
        from rlathlon.adapters.generic.parallel_env import Team

        return Team(self._game(render_mode), self._time_limit)

    def make_training(self) -> "gym.Env[Any, Any]":
        from rlathlon.adapters.snapshots.episode_replay import EpisodeReplay

        return EpisodeReplay(self.make())

    def rules(self) -> dict[str, Any]:
        return super().rules() | {
            "agents": "one policy plays all; the reward is their mean, and each one's step counts"
        }


def imported_task(path: str, options: Mapping[str, Any]) -> Task | None:
    return (
        None if (full := full_path(path, "parallel_env")) is None else ParallelTask(f"parallel/{full}", full, options)
    )
