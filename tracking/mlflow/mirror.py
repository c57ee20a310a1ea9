"""Copies a suite's run folders into MLflow. It can be repeated at any time, and adds only what is missing."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from rlathlon.common.files import read_json
from rlathlon.common.settings.secrets import masked
from rlathlon.tracking.manifest import Manifest, Member
from rlathlon.tracking.mlflow.curves import Curves
from rlathlon.tracking.mlflow.files import FILES_OWED, Attachments, secrets_of
from rlathlon.tracking.mlflow.lookup import RUN_ID_TAG, STORE_TAG, RunLookup
from rlathlon.tracking.mlflow.study import StudyMirror
from rlathlon.tracking.mlflow.summaries import SummaryMirror
from rlathlon.tracking.mlflow.target import Target
from rlathlon.tracking.mlflow.values import flatten, log, milliseconds, new_points
from rlathlon.tracking.run_folder import RunFolder, Status
from rlathlon.tracking.store import RunRow

if TYPE_CHECKING:
    from mlflow.entities import Metric, Run

_MLFLOW_STATUS = {
    "pending": "SCHEDULED",
    "running": "RUNNING",
    "interrupted": "KILLED",
    "pruned": "KILLED",
    "failed": "FAILED",
    "done": "FINISHED",
}
_SUPERSEDED, _SCORE_KEY, _DESCRIBED = "superseded", "mirror.score_key", "mirror.described"
_STARTED, _ATTEMPTS, _VIDEOS = "mirror.started", "mirror.attempts", "mirror.videos"
_PARENT = "mlflow.parentRunId"


class Mirror:
    """One MLflow experiment for the suite, with one MLflow run for each of its runs that has started."""

    def __init__(self, target: Target, manifest: Manifest, on_progress: Callable[[], None] = lambda: None) -> None:
        self._target, self._store, self.manifest, self._on_progress = target, target.store, manifest, on_progress
        self._client, self._store_id = target.client(), target.store.id
        self._members: dict[str, list[Member]] = defaultdict(list)
        for member in manifest.members:
            self._members[member.id].append(member)
        with self._store.lock("mlflow"):
            self.experiment_id = self._open_experiment()
        above = StudyMirror if manifest.study else SummaryMirror
        self._files = Attachments(self._client, on_progress)
        self._above = above(self._client, self._store, manifest, self.experiment_id, self._files)
        self._runs = RunLookup(self._client, self.experiment_id, self._store_id, on_progress)
        self._parents: dict[str, str] | None = None  # by run id

    def sync_all(self, *, thorough: bool = False) -> None:
        """`thorough` takes nothing on trust: it looks at every point, and attaches every file again."""
        with self._store.lock("mlflow"):
            self._parents = self._above.sync(thorough=thorough)
            found, current = set[str](), set[str]()
            for run in self._runs.scan():
                run_id = run.data.tags[RUN_ID_TAG]
                if run_id in found or thorough or not self._is_current(run_id, run):
                    current.discard(run_id)
                else:
                    current.add(run_id)
                found.add(run_id)
            for run_id in sorted(found - self._members.keys() - current):
                if (stray := self._runs.find(run_id)) is not None:
                    self._supersede(stray)
            for run_id in self._members:
                if run_id not in current:
                    self._sync(run_id, self._runs.find(run_id) if run_id in found else None, thorough)
            self._files.deliver()

    def sync(self, run_ids: Iterable[str]) -> None:
        if self._parents is None:
            with self._store.lock("mlflow"):
                self._parents = self._above.sync()
        for run_id in filter(self._members.__contains__, run_ids):
            with self._store.lock("mlflow"):
                self._sync(run_id, self._runs.find(run_id), False)
        with self._store.lock("mlflow"):
            self._files.deliver()

    def sync_running(self) -> None:
        """For runs whose coordinator has died."""
        self.sync({run.data.tags[RUN_ID_TAG] for run in self._runs.scan(" AND attributes.status = 'RUNNING'")})

    def _open_experiment(self) -> str:
        name = self.manifest.name
        experiment = self._client.get_experiment_by_name(name)
        if experiment is None:
            return self._client.create_experiment(name, self._target.artifact_location)
        if experiment.lifecycle_stage == "deleted":  # it would still block its name
            self._client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    def _is_current(self, run_id: str, run: "Run") -> bool:
        """Whether it has ended, and MLflow has all of it."""
        if run_id not in self._members:
            tags = run.data.tags
            return tags.get(_SUPERSEDED) == "true" and _PARENT not in tags and run.info.status != "RUNNING"
        row = self._store.row(self.manifest, self._members[run_id][0])
        tags = self._wanted_tags(row)
        has_other_parent = _PARENT in run.data.tags and _PARENT not in tags
        return row.state in ("done", "pruned") and not has_other_parent and not _changes(run, tags, row)

    def _labels(self, row: RunRow) -> dict[str, str]:
        """Two labels of a suite that come to the same settings share a run, which then carries both."""
        members, parent = self._members[row.id], (self._parents or {}).get(row.id)
        return {
            RUN_ID_TAG: row.id,
            STORE_TAG: self._store_id,
            "task": " = ".join(dict.fromkeys(member.task for member in members)),
            "algorithm": " = ".join(dict.fromkeys(member.algorithm for member in members)),
            "seed": str(row.seed),
            "budget": str(row.budget),
            "setup": row.setup,
            "preset": row.preset or "none",
            _SUPERSEDED: "false",
        } | ({_PARENT: parent} if parent else {})

    def _wanted_tags(self, row: RunRow, status: Status | None = None) -> dict[str, str]:
        folder = self._store.run(row.id)
        status = status or folder.written_status()
        tags = self._labels(row) | _outcome(row) | {_STARTED: repr(status.started), _ATTEMPTS: str(status.attempts)}
        tags[_VIDEOS] = " ".join(str(path.stat().st_mtime_ns) for path in folder.videos())
        tags[FILES_OWED] = ""
        return tags | ({_SCORE_KEY: row.score_key} if row.state == "done" else {})

    def _free_from_parent(self, run: "Run") -> None:
        if _PARENT in run.data.tags:
            self._client.delete_tag(run.info.run_id, _PARENT)

    def _supersede(self, run: "Run") -> None:
        """A run that the suite no longer has must not be averaged with those that took over its label."""
        tags, mlflow_id = run.data.tags, run.info.run_id
        self._free_from_parent(run)
        if tags.get(_SUPERSEDED) != "true":
            label = f"{tags['algorithm']} (superseded {tags['setup'][:6]})"
            log(self._client, run, [], {}, {"algorithm": label, _SUPERSEDED: "true"})
            self._client.update_run(mlflow_id, name=f"{run.info.run_name} (superseded)")
        state = self._store.run(tags[RUN_ID_TAG]).status().state
        if run.info.status == "RUNNING" and state != "running":
            self._client.set_terminated(mlflow_id, _MLFLOW_STATUS[state])

    def _sync(self, run_id: str, run: "Run | None", thorough: bool) -> None:
        members, folder = self._members[run_id], self._store.run(run_id)
        row, status = self._store.row(self.manifest, members[0]), folder.written_status()
        if run is None and row.state == "pending":
            return
        labels, tags = self._labels(row), self._wanted_tags(row, status)
        if run is not None and _PARENT not in labels:
            self._free_from_parent(run)
        if run is not None and row.state in ("done", "pruned") and not thorough and not _changes(run, tags, row):
            return
        name, curves = f"{labels['algorithm']} {labels['task']} seed {row.seed}", Curves.of(folder, row.state, status)
        metrics = None if run is None else self._new_points(run, curves, status, thorough)
        if run is None or metrics is None:
            if run is not None:  # its curves are no longer the run's, and points cannot be taken back
                self._client.delete_run(run.info.run_id)
            first_tags = labels | {_STARTED: tags[_STARTED]}
            run = self._client.create_run(self.experiment_id, milliseconds(status.started), first_tags, name)
            metrics = curves.past({})
        mlflow_id = run.info.run_id

        params, description = ({}, {}) if _DESCRIBED in run.data.tags else _description(folder)
        if row.state == "done":
            metrics += _final_points(folder, row, run)
        changed = _changes(run, tags | description | curves.progress_tags(), row)
        owes_all = changed.pop(FILES_OWED, None) is not None or thorough
        has_news = row.state in ("done", "failed") and (owes_all or changed.keys() - {_PARENT, _VIDEOS})
        files = _files_of(folder, row) if has_news else []
        if files := files + (folder.videos() if owes_all or _VIDEOS in changed else []):
            self._files.owe(mlflow_id, files, secrets_of(folder))
        log(self._client, run, metrics, params, {})
        if run.info.run_name != name:
            self._client.update_run(mlflow_id, name=name)
        if run.info.status != (wanted := _MLFLOW_STATUS[row.state]):
            if row.state in ("pending", "running"):
                self._client.update_run(mlflow_id, wanted)
            else:
                self._client.set_terminated(mlflow_id, wanted, milliseconds(status.ended))
        log(self._client, run, [], {}, changed)  # last, because they say how far the mirror has got
        self._on_progress()

    def _new_points(self, run: "Run", curves: Curves, status: Status, thorough: bool) -> list["Metric"] | None:
        """None if the MLflow run has to be replaced."""
        if status.started is not None and run.data.tags.get(_STARTED) not in ("None", repr(status.started)):
            return None  # the run's folder was deleted, and it was trained anew
        if thorough or status.attempts > 1:
            return curves.missing_from(self._client, run)
        return curves.past(run.data.tags)


def _files_of(folder: RunFolder, row: RunRow) -> list[Path]:
    results = [*folder.final, *folder.best, *folder.heat_maps, folder.score(row.score_key)]
    return [folder.spec, folder.provenance, folder.inputs, folder.log, *(results if row.state == "done" else [])]


def _changes(run: "Run", tags: Mapping[str, str], row: RunRow) -> dict[str, str]:
    """The tags that MLflow does not have yet. `state` is among them as long as the run's status is wrong."""
    changed = {key: value for key, value in tags.items() if run.data.tags.get(key, "") != value}
    return changed | ({} if run.info.status == _MLFLOW_STATUS[row.state] else {"state": row.state})


