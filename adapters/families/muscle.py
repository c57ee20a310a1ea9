"""Musculoskeletal tasks: two challenges on OpenSim, and two cheaper tasks on MuJoCo's muscles."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar

from rlathlon.adapters.family import Extra
from rlathlon.adapters.generic.gymnasium_task import GymnasiumTask, gymnasium_family, own_tasks
from rlathlon.adapters.task import TIME_LIMIT, Reference, Task
from rlathlon.common.settings.arguments import Signature, without_defaults
from rlathlon.envs_custom.registration import MUSCLE_TASKS

# Means of 100 episodes (20 on OpenSim), from `python -m benchmarks.baselines --random-only`.
_RANDOM_SCORES = {"Elbow": -132.8, "Prosthetics": -562.5, "Run": -0.79, "Walk": -0.55}


def _missing_models() -> str | None:
    from rlathlon.envs_custom.muscle.model_files import HASHES, is_cached

    return None if all(map(is_cached, HASHES)) else "its models are not here yet. Run `rlathlon download muscle`."


_MYO = Extra("myo", "myo_sim", "myo-sim==0.2.3", example="muscle/Elbow")
_OPENSIM = Extra("opensim", "opensim", "opensim==4.6", example="muscle/Run", missing_files=_missing_models)


class MuscleTask(GymnasiumTask):
    packages: ClassVar[Sequence[str]] = ("gymnasium", "mujoco", "myo-sim")
    _extra = _MYO
    _simulator = "our task on a myo-sim model in MuJoCo. Its scores are not MyoSuite's"
    _ends_by_itself = True

    def _signature(self) -> Signature:
        return Signature(self.creator(), hidden=["render_mode", "max_frames"])

    def _settings(self) -> dict[str, Any]:
        return self._signature().defaults | self.options

    def _check(self, options: dict[str, Any]) -> dict[str, Any]:
        if isinstance(options.get("model"), str):
            options["model"] = options["model"].upper()
        return super()._check(options)

    def default_options(self) -> dict[str, Any]:
        return self._signature().defaults | {TIME_LIMIT: None}

    def _frames(self) -> int:
        settings = self._settings()
        if TIME_LIMIT in settings:
            return int(settings[TIME_LIMIT] * settings["frame_skip"])
        kind: Any = self.creator()
        return int(kind.usual_frames(settings))

    def _time_limit(self) -> int:
        return -(-self._frames() // max(1, int(self._settings()["frame_skip"])))

    def _arguments(self) -> dict[str, Any]:
        self._extra.require()
        return super()._arguments() | {"max_frames": self._frames()}

    def rules(self) -> dict[str, Any]:
        return super().rules() | {"simulator": self._simulator, "frames": f"at most {self._frames()}, of 10 ms"}

    def reference(self) -> Reference | None:
        return None if self.options else Reference("random: uniform excitations", random=self._random_score)


class OpenSimTask(MuscleTask):
    packages = ("gymnasium", "opensim")
    incidental = ("model_folder",)
    _extra = _OPENSIM
    _simulator = "OpenSim"

    def __init__(self, task_id: str, *more: Any) -> None:
        from rlathlon.envs_custom.muscle import model_files

        super().__init__(task_id, *more)
        kind: Any = self.creator()
        self._file, self._own_hash = kind.model_file(self._settings()), None
        if "model_folder" in self.options:
            path = model_files.model_path(self._file, self.options["model_folder"])
            if (found := model_files.content_hash(path.read_bytes())) not in model_files.HASHES[self._file]:
                self._own_hash = found
                self.notes = [f"{path} differs from the published model, so its scores are not the challenge's."]

    def _check(self, options: dict[str, Any]) -> dict[str, Any]:
        from rlathlon.envs_custom.muscle.opensim_body import integrator_name

        if isinstance(options.get("model_folder"), str | Path):
            options["model_folder"] = str(Path(options["model_folder"]).expanduser().absolute())
        checked = super()._check(options)
        if "integrator" in checked:
            checked["integrator"] = integrator_name(checked["integrator"])
        return without_defaults(checked, self.default_options())

    def identity(self) -> dict[str, Any]:
        """The model's content counts, and not where it lies."""
        return super().identity() | ({"model": self._own_hash} if self._own_hash else {})

    def rules(self) -> dict[str, Any]:
        origin = f"changed, with SHA-256 {self._own_hash}" if self._own_hash else "as in osim-rl"
        return super().rules() | {"model": f"{self._file}, {origin}"}


def _task(task_id: str, *more: Any) -> Task:
    return (OpenSimTask if task_id in ("muscle/Prosthetics", "muscle/Run") else MuscleTask)(task_id, *more)


_TASKS, _RENDERING_MEND = own_tasks(MUSCLE_TASKS, _RANDOM_SCORES), "Reinstall opencv-python-headless."
FAMILY = gymnasium_family("muscle", _TASKS, _task, rendering_mend=_RENDERING_MEND, extras=(_MYO, _OPENSIM))
