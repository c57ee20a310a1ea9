"""Finds a store's runs in an MLflow experiment, holding no more than a page of them at a time."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator

from rlathlon.tracking.mlflow.experiment import Experiment, Run
from rlathlon.tracking.mlflow.tags import RUN_ID, STORE, upgraded


class RunLookup:
    def __init__(self, experiment: Experiment, store_id: str, on_answer: Callable[[], None]) -> None:
        self._experiment, self._store_id, self._on_answer = experiment, store_id, on_answer

    def scan(self) -> Iterator[Run]:
        for run in self._experiment.runs(STORE, [self._store_id]):
            self._on_answer()
            yield run

    def find(self, run_ids: Collection[str]) -> dict[str, Run]:
        """Those that MLflow has, by run id. Call it under the store's lock."""
        own: dict[str, list[Run]] = defaultdict(list)
        # With the store's tag in the search too, the database would join every run of the store.
        for run in self._experiment.runs(RUN_ID, run_ids):
            if run.tags.get(STORE) == self._store_id:
                own[run.tags[RUN_ID]].append(run)
        for alike in own.values():
            alike.sort(key=lambda run: len(run.tags))
            for spare in alike[:-1]:  # a request that timed out had made one after all. The one written to stays
                self._experiment.delete_run(spare.id)
        self._on_answer()
        return {run_id: upgraded(self._experiment, alike[-1]) for run_id, alike in own.items()}