def _outcome(row: RunRow) -> dict[str, str]:
    values = {"state": row.state, "backend": row.backend, "resumed": row.resumed, "error": row.error}
    values |= {"warning": row.warning, "diverged": "true" if row.diverged else None}
    return {key: value or "" for key, value in (values | {"final_episodes": str(row.episodes or "")}).items()}


def _description(folder: RunFolder) -> tuple[dict[str, str], dict[str, str]]:
    """The params, and the tags for the protocol, versions and commit."""
    spec, provenance = read_json(folder.spec), read_json(folder.provenance)
    if spec is None or provenance is None:
        return {}, {}
    spec = masked(spec, secrets_of(folder))
    identity = {"task_id": spec["task"], "algorithm_id": spec["algorithm"]}
    identity |= {key: spec[key] for key in ("seed", "steps", "options")}
    params = flatten(spec["defaults"] | spec["params"] | identity)
    tags = flatten({"protocol": spec["protocol"], "version": provenance["versions"]}) | {_DESCRIBED: "true"}
    if git := provenance["git"]:
        tags |= {"mlflow.source.git.commit": git["commit"], "git.dirty": str(git["dirty"]).lower()}
    return params, tags


def _final_points(folder: RunFolder, row: RunRow, run: "Run") -> list["Metric"]:
    # At step 0, which MLflow draws as bars.
    # Stamped now: MLflow shows a key's newest value, and the score may replace one from other evaluation settings.
    values = {f"final/{key}": value for key, value in read_json(folder.score(row.score_key))["metrics"].items()}
    values |= {"final/steps": row.steps, "final/cpu_seconds": row.cpu_seconds}
    if row.borrowed_steps:
        values |= {"final/borrowed_steps": row.borrowed_steps, "final/borrowed_cpu_seconds": row.borrowed_cpu_seconds}
    return new_points(run, values)
