"""A study in MLflow: a parent run, with a child for each trial. The trials' own runs lie under those."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from rlathlon.common.inputs.fingerprints import digest
from rlathlon.common.settings.secrets import masked
from rlathlon.tracking.manifest import Manifest, StudyRecord, TrialRecord, trial_label
from rlathlon.tracking.mlflow.experiment import Experiment, Run
from rlathlon.tracking.mlflow.files import FILES_OWED, Attachments, secrets_of
from rlathlon.tracking.mlflow.values import flatten, milliseconds, new_points, points
from rlathlon.tracking.store import Store

_STATUS = {"complete": "FINISHED", "diverged": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}
_STORE_TAG, _PART_TAG, _VERSION_TAG = "mirror.study_store", "mirror.part", "mirror.version"


class StudyMirror:
    def __init__(self, experiment: Experiment, store: Store, manifest: Manifest, files: Attachments) -> None:
        self._files = files
        self._experiment, self._store, self._manifest = experiment, store, manifest
        self._runs: dict[str, Run] = {}
        self._thorough = False

    def sync(self, *, thorough: bool = False) -> dict[str, str]:
        """The MLflow run of each run's trial, by run id."""
        study = self._manifest.study
        assert study is not None
        self._runs, self._thorough = self._search(), thorough
        unfinished = "RUNNING" if self._store.is_searching(self._manifest.name) else "KILLED"
        parent = self._sync_study(study, "FINISHED" if study.done else unfinished)
        drawn = [(trial, _STATUS.get(trial.state, unfinished)) for trial in study.trials if trial.settings]
        trials = {trial_label(trial.number): self._sync_trial(trial, status, parent) for trial, status in drawn}
        return {member.id: trials[member.algorithm] for member in reversed(self._manifest.members)}

    def _search(self) -> dict[str, Run]:
        return {run.tags[_PART_TAG]: run for run in self._experiment.runs(_STORE_TAG, [self._store.id])}

    def _sync_study(self, study: StudyRecord, status: str) -> str:
        started = study.trials[0].started if study.trials else None
        run = self._run("study", self._manifest.name, {"level": "study"}, started)
        if self._is_behind(run, version := digest([study.results, study.done, status])) or FILES_OWED in run.tags:
            if study.done:
                folders = (self._store.run(member.id) for member in self._manifest.members)
                files = sorted(self._store.study_folder(self._manifest.name).glob("[!.]*"))
                self._files.owe(run.id, files, set().union(*map(secrets_of, folders)))
            self._experiment.log(run.id, new_points(run, study.results), _new_params(run, study.description), {})
            self._conclude(run, status, version)
        return run.id

    def _sync_trial(self, trial: TrialRecord, status: str, parent: str) -> str:
        # Params cannot be changed. If optuna.db was deleted, a number comes again with other settings.
        part = f"{trial.number} {digest(trial.settings, 8)}"
        place = {"level": "trial", "trial": str(trial.number), "mlflow.parentRunId": parent}
        run = self._run(part, trial_label(trial.number), place, trial.started)
        if self._is_behind(run, version := digest([asdict(trial), status, parent])):
            values = {"objective": trial.score, "cpu_seconds": trial.cpu_seconds}
            metrics = new_points(run, {key: value for key, value in values.items() if value is not None})
            for stage, score in enumerate(trial.stage_scores, 1):  # with one time, so that a repeat is stored once
                metrics += points({"stage_score": score}, stage, run.started / 1000)
            tags = {"state": trial.state, "error": trial.error or "", "mlflow.parentRunId": parent}
            self._experiment.log(run.id, metrics, _new_params(run, masked(trial.settings)), tags)
            self._conclude(run, status, version, trial.ended)
        return run.id

    def _run(self, part: str, name: str, tags: Mapping[str, str], started: float | None) -> Run:
        if part not in self._runs:
            tags = {**tags, _STORE_TAG: self._store.id, _PART_TAG: part}
            self._runs[part] = self._experiment.create_run(name, tags, milliseconds(started))
        return self._runs[part]

    def _is_behind(self, run: Run, version: str) -> bool:
        return self._thorough or run.tags.get(_VERSION_TAG) != version

    def _conclude(self, run: Run, status: str, version: str, ended: float | None = None) -> None:
        self._experiment.set_status(run.id, status, None if status == "RUNNING" else milliseconds(ended))
        self._experiment.log(run.id, [], {}, {_VERSION_TAG: version})


def _new_params(run: Run, settings: Mapping[str, Any]) -> dict[str, str]:
    return {key: value for key, value in flatten(settings).items() if key not in run.params}
