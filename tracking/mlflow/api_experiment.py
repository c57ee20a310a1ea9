"""An experiment that is reached through MLflow's own client, which works with any server or database."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from itertools import starmap
from pathlib import Path
from typing import TYPE_CHECKING

from rlathlon.tracking.mlflow.experiment import PAGE_RUNS, Point, Run, Texts

if TYPE_CHECKING:
    from mlflow import MlflowClient, entities


class ApiExperiment:
    runs_per_batch = 1

    def __init__(self, client: "MlflowClient", name: str, artifact_location: str | None) -> None:
        """Call it under the store's lock."""
        self._client, found = client, client.get_experiment_by_name(name)
        self.id = str(client.create_experiment(name, artifact_location) if found is None else found.experiment_id)
        if found is not None and found.lifecycle_stage == "deleted":  # it would still block its name
            client.restore_experiment(self.id)

    def batch(self) -> AbstractContextManager[object]:
        return nullcontext()

    def runs(self, tag: str, values: Collection[str]) -> Iterator[Run]:
        return (run for value in values for run in self._search(f"tags.`{tag}` = '{value}'"))

    def _search(self, condition: str) -> Iterator[Run]:
        token = None
        while True:
            page = self._client.search_runs([self.id], condition, max_results=PAGE_RUNS, page_token=token)
            yield from map(_plain, page)
            if not (token := page.token):
                break

    def run_ids(self, tag: str, values: Collection[str]) -> list[str]:
        return [run.id for run in self.runs(tag, values)]

    def run_count(self) -> int:
        return sum(1 for _ in self._search(""))

    def own_tags(self) -> Texts:
        return dict(self._client.get_experiment(self.id).tags)

    def set_own_tags(self, tags: Texts) -> None:
        for key, value in tags.items():
            self._client.set_experiment_tag(self.id, key, value)

    def take_name(self, name: str) -> bool:
        if is_free := self._client.get_experiment_by_name(name) is None:
            self._client.rename_experiment(self.id, name)
        return is_free

    def delete(self) -> None:
        self._client.delete_experiment(self.id)

    def history(self, mlflow_id: str, key: str) -> list[Point]:
        found = self._client.get_metric_history(mlflow_id, key)
        return [Point(key, point.value, point.timestamp, point.step) for point in found]

    def create_run(self, name: str, tags: Texts, started: int) -> Run:
        return _plain(self._client.create_run(self.id, started, dict(tags), name))

    def log(self, mlflow_id: str, points: Sequence[Point], params: Texts, tags: Texts) -> None:
        from mlflow.entities import Metric, Param, RunTag

        if points or params or tags:
            texts = [*starmap(Param, params.items())], [*starmap(RunTag, tags.items())]
            self._client.log_batch(mlflow_id, [*starmap(Metric, points)], *texts)

    def rename(self, mlflow_id: str, name: str) -> None:
        self._client.update_run(mlflow_id, name=name)

    def set_status(self, mlflow_id: str, status: str, ended: int | None = None) -> None:
        if ended is None:
            self._client.update_run(mlflow_id, status)
        else:
            self._client.set_terminated(mlflow_id, status, ended)

    def delete_tag(self, mlflow_id: str, key: str) -> None:
        self._client.delete_tag(mlflow_id, key)

    def delete_run(self, mlflow_id: str) -> None:
        self._client.delete_run(mlflow_id)

    def attach(self, mlflow_id: str, path: Path) -> None:
        if path.is_dir():
            self._client.log_artifacts(mlflow_id, str(path))
        else:
            self._client.log_artifact(mlflow_id, str(path))


def _plain(run: "entities.Run") -> Run:
    info, data = run.info, run.data
    return Run(info.run_id, info.run_name, info.status, info.start_time, data.tags, data.params, data.metrics)
