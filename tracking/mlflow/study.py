"""A study in MLflow: a parent run, with a child for each trial. The trials' own runs lie under those."""

from collections.abc import Mapping
from dataclasses import asdict
from typing import Any

from rlathlon.common.inputs.fingerprints import digest
from rlathlon.common.masking import masked
from rlathlon.common.settings.quantities import counted, number
from rlathlon.tracking.manifest import Manifest, StudyRecord, TrialRecord, final_test_name, trial_label
from rlathlon.tracking.mlflow.experiment import Experiment, Run
from rlathlon.tracking.mlflow.files import FILES_OWED, Attachments, secrets_of
from rlathlon.tracking.mlflow.summaries import current_index
from rlathlon.tracking.mlflow.tags import OWN, PARENT, STUDY_STORE, VERSION, runs_of_store
from rlathlon.tracking.mlflow.values import flatten, milliseconds, new_points, points
from rlathlon.tracking.mlflow.views import describing, description, save_views, trials_view
from rlathlon.tracking.store import Store

_STATUS = {"complete": "FINISHED", "diverged": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}
_PART_TAG = f"{OWN}part"


class StudyMirror:
    def __init__(
        self, experiment: Experiment, store: Store, manifest: Manifest, files: Attachments, *, is_shared: bool
    ) -> None:
        self._files, self._is_shared = files, is_shared
        self.links: dict[str, str] = {}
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
        self._describe(study)
        winner = _winner(study)
        drawn = [(trial, _STATUS.get(trial.state, unfinished)) for trial in study.trials if trial.settings]
        trials = {
            trial_label(trial.number): self._sync_trial(trial, status, parent, is_winner=trial is winner)
            for trial, status in drawn
        }
        return {member.id: trials[member.algorithm] for member in reversed(self._manifest.members)}

    def _describe(self, study: StudyRecord) -> None:
        settings = dict.fromkeys(key for trial in study.trials for key in flatten(trial.settings))
        owner, run = STUDY_STORE if self._is_shared else None, self._runs["study"]
        self.links = save_views(self._experiment, self._store.id, [trials_view(settings)], owner)
        text = description(
            _result(self._store, self._manifest.name, study), {"The trials, best first": self.links["trials"]}
        )
        self._experiment.log(run.id, [], {}, describing(run.tags, text))
        self._experiment.set_own_tags(describing(self._experiment.own_tags(), text))

    def _search(self) -> dict[str, Run]:
        return {run.tags[_PART_TAG]: run for run in runs_of_store(self._experiment, STUDY_STORE, self._store.id)}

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

    def _sync_trial(self, trial: TrialRecord, status: str, parent: str, *, is_winner: bool) -> str:
        # Params cannot be changed. If optuna.db was deleted, a number comes again with other settings.
        part = f"{trial.number} {digest(trial.settings, 8)}"
        place = {"level": "trial", "trial": str(trial.number), PARENT: parent}
        run = self._run(part, trial_label(trial.number), place, trial.started)
        if self._is_behind(run, version := digest([asdict(trial), status, parent, is_winner])):
            values = {"objective": trial.score, "cpu_seconds": trial.cpu_seconds}
            metrics = new_points(run, {key: value for key, value in values.items() if value is not None})
            for stage, score in enumerate(trial.stage_scores, 1):  # with one time, so that a repeat is stored once
                metrics += points({"stage_score": score}, stage, run.started / 1000)
            tags = {"state": trial.state, "error": trial.error or "", PARENT: parent}
            tags["winner"] = str(is_winner).lower()
            if run.name != (name := "WINNER: " * is_winner + trial_label(trial.number)):
                self._experiment.rename(run.id, name)
            self._experiment.log(run.id, metrics, _new_params(run, masked(trial.settings)), tags)
            self._conclude(run, status, version, trial.ended)
        return run.id

    def _run(self, part: str, name: str, tags: Mapping[str, str], started: float | None) -> Run:
        if part not in self._runs:
            tags = {**tags, STUDY_STORE: self._store.id, _PART_TAG: part}
            self._runs[part] = self._experiment.create_run(name, tags, milliseconds(started))
        return self._runs[part]

    def _is_behind(self, run: Run, version: str) -> bool:
        return self._thorough or run.tags.get(VERSION) != version

    def _conclude(self, run: Run, status: str, version: str, ended: float | None = None) -> None:
        self._experiment.set_status(run.id, status, None if status == "RUNNING" else milliseconds(ended))
        self._experiment.log(run.id, [], {}, {VERSION: version})


def _winner(study: StudyRecord) -> TrialRecord | None:
    """While the search goes on, there is none."""
    scored = (trial for trial in study.trials if trial.score is not None and study.done)
    return max(scored, key=lambda trial: trial.score or 0.0, default=None)


def _result(store: Store, name: str, study: StudyRecord) -> list[str]:
    tuned = f"{study.description['algorithm']} on {', '.join(study.description['tasks'])}"
    if (winner := _winner(study)) is None:
        return [f"The search for {tuned} has {counted(len(study.trials), 'trial')}, and no winner yet."]
    first = (
        f"Trial {winner.number} won among {len(study.trials)} for {tuned}. Its tuning score is {number(winner.score)}, "
        "which is too high, because it was picked for that."
    )
    test = current_index(store, store.manifest(final_test_name(name))) if store.has(final_test_name(name)) else None
    return [first, *(["On fresh seeds:", *test["answer"]] if test and test.get("answer") else [])]


def _new_params(run: Run, settings: Mapping[str, Any]) -> dict[str, str]:
    return {key: value for key, value in flatten(settings).items() if key not in run.params}
