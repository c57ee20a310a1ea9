"""MLflow has no error bars. So each algorithm on each task gets a run with the mean curve and its bounds, with the
seeds under it. Those come from the suite's report, which gets a run too."""

from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial

from rlathlon.common.files import read_json
from rlathlon.common.inputs.fingerprints import digest
from rlathlon.tracking.manifest import Manifest
from rlathlon.tracking.mlflow.experiment import Experiment
from rlathlon.tracking.mlflow.files import FILES_OWED, Attachments
from rlathlon.tracking.mlflow.values import milliseconds, points
from rlathlon.tracking.store import Store

INDEX = "report.json"
_STORE_TAG, _VERSION_TAG = "mirror.summary_store", "mirror.version"


@dataclass(frozen=True)
class SeedSummary:
    task: str
    algorithm: str
    runs: list[str]
    steps: list[int]
    curves: dict[str, list[float]]
    results: dict[str, float]
    interval: str


class SummaryMirror:
    """Points cannot be changed, so a summary that is out of date is deleted."""

    def __init__(self, experiment: Experiment, store: Store, manifest: Manifest, files: Attachments) -> None:
        self._files = files
        self._experiment, self._store, self._manifest = experiment, store, manifest
        self._folder = store.report_folder(manifest.name)
        self._unused: dict[str, str] = {}

    def sync(self, *, thorough: bool = False) -> dict[str, str]:
        """The parent of each run that has one, by run id."""
        found = list(self._experiment.runs(_STORE_TAG, [self._store.id]))
        self._unused = {run.tags.get(_VERSION_TAG, run.id): run.id for run in found}
        index, parents = read_json(self._folder / INDEX), dict[str, str]()
        is_current = index and index["scores"] == {row.id: row.score for row in self._store.rows(self._manifest)}
        for summary in [SeedSummary(**fields) for fields in index["summaries"]] if is_current else []:
            tags = {"level": "summary", "task": summary.task, "algorithm": summary.algorithm}
            tags["interval"] = summary.interval
            name = f"{summary.algorithm} {summary.task}"
            parent = self._run(digest(asdict(summary)), name, tags, partial(self._log_summary, summary))
            parents |= dict.fromkeys(summary.runs, parent)
        if is_current:
            version = digest(str(self._folder / "index.html"))  # of the file's contents
            report = self._run(version, "report", {"level": "report"}, self._attach_report)
            if thorough or any(run.id == report and FILES_OWED in run.tags for run in found):
                self._attach_report(report)
        for mlflow_id in self._unused.values():
            self._experiment.delete_run(mlflow_id)
        return parents

    def _run(self, version: str, name: str, tags: dict[str, str], fill: Callable[[str], None]) -> str:
        if version in self._unused:
            return self._unused.pop(version)
        run = self._experiment.create_run(name, tags | {_STORE_TAG: self._store.id}, milliseconds(None))
        fill(run.id)
        self._experiment.set_status(run.id, "FINISHED", milliseconds(None))
        self._experiment.log(run.id, [], {}, {_VERSION_TAG: version})  # last: without it, the run is made again
        return run.id

    def _log_summary(self, summary: SeedSummary, mlflow_id: str) -> None:
        metrics = points(summary.results, 0)
        for index, step in enumerate(summary.steps):
            metrics += points({key: line[index] for key, line in summary.curves.items()}, step)
        self._experiment.log(mlflow_id, metrics, {}, {})

    def _attach_report(self, mlflow_id: str) -> None:
        self._files.owe(mlflow_id, [self._folder])
