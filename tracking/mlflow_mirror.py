"""Copies a suite's run folders into MLflow. It can be repeated at any time, and adds only what is missing."""

import json
import math
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from rlathlon.common.files import read_json
from rlathlon.tracking.manifest import Manifest, Member
from rlathlon.tracking.mlflow_database import artifact_root, open_client
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.tracking.store import RunRow, Store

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
RUN_ID_TAG = "run_id"
_SUPERSEDED, _SCORE_KEY, _DESCRIBED = "superseded", "mirror.score_key", "mirror.described"


class Mirror:
    """One MLflow experiment for the suite, with one MLflow run for each of its runs that has started."""

    def __init__(self, store: Store, manifest: Manifest) -> None:
        self._store, self._manifest = store, manifest
        self._client = open_client(store)
        self._members: dict[str, list[Member]] = defaultdict(list)
        for member in manifest.members:
            self._members[member.id].append(member)
        with store.lock("mlflow"):
            self.experiment_id = self._open_experiment()

    def sync_all(self) -> None:
        with self._store.lock("mlflow"):
            mirrored = {run.data.tags[RUN_ID_TAG]: run for run in self._search() if RUN_ID_TAG in run.data.tags}
            for run_id, run in mirrored.items():
                if run_id not in self._members:
                    self._supersede(run)
            for run_id in self._members:
                self._sync(run_id, mirrored.get(run_id))

    def sync(self, run_ids: Iterable[str]) -> None:
        for run_id in run_ids:
            with self._store.lock("mlflow"):
                self._sync(run_id, next(self._search(f"tags.{RUN_ID_TAG} = '{run_id}'"), None))

    def _open_experiment(self) -> str:
        name = self._manifest.name
        experiment = self._client.get_experiment_by_name(name)
        if experiment is None:
            return self._client.create_experiment(name, artifact_root(self._store).as_uri())
        if experiment.lifecycle_stage == "deleted":  # it would still block its name
            self._client.restore_experiment(experiment.experiment_id)
        return str(experiment.experiment_id)

    def _search(self, condition: str = "") -> Iterator["Run"]:
        token = None
        while True:
            page = self._client.search_runs([self.experiment_id], condition, page_token=token)
            yield from page
            if not (token := page.token):
                return

    def _supersede(self, run: "Run") -> None:
        """A run that the suite no longer has must not be averaged with those that took over its label."""
        tags, mlflow_id = run.data.tags, run.info.run_id
        if tags.get(_SUPERSEDED) != "true":
            label = f"{tags['algorithm']} (superseded {tags['setup'][:6]})"
            self._log(mlflow_id, tags={"algorithm": label, _SUPERSEDED: "true"})
            self._client.update_run(mlflow_id, name=f"{run.info.run_name} (superseded)")
        state = self._store.run(tags[RUN_ID_TAG]).status().state
        if run.info.status == "RUNNING" and state != "running":
            self._client.set_terminated(mlflow_id, _MLFLOW_STATUS[state])

    def _sync(self, run_id: str, run: "Run | None") -> None:
        members, folder = self._members[run_id], self._store.run(run_id)
        row = self._store.row(self._manifest.name, members[0])
        status = folder.written_status()
        if run is None and row.state == "pending":
            return
        labels = _labels(members, row)
        name = f"{labels['algorithm']} {labels['task']} seed {row.seed}"
        if run is None:
            run = self._client.create_run(self.experiment_id, _milliseconds(status.started), labels, name)
        mlflow_id, known = run.info.run_id, run.data.tags

        params, tags = ({}, {}) if _DESCRIBED in known else _description(folder)
        metrics, progress = _new_points(folder, known)
        tags |= labels | progress | _outcome(row)
        if row.state == "done" and known.get(_SCORE_KEY) != row.score_key:
            metrics += _final_points(folder, row)
            tags[_SCORE_KEY] = row.score_key
        changed = {key: value for key, value in tags.items() if known.get(key, "") != value}
        if row.state in ("done", "failed") and (changed or run.info.status != _MLFLOW_STATUS[row.state]):
            self._attach_files(mlflow_id, folder, row)
        self._log(mlflow_id, metrics, params, changed)

        if run.info.run_name != name:
            self._client.update_run(mlflow_id, name=name)
        if run.info.status != (wanted := _MLFLOW_STATUS[row.state]):
            if row.state in ("pending", "running"):
                self._client.update_run(mlflow_id, wanted)
            else:
                self._client.set_terminated(mlflow_id, wanted, _milliseconds(status.ended))

    def _attach_files(self, mlflow_id: str, folder: RunFolder, row: RunRow) -> None:
        models = [*folder.final, *folder.best, folder.score(row.score_key)] if row.state == "done" else []
        for path in (folder.spec, folder.provenance, folder.log, *models):
            if path.exists():
                self._client.log_artifact(mlflow_id, str(path))

    def _log(
        self,
        mlflow_id: str,
        metrics: Iterable["Metric"] = (),
        params: Mapping[str, str] | None = None,
        tags: Mapping[str, str] | None = None,
    ) -> None:
        from mlflow.entities import Param, RunTag

        # The tags go last, because they say how far the mirror has got.
        if metrics or params:
            self._client.log_batch(mlflow_id, list(metrics), [Param(*item) for item in (params or {}).items()])
        if tags:
            self._client.log_batch(mlflow_id, tags=[RunTag(*item) for item in tags.items()])


