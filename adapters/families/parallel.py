"""PettingZoo's parallel environments, with one policy for all agents."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from rlathlon.adapters.generic.pettingzoo_task import PettingZooTask, full_path
from rlathlon.adapters.task import Env, Task


@dataclasses.dataclass(frozen=True)
class NoOptions:
    pass


class ParallelTask(PettingZooTask):
    api, own_options = "parallel", NoOptions

    def make(self, render_mode: str | None = None) -> Env:
        from rlathlon.adapters.generic.parallel_env import Team

        return Team(self._game(render_mode), self._time_limit)

    def make_training(self) -> Env:
        from rlathlon.adapters.snapshots.episode_replay import EpisodeReplay

        return EpisodeReplay(self.make())

    def rules(self) -> dict[str, Any]:
        agents = "one policy plays all; the reward is their mean, and each one's step counts"
        return super().rules() | {"agents": agents}


def imported_task(path: str, options: Mapping[str, Any]) -> Task | None:
    full = full_path(path, "parallel_env")
    return None if full is None else ParallelTask(f"parallel/{full}", full, options)
