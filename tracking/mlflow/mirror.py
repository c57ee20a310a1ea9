"""Copies a suite's run folders into MLflow. It can be repeated at any time, and adds only what is missing."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path

from rlathlon.common.files import read_json
from rlathlon.tracking.manifest import Manifest, Member
from rlathlon.tracking.mlflow.curves import Curves
from rlathlon.tracking.mlflow.experiment import Point, Run
from rlathlon.tracking.mlflow.files import FILES_OWED, Attachments, secrets_of
from rlathlon.tracking.mlflow.lookup import RunLookup
from rlathlon.tracking.mlflow.params import params_and_tags
from rlathlon.tracking.mlflow.study import StudyMirror
from rlathlon.tracking.mlflow.summaries import SummaryMirror
from rlathlon.tracking.mlflow.tags import OWN, PARENT, RUN_ID, STORE, SUPERSEDED, has_released_tags
from rlathlon.tracking.mlflow.target import Target
from rlathlon.tracking.mlflow.values import milliseconds, new_points
from rlathlon.tracking.mlflow.views import TASK_TAG, task_key
from rlathlon.tracking.run_folder import RunFolder, Status
from rlathlon.tracking.store import RunRow

_MLFLOW_STATUS = {
    "pending": "SCHEDULED",
    "running": "RUNNING",
    "interrupted": "KILLED",
    "pruned": "KILLED",
    "failed": "FAILED",
    "done": "FINISHED",
}
_SCORE_KEY, _DESCRIBED, _STARTED = f"{OWN}score_key", f"{OWN}described", f"{OWN}started"
_ATTEMPTS, _VIDEOS = f"{OWN}attempts", f"{OWN}videos"


class Mirror:
    """One MLflow experiment for the suite, with one MLflow run for each of its runs that has started."""

    def __init__(self, target: Target, manifest: Manifest, on_progress: Callable[[], None] = lambda: None) -> None:
        self._store, self.manifest, self._on_progress = target.store, manifest, on_progress
        self._experiment, self._store_id = target.experiment(manifest.name), target.store.id
        self.experiment_id = self._experiment.id
        self._members: dict[str, list[Member]] = defaultdict(list)
        for member in manifest.members:
            self._members[member.id].append(member)
        above = StudyMirror if manifest.study else SummaryMirror
        self._files = Attachments(self._experiment, on_progress)
        self._above = above(self._experiment, self._store, manifest, self._files, is_shared=target.uri is not None)
        self._runs = RunLookup(self._experiment, self._store_id, on_progress)
        self._parents: dict[str, str] | None = None  # by run id

    def links(self, address: str) -> dict[str, str]:
        """To the chart of each task, or of a study's trials, by its title. There are none before the first copy."""
        return {title: f"{address}/{link}" for title, link in self._above.links.items()}

    def sync_all(self, *, thorough: bool = False) -> None:
        """`thorough` takes nothing on trust: it looks at every point, and attaches every file again."""
        with self._store.lock("mlflow"):
            self._sync_parents(thorough)
            found, current = set[str](), set[str]()
            for run in self._runs.scan():
                run_id = run.tags[RUN_ID]
                if run_id in found or thorough or not self._is_current(run_id, run):
                    current.discard(run_id)
                else:
                    current.add(run_id)
                found.add(run_id)
            for strays in self._in_batches(sorted(found - self._members.keys() - current)):
                with self._experiment.batch():
                    for stray in self._runs.find(strays).values():
                        self._supersede(stray)
            for behind in self._in_batches([run_id for run_id in self._members if run_id not in current]):
                self._sync_batch(behind, found.intersection(behind), thorough)
            self._files.deliver()

    def sync(self, run_ids: Iterable[str]) -> None:
        if self._parents is None:
            with self._store.lock("mlflow"):
                self._sync_parents(False)
        for some in self._in_batches([run_id for run_id in dict.fromkeys(run_ids) if run_id in self._members]):
            with self._store.lock("mlflow"):
                self._sync_batch(some, set(some), False)
        with self._store.lock("mlflow"):
            self._files.deliver()

    def sync_running(self) -> None:
        """For runs whose coordinator has died."""
        self.sync([run.tags[RUN_ID] for run in self._runs.scan() if run.status == "RUNNING"])

    def _sync_parents(self, thorough: bool) -> None:
        with self._experiment.batch():
            self._parents = self._above.sync(thorough=thorough)

    def _in_batches(self, run_ids: list[str]) -> Iterator[list[str]]:
        size = self._experiment.runs_per_batch
        return (run_ids[start : start + size] for start in range(0, len(run_ids), size))

    def _sync_batch(self, run_ids: list[str], perhaps_there: set[str], thorough: bool) -> None:
        with self._experiment.batch():
            runs = self._runs.find(perhaps_there)
            for run_id in run_ids:
                self._sync(run_id, runs.get(run_id), thorough)

    def _is_current(self, run_id: str, run: Run) -> bool:
        """Whether it has ended, and MLflow has all of it."""
        if has_released_tags(run):
            return False
        if run_id not in self._members:
            tags = run.tags
            return tags.get(SUPERSEDED) == "true" and PARENT not in tags and run.status != "RUNNING"
        row = self._store.row(self.manifest, self._members[run_id][0])
        tags = self._wanted_tags(row)
        has_other_parent = PARENT in run.tags and PARENT not in tags
        return row.state in ("done", "pruned") and not has_other_parent and not _changes(run, tags, row)

    def _labels(self, row: RunRow) -> dict[str, str]:
        """Two labels of a suite that come to the same settings share a run, which then carries both."""
        members, parent = self._members[row.id], (self._parents or {}).get(row.id)
        return {
            RUN_ID: row.id,
            STORE: self._store_id,
            "task": " = ".join(dict.fromkeys(member.task for member in members)),
            "algorithm": " = ".join(dict.fromkeys(member.algorithm for member in members)),
            TASK_TAG: task_key(members[0].task),
            "seed": str(row.seed),
            "budget": str(row.budget),
            "setup": row.setup,
            "preset": row.preset or "none",
            SUPERSEDED: "false",
        } | ({PARENT: parent} if parent else {})

    def _wanted_tags(self, row: RunRow, status: Status | None = None) -> dict[str, str]:
        folder = self._store.run(row.id)
        status = status or folder.written_status()
        tags = self._labels(row) | _outcome(row) | {_STARTED: repr(status.started), _ATTEMPTS: str(status.attempts)}
        tags[_VIDEOS] = " ".join(str(path.stat().st_mtime_ns) for path in folder.videos())
        tags[FILES_OWED] = ""
        return tags | ({_SCORE_KEY: row.score_key} if row.state == "done" else {})

    def _free_from_parent(self, run: Run) -> None:
        if PARENT in run.tags:
            self._experiment.delete_tag(run.id, PARENT)

    def _supersede(self, run: Run) -> None:
        """A run that the suite no longer has must not be averaged with those that took over its label."""
        tags, mlflow_id = run.tags, run.id
        self._free_from_parent(run)
        if tags.get(SUPERSEDED) != "true":
            label = f"{tags['algorithm']} (superseded {tags['setup'][:6]})"
            self._experiment.log(run.id, [], {}, {"algorithm": label, SUPERSEDED: "true"})
            self._experiment.rename(mlflow_id, f"{run.name} (superseded)")
        state = self._store.run(tags[RUN_ID]).status().state
        if run.status == "RUNNING" and state != "running":
            self._experiment.set_status(mlflow_id, _MLFLOW_STATUS[state], milliseconds(None))

    def _sync(self, run_id: str, run: Run | None, thorough: bool) -> None:
        members, folder = self._members[run_id], self._store.run(run_id)
        row, status = self._store.row(self.manifest, members[0]), folder.written_status()
        if run is None and row.state == "pending":
            return
        labels, tags = self._labels(row), self._wanted_tags(row, status)
        if run is not None and PARENT not in labels:
            self._free_from_parent(run)
        if run is not None and row.state in ("done", "pruned") and not thorough and not _changes(run, tags, row):
            return
        name, curves = f"seed {row.seed} {labels['algorithm']} {labels['task']}", Curves.of(folder, row.state, status)
        metrics = None if run is None else self._new_points(run, curves, status, thorough)
        if run is None or metrics is None:
            if run is not None:  # its curves are no longer the run's, and points cannot be taken back
                self._experiment.delete_run(run.id)
            first_tags = labels | {_STARTED: tags[_STARTED]}
            run = self._experiment.create_run(name, first_tags, milliseconds(status.started))
            metrics = curves.past({})
        mlflow_id = run.id

        params, description = ({}, {}) if _DESCRIBED in run.tags else params_and_tags(folder)
        description |= {_DESCRIBED: "true"} if params else {}
        if row.state == "done":
            metrics += _final_points(folder, row, run)
        changed = _changes(run, tags | description | curves.progress_tags(), row)
        owes_all = changed.pop(FILES_OWED, None) is not None or thorough
        has_news = row.state in ("done", "failed") and (owes_all or changed.keys() - {PARENT, _VIDEOS})
        files = _files_of(folder, row) if has_news else []
        if files := files + (folder.videos() if owes_all or _VIDEOS in changed else []):
            self._files.owe(mlflow_id, files, secrets_of(folder))
        self._experiment.log(run.id, metrics, params, {})
        if run.name != name:
            self._experiment.rename(mlflow_id, name)
        if run.status != (wanted := _MLFLOW_STATUS[row.state]):
            ended = None if row.state in ("pending", "running") else milliseconds(status.ended)
            self._experiment.set_status(mlflow_id, wanted, ended)
        self._experiment.log(run.id, [], {}, changed)  # last, because they say how far the mirror has got
        self._on_progress()

    def _new_points(self, run: Run, curves: Curves, status: Status, thorough: bool) -> list[Point] | None:
        """None if the MLflow run has to be replaced."""
        if status.started is not None and run.tags.get(_STARTED) not in ("None", repr(status.started)):
            return None  # the run's folder was deleted, and it was trained anew
        if thorough or status.attempts > 1:
            return curves.missing_from(self._experiment, run)
        return curves.past(run.tags)