def _labels(members: list[Member], row: RunRow) -> dict[str, str]:
    """Two labels of a suite that come to the same settings share a run, which then carries both."""
    return {
        RUN_ID_TAG: row.id,
        "task": " = ".join(dict.fromkeys(member.task for member in members)),
        "algorithm": " = ".join(dict.fromkeys(member.algorithm for member in members)),
        "seed": str(row.seed),
        "budget": str(row.budget),
        "setup": row.setup,
        "preset": row.preset or "none",
        _SUPERSEDED: "false",
    }


def _outcome(row: RunRow) -> dict[str, str]:
    values = {"state": row.state, "backend": row.backend, "resumed": row.resumed, "error": row.error}
    return {key: value or "" for key, value in (values | {"final_episodes": str(row.episodes or "")}).items()}


def _description(folder: RunFolder) -> tuple[dict[str, str], dict[str, str]]:
    """The params, and the tags for the protocol, versions and commit."""
    spec, provenance = read_json(folder.spec), read_json(folder.provenance)
    if spec is None or provenance is None:
        return {}, {}
    identity = {
        "task_id": spec["task"],
        "algorithm_id": spec["algorithm"],
        "seed": spec["seed"],
        "steps": spec["steps"],
    }
    params = _flatten(spec["defaults"] | spec["params"] | identity | {"options": spec["options"]})
    tags = _flatten({"protocol": spec["protocol"], "version": provenance["versions"]}) | {_DESCRIBED: "true"}
    if git := provenance["git"]:
        tags |= {"mlflow.source.git.commit": git["commit"], "git.dirty": str(git["dirty"]).lower()}
    return params, tags


def _new_points(folder: RunFolder, known: Mapping[str, str]) -> tuple[list["Metric"], dict[str, str]]:
    """The journal's points past those already copied. A resumed run repeats steps; they are copied once."""
    points: list[Metric] = []
    progress = {}
    for record in folder.journal.records():
        tag = f"mirror.{record.kind}_step"
        if record.step > int(known.get(tag, -1)):
            cpu = {"time/cpu_seconds": record.cpu_seconds} if record.kind == "eval" else {}
            points += _points(record.metrics | cpu, record.step, record.time)
            progress[tag] = str(record.step)
    return points, progress


def _final_points(folder: RunFolder, row: RunRow) -> list["Metric"]:
    # At step 0, which MLflow draws as bars.
    # Stamped now: MLflow shows a key's newest value, and the score may replace one from other evaluation settings.
    values = {f"final/{key}": value for key, value in read_json(folder.score(row.score_key))["metrics"].items()}
    return _points(values | {"final/steps": row.steps, "final/cpu_seconds": row.cpu_seconds}, 0, time.time())


def _points(values: Mapping[str, float], step: int, seconds: float) -> list["Metric"]:
    from mlflow.entities import Metric

    # MLflow would store infinity as the largest float, which looks like a number.
    return [
        Metric(_safe_key(key), value if math.isfinite(value) else math.nan, _milliseconds(seconds), step)
        for key, value in values.items()
    ]


def _flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, str]:
    flat: dict[str, str] = {}
    for key, value in values.items():
        if isinstance(value, dict):
            flat |= _flatten(value, f"{prefix}{key}.")
        else:
            flat[_safe_key(prefix + key)] = value if isinstance(value, str) else json.dumps(value)
    return flat


def _safe_key(key: str) -> str:
    """One key that MLflow refuses would lose its whole batch."""
    parts = (re.sub(r"[^\w. -]|^\.+", "_", part) or "_" for part in key[:250].split("/"))
    return "/".join(parts)[:250]


def _milliseconds(seconds: float | None) -> int:
    return int(1000 * (time.time() if seconds is None else seconds))
