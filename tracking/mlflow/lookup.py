"""Finds a store's runs in an MLflow experiment, holding no more than a page of them at a time."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from rlathlon.tracking.mlflow.values import all_runs

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Run

RUN_ID_TAG, STORE_TAG = "run_id", "store"


class RunLookup:
    def __init__(
        self, client: "MlflowClient", experiment_id: str, store_id: str, on_answer: Callable[[], None]
    ) -> None:
        self._client, self._experiment_id, self._store_id, self._on_answer = client, experiment_id, store_id, on_answer

    def scan(self, condition: str = "") -> Iterator["Run"]:
        for run in all_runs(self._client, self._experiment_id, f"tags.{STORE_TAG} = '{self._store_id}'{condition}"):
            self._on_answer()
            yield run

    def find(self, run_id: str) -> "Run | None":
        """Call it under the store's lock."""
        # With the store's tag in the search too, the database would join every run of the store.
        found = all_runs(self._client, self._experiment_id, f"tags.{RUN_ID_TAG} = '{run_id}'")
        own = [run for run in found if run.data.tags.get(STORE_TAG) == self._store_id]
        own.sort(key=lambda run: len(run.data.tags))
        for spare in own[:-1]:  # a request that timed out had made one after all. The one that was written to stays
            self._client.delete_run(spare.info.run_id)
        self._on_answer()
        return own[-1] if own else None