def _files_of(folder: RunFolder, row: RunRow) -> list[Path]:
    results = [*folder.final, *folder.best, *folder.heat_maps, folder.score(row.score_key)]
    return [folder.spec, folder.provenance, folder.inputs, folder.log, *(results if row.state == "done" else [])]


def _changes(run: Run, tags: Mapping[str, str], row: RunRow) -> dict[str, str]:
    """The tags that MLflow does not have yet. `state` is among them as long as the run's status is wrong."""
    changed = {key: value for key, value in tags.items() if run.tags.get(key, "") != value}
    return changed | ({} if run.status == _MLFLOW_STATUS[row.state] else {"state": row.state})


def _outcome(row: RunRow) -> dict[str, str]:
    values = {"state": row.state, "backend": row.backend, "resumed": row.resumed, "error": row.error}
    values |= {"imported": row.imported, "warning": row.warning, "diverged": "true" if row.diverged else None}
    return {key: value or "" for key, value in (values | {"final_episodes": str(row.episodes or "")}).items()}


def _final_points(folder: RunFolder, row: RunRow, run: Run) -> list[Point]:
    # At step 0, which MLflow draws as bars.
    # Stamped now: MLflow shows a key's newest value, and the score may replace one from other evaluation settings.
    values = {f"final/{key}": value for key, value in read_json(folder.score(row.score_key))["metrics"].items()}
    values |= {"final/steps": row.steps} | ({} if row.imported else {"final/cpu_seconds": row.cpu_seconds})
    if row.borrowed_steps:
        values |= {"final/borrowed_steps": row.borrowed_steps, "final/borrowed_cpu_seconds": row.borrowed_cpu_seconds}
    return new_points(run, values)
