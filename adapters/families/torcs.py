"""TORCS's tracks, on Debian's package or on an SCR server."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from rlathlon.adapters.abilities import servers_of
from rlathlon.adapters.family import Family
from rlathlon.adapters.generic.gymnasium_task import GymnasiumTask, registration_of
from rlathlon.adapters.generic.served import Served
from rlathlon.adapters.task import TIME_LIMIT, Env, Reference, Registration, Task
from rlathlon.common.errors import InputError
from rlathlon.common.inputs.fingerprints import digest
from rlathlon.common.settings.arguments import Signature, without_defaults
from rlathlon.envs_custom.registration import TORCS_FRAMES, gymnasium_id
from rlathlon.envs_custom.torcs.installation import VERSION, Installation
from rlathlon.envs_custom.torcs.known_tracks import KNOWN_TRACKS

_USUAL_TRACK = "g-track-1"
_GYMNASIUM_ID = gymnasium_id("Torcs")
# Means of 100 episodes, from `python -m benchmarks.baselines --random-only`.
_RANDOM_SCORES = {_USUAL_TRACK: 98.0}


class StockTask(GymnasiumTask):
    incidental = ("address", "timeout", "relaunch_every")
    _back_end: ClassVar[str] = f"Debian's TORCS {VERSION}, in lock-step with our robot"
    _camera: ClassVar[str] = "drawn by rlathlon from the track's geometry, and not TORCS's graphics"

    def __init__(self, track: str, spec: Registration, options: Mapping[str, Any]) -> None:
        self._track = track
        super().__init__(f"torcs/{track}", spec, options, _RANDOM_SCORES.get(track))
        env = self.creator()(**{name: value for name, value in self.options.items() if name != TIME_LIMIT})
        self._frames_per_step, self._is_visual = env.frames_per_step, env.observation == "pixels"
        is_users_own = track not in KNOWN_TRACKS and not servers_of(self)
        self._contents = {"track": digest([str(Installation.expected().track_file(track))], 8)} if is_users_own else {}

    def _signature(self) -> Signature:
        return Signature(self.creator(), hidden=["render_mode", "track"])

    def _check(self, options: dict[str, Any]) -> dict[str, Any]:
        from rlathlon.envs_custom.seats import read_addresses
        from rlathlon.envs_custom.torcs.env import SCR_PORT, usual_frame_skip

        if options.get("address") is not None:
            options["address"] = list(map(str, read_addresses(options["address"], SCR_PORT)))
        checked = super()._check(options)
        return without_defaults(checked, {"frame_skip": usual_frame_skip(checked.get("observation"))})

    def default_options(self) -> dict[str, Any]:
        return self._signature().defaults | {TIME_LIMIT: None}

    def _time_limit(self) -> int:
        return int(self.options.get(TIME_LIMIT, -(-TORCS_FRAMES // self._frames_per_step)))

    def _arguments(self) -> dict[str, Any]:
        return super()._arguments() | {"track": self._track}

    def make(self, render_mode: str | None = None) -> Env:
        if not servers_of(self) and (missing := _missing()):
            raise InputError(missing)
        return super().make(render_mode)

    def gymnasium_ids(self) -> Sequence[str]:
        return ()

    def preset_keys(self) -> Sequence[str]:
        controls = "" if self.options.get("pedals", True) else "-steering"
        return [f"torcs/{'pixels' if self._is_visual else 'sensors'}{controls}"]

    def identity(self) -> dict[str, Any]:
        identity = super().identity()
        identity["options"] |= {"back_end": "server"} if servers_of(self) else self._contents
        return identity

    def rules(self) -> dict[str, Any]:
        rules = super().rules() | {"back_end": self._back_end, "frames_per_step": self._frames_per_step}
        return rules | self._contents | ({"camera": self._camera} if self._is_visual else {})

    def reference(self) -> Reference | None:
        if self._random_score is None or self.identity()["options"]:
            return None
        return Reference("random: uniform steering, throttle and brake", random=self._random_score)


class ServerTask(Served, StockTask):
    _back_end = "an SCR server: a patched TORCS, which does not wait for the agent, or whatever else answered"
    _camera = "the server's"


def _missing() -> str | None:
    from rlathlon.envs_custom.torcs.robot import robot_obstacle

    return robot_obstacle(Installation.expected())


def _tracks() -> list[str]:
    """Debian's, whether they are here or not, and any others that are."""
    return list(dict.fromkeys([_USUAL_TRACK, *KNOWN_TRACKS, *Installation.expected().tracks()]))


def _task(name: str, options: Mapping[str, Any]) -> Task:
    return (StockTask if options.get("address") is None else ServerTask)(name, registration_of(_GYMNASIUM_ID), options)


_RENDERING_MEND, _KNOWN_AS = "Reinstall opencv-python-headless.", {_USUAL_TRACK: _GYMNASIUM_ID}
FAMILY = Family("torcs", _tracks, _task, _RENDERING_MEND, missing_program=_missing, gymnasium_ids=_KNOWN_AS)
