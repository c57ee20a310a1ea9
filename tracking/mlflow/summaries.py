"""MLflow has no error bars. So each algorithm on each task gets a run with the mean curve and its bounds, with the
seeds under it. Those come from the suite's report, which gets a run too."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import Any

from rlathlon.common.files import read_json
from rlathlon.common.inputs.fingerprints import digest
from rlathlon.tracking.manifest import Manifest
from rlathlon.tracking.mlflow.experiment import Experiment
from rlathlon.tracking.mlflow.files import FILES_OWED, Attachments
from rlathlon.tracking.mlflow.params import params_and_tags
from rlathlon.tracking.mlflow.tags import STORE, SUMMARY_STORE, VERSION, runs_of_store
from rlathlon.tracking.mlflow.values import milliseconds, points
from rlathlon.tracking.mlflow.views import (
    TASK_TAG,
    WORKFLOW,
    describing,
    description,
    save_views,
    seeds_view,
    summary_view,
    task_key,
)
from rlathlon.tracking.store import Store

INDEX = "report.json"


@dataclass(frozen=True)
class SeedSummary:
    task: str
    algorithm: str
    runs: list[str]
    steps: list[int]
    curves: dict[str, list[float]]
    results: dict[str, float]
    interval: str
    example: str | None = None  # the id of a run that has its settings. Release 0.1 wrote neither of these
    colour: str | None = None


def current_index(store: Store, manifest: Manifest) -> dict[str, Any] | None:
    """That of the suite's own report, if it is of the runs as they stand."""
    index: dict[str, Any] | None = read_json(store.report_folder(manifest.name) / INDEX)
    return index if index and index["scores"] == {row.id: row.score for row in store.rows(manifest)} else None


class SummaryMirror:
    """Points cannot be changed, so a summary that is out of date is deleted."""

    def __init__(
        self, experiment: Experiment, store: Store, manifest: Manifest, files: Attachments, *, is_shared: bool
    ) -> None:
        """If the experiment `is_shared`, other stores' runs may be in it."""
        self._files, self._is_shared = files, is_shared
        self._experiment, self._store, self._manifest = experiment, store, manifest
        self._folder = store.report_folder(manifest.name)
        self._unused: dict[str, str] = {}
        self.links: dict[str, str] = {}

    def sync(self, *, thorough: bool = False) -> dict[str, str]:
        """The parent of each run that has one, by run id."""
        found = runs_of_store(self._experiment, SUMMARY_STORE, self._store.id)
        self._unused = {run.tags.get(VERSION, run.id): run.id for run in found}
        index, parents = current_index(self._store, self._manifest), dict[str, str]()
        summaries = [SeedSummary(**fields) for fields in index["summaries"]] if index else []
        for summary in summaries:
            tags = {"level": "summary", "task": summary.task, "algorithm": summary.algorithm}
            tags |= {"interval": summary.interval, TASK_TAG: task_key(summary.task)}
            tags |= {"mlflow.runColor": summary.colour} if summary.colour else {}
            name = f"{summary.algorithm} {summary.task}"
            parent = self._run(digest(asdict(summary)), name, tags, partial(self._log_summary, summary))
            parents |= dict.fromkeys(summary.runs, parent)
        self._save_views(summaries)
        sentences, links = ["This suite has no report of its runs as they stand now."], self.links
        if index:
            sentences, version = index.get("answer", []), digest(str(self._folder / "index.html"))  # of its contents
            report = self._run(version, "report", {"level": "report"}, self._attach_report)
            if thorough or any(run.id == report and FILES_OWED in run.tags for run in found):
                self._attach_report(report)
            page = f"#/experiments/{self._experiment.id}/runs/{report}/artifacts/index.html?{WORKFLOW}"
            links, present = {"The report": page} | links, next((run.tags for run in found if run.id == report), {})
            self._experiment.log(report, [], {}, describing(present, description(sentences, links)))
        self._experiment.set_own_tags(describing(self._experiment.own_tags(), description(sentences, links)))
        for mlflow_id in self._unused.values():
            self._experiment.delete_run(mlflow_id)
        return parents

    def _save_views(self, summaries: Sequence[SeedSummary]) -> None:
        if summaries:
            views, owner = [*map(summary_view, dict.fromkeys(each.task for each in summaries))], SUMMARY_STORE
        else:
            views, owner = [*map(seeds_view, dict.fromkeys(each.task for each in self._manifest.members))], STORE
        self.links = save_views(self._experiment, self._store.id, views, owner if self._is_shared else None)

    def _run(self, version: str, name: str, tags: dict[str, str], fill: Callable[[str], None]) -> str:
        if version in self._unused:
            return self._unused.pop(version)
        run = self._experiment.create_run(name, tags | {SUMMARY_STORE: self._store.id}, milliseconds(None))
        fill(run.id)
        self._experiment.set_status(run.id, "FINISHED", milliseconds(None))
        self._experiment.log(run.id, [], {}, {VERSION: version})  # last: without it, the run is made again
        return run.id

    def _log_summary(self, summary: SeedSummary, mlflow_id: str) -> None:
        metrics = points(summary.results, 0)
        for index, step in enumerate(summary.steps):
            metrics += points({key: line[index] for key, line in summary.curves.items()}, step)
        params = params_and_tags(self._store.run(summary.example))[0] if summary.example else {}
        self._experiment.log(mlflow_id, metrics, {key: value for key, value in params.items() if key != "seed"}, {})

    def _attach_report(self, mlflow_id: str) -> None:
        self._files.owe(mlflow_id, [self._folder])
