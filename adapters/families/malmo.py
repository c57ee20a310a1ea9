"""Malmo's missions, in the embedded world or on a server."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, ClassVar

from rlathlon.adapters.abilities import servers_of
from rlathlon.adapters.generic.gymnasium_task import GymnasiumTask, gymnasium_family, own_tasks
from rlathlon.adapters.generic.served import Served
from rlathlon.adapters.task import FALLBACK_TIME_LIMIT, TIME_LIMIT, Reference, Registration, Task
from rlathlon.common.inputs.fingerprints import digest
from rlathlon.envs_custom.registration import MALMO_TASKS

# Means of 1,000 episodes, from `python -m benchmarks.baselines --random-only --episodes 1000`.
_RANDOM_SCORES = {"CliffWalking": -110.7, "HillDescent": -8163.0, "Maze": -78.6}


class EmbeddedTask(GymnasiumTask):
    """It keeps the mission's text, so a file that changes while its runs go on does not change them."""

    incidental = ("address", "timeout", "retries", "moves_folder")
    _back_end: ClassVar[str] = "rlathlon's embedded block world, which is not Minecraft"

    def __init__(self, task_id: str, *more: Any) -> None:
        super().__init__(task_id, *more)
        env = self.creator()(**{name: value for name, value in self.options.items() if name != TIME_LIMIT})
        mission, self._actions = env.definition, env.get_action_meanings()
        self._xml, self._is_visual = mission.document.xml(), len(env.observation_space.shape) > 1
        if hasattr(env, "usual_observation") and self.options.get("observation") == env.usual_observation():
            del self.options["observation"]
        self._is_substituted = bool(mission.natural_world and self.options.get("substitute_terrain"))
        self._passed_over = [] if servers_of(self) else list(mission.findings.passed_over)
        limit, quotas = mission.rules.time_limit, mission.rules.quotas
        longest_quota = max((quota.commands for quota in quotas), default=0)
        self._longest = -(-limit.ticks // env.frame_skip) if limit else max(FALLBACK_TIME_LIMIT, longest_quota)
        self.notes = [] if limit or quotas else list(self.notes)
        if self._passed_over:
            self.notes.append(f"{mission.document.place.rsplit(':', 2)[0]}: {mission.notice()}")
        if hasattr(env, "mission") and env.mission is None:
            self.notes.append(f"{task_id} plays an example. The option `mission` names a file of yours.")

    def _check(self, options: dict[str, Any]) -> dict[str, Any]:
        from rlathlon.envs_custom.seats import read_addresses

        for name, value in options.items():
            options[name] = os.fspath(value) if isinstance(value, os.PathLike) else value
        if options.get("address") is not None:
            options["address"] = list(map(str, read_addresses(options["address"])))
        return super()._check(options)

    def default_options(self) -> dict[str, Any]:
        return self._signature().defaults | {TIME_LIMIT: None}

    def _time_limit(self) -> int:
        return int(self.options.get(TIME_LIMIT, self._longest))

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | ({"mission": self._xml} if "mission" in self.options else {})

    def preset_keys(self) -> Sequence[str]:
        return ["malmo/pixels"] if self._is_visual else super().preset_keys()

    def named_files(self) -> list[Path]:
        return []

    def identity(self) -> dict[str, Any]:
        """The mission's meaning counts, and not where its file lies, its comments or its layout."""
        identity = super().identity()
        identity["options"] |= {"mission": digest([self._xml])} | ({"back_end": "server"} if servers_of(self) else {})
        return identity

    def protocol(self) -> dict[str, Any]:
        protocol = super().protocol()
        for name in ["mission"] if servers_of(self) else ["mission", "lag"]:
            protocol["options"].pop(name, None)
        return protocol

    def rules(self) -> dict[str, Any]:
        rules = {"gymnasium_id": self._spec.id, "time_limit": self._time_limit(), "back_end": self._back_end}
        rules |= {"mission": digest([self._xml]), "commands": self._actions}
        rules |= {"passed_over": self._passed_over} if self._passed_over else {}
        return rules | ({"terrain": "hills of ours, in place of Minecraft's"} if self._is_substituted else {})

    def reference(self) -> Reference | None:
        if self._random_score is None or self.options.keys() - {"observation", "frame_size", "moves_folder"}:
            return None
        return Reference("random: uniform actions, in the embedded world", random=self._random_score)


class ServerTask(Served, EmbeddedTask):
    _back_end = "a MalmoEnv server: Minecraft, or whatever else answered at the address"


def _task(task_id: str, spec: Registration, options: Mapping[str, Any], random_score: float | None) -> Task:
    return (EmbeddedTask if options.get("address") is None else ServerTask)(task_id, spec, options, random_score)


FAMILY = gymnasium_family("malmo", own_tasks(MALMO_TASKS, _RANDOM_SCORES), _task, rendering_mend="Reinstall numba.")
