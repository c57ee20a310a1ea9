"""TORCS's tracks, on Debian's package or on an SCR server."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

from rlathlon.adapters.abilities import servers_of
from rlathlon.adapters.family import Family
from rlathlon.adapters.generic.gymnasium_task import GymnasiumTask, registration_of
from rlathlon.adapters.generic.served import Served
from rlathlon.adapters.task import TIME_LIMIT, Env, Reference, Registration, Task
from rlathlon.common.errors import InputError, SettingsError, suggest
from rlathlon.common.inputs.fingerprints import digest
from rlathlon.common.settings.arguments import Signature, without_defaults
from rlathlon.envs_custom.registration import TORCS_FRAMES, gymnasium_id
from rlathlon.envs_custom.torcs.installation import VERSION, Installation
from rlathlon.envs_custom.torcs.known_tracks import KNOWN_TRACKS

_USUAL_TRACK = "g-track-1"
_TRAINING_TRACKS = "training_tracks"
_GYMNASIUM_ID = gymnasium_id("Torcs")
# Means of 100 episodes, from `python -m benchmarks.baselines --random-only`.
_RANDOM_SCORES = {_USUAL_TRACK: 98.0}


class StockTask(GymnasiumTask):
    incidental = ("address", "timeout", "relaunch_every")
    training_only = later_options = (_TRAINING_TRACKS,)
    _back_end: ClassVar[str] = f"Debian's TORCS {VERSION}, in lock-step with our robot"
    _camera: ClassVar[str] = "drawn by rlathlon from the track's geometry, and not TORCS's graphics"

    def __init__(self, track: str, spec: Registration, options: Mapping[str, Any]) -> None:
        self._track: str | list[str] = track
        super().__init__(f"torcs/{track}", spec, options, _RANDOM_SCORES.get(track))
        env = self.creator()(**{name: value for name, value in self.scored_options().items() if name != TIME_LIMIT})
        self._frames_per_step, self._is_visual = env.frames_per_step, env.observation == "pixels"
        is_users_own = track not in KNOWN_TRACKS and not servers_of(self)
        self._contents = {"track": digest([str(Installation.expected().track_file(track))], 8)} if is_users_own else {}
        own = [name for name in self.options.get(_TRAINING_TRACKS, ()) if name not in KNOWN_TRACKS]
        files = [str(Installation.expected().track_file(name)) for name in own]
        self._training_contents = {"own_training_tracks": digest(files, 8)} if files else {}

    def _signature(self) -> Signature:
        return Signature(self.creator(), hidden=["render_mode", "track"])

    def _check(self, options: dict[str, Any]) -> dict[str, Any]:
        from rlathlon.envs_custom.seats import read_addresses
        from rlathlon.envs_custom.torcs.env import SCR_PORT, usual_frame_skip

        if options.get("address") is not None:
            options["address"] = list(map(str, read_addresses(options["address"], SCR_PORT)))
        drawn = options.pop(_TRAINING_TRACKS, None)
        checked = super()._check(options)
        if drawn is not None:
            checked[_TRAINING_TRACKS] = _read_tracks(drawn, is_served="address" in checked)
        return without_defaults(checked, {"frame_skip": usual_frame_skip(checked.get("observation"))})

    def default_options(self) -> dict[str, Any]:
        return self._signature().defaults | {TIME_LIMIT: None, _TRAINING_TRACKS: None}

    def _time_limit(self) -> int:
        return int(self.options.get(TIME_LIMIT, -(-TORCS_FRAMES // self._frames_per_step)))

    def _arguments(self) -> dict[str, Any]:
        return self.scored_options() | {TIME_LIMIT: self._time_limit(), "track": self._track}

    def make_training(self) -> Env:
        if _TRAINING_TRACKS not in self.options:
            return super().make_training()
        drawing = copy.copy(self)
        drawing.options, drawing._track = self.scored_options(), self.options[_TRAINING_TRACKS]
        return drawing.make_training()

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
        identity["options"] |= {"back_end": "server"} if servers_of(self) else self._contents | self._training_contents
        return identity

    def rules(self) -> dict[str, Any]:
        rules = super().rules() | {"back_end": self._back_end, "frames_per_step": self._frames_per_step}
        return rules | self._contents | ({"camera": self._camera} if self._is_visual else {})

    def reference(self) -> Reference | None:
        if self._random_score is None or self.identity()["options"].keys() - {_TRAINING_TRACKS}:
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


def _read_tracks(given: object, *, is_served: bool) -> list[str]:
    """Sorted, so that their order is no part of a run's id. Raises SettingsError."""
    names, known = [given] if isinstance(given, str) else given, _tracks()
    if is_served:
        raise SettingsError({_TRAINING_TRACKS: "an SCR server drives the track of your own race. Remove it."})
    if not isinstance(names, list | tuple) or not names:
        raise SettingsError({_TRAINING_TRACKS: "give a list of tracks, such as [g-track-1, g-track-3]."})
    names = [str(name).removeprefix("torcs/") for name in names]
    for name in set(names) - set(known):
        raise SettingsError({_TRAINING_TRACKS: f"there is no track '{name}'. {suggest(name, known)}"})
    return sorted(names)


def _task(name: str, options: Mapping[str, Any]) -> Task:
    return (StockTask if options.get("address") is None else ServerTask)(name, registration_of(_GYMNASIUM_ID), options)


_RENDERING_MEND, _KNOWN_AS = "Reinstall opencv-python-headless.", {_USUAL_TRACK: _GYMNASIUM_ID}
FAMILY = Family("torcs", _tracks, _task, _RENDERING_MEND, missing_program=_missing, gymnasium_ids=_KNOWN_AS)
