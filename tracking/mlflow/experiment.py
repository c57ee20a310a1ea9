"""All that the mirror asks of an MLflow experiment."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Protocol

Texts = Mapping[str, str]
PAGE_RUNS = 200  # MLflow takes about 0.1 MB to read a run


class Point(NamedTuple):
    key: str
    value: float
    timestamp: int  # all times are in milliseconds
    step: int


@dataclass(frozen=True)
class Run:
    """As it was when it was read."""

    id: str  # MLflow's
    name: str
    status: str
    started: int
    tags: Texts
    params: Texts
    metrics: Mapping[str, float]  # the latest of each key


class Experiment(Protocol):
    id: str
    runs_per_batch: int

    def batch(self) -> AbstractContextManager[object]:
        """What is written within it may reach the disk only at its end."""

    def runs(self, tag: str, values: Collection[str]) -> Iterator[Run]:
        """Those whose tag has one of the values. Change none of them before the last has come."""

    def run_ids(self, tag: str, values: Collection[str]) -> list[str]:
        """MLflow's ids of the same."""

    def run_count(self) -> int: ...

    def own_tags(self) -> Texts:
        """The experiment's."""

    def set_own_tags(self, tags: Texts) -> None: ...

    def take_name(self, name: str) -> bool:
        """False if another experiment has it."""

    def delete(self) -> None: ...

    def history(self, mlflow_id: str, key: str) -> list[Point]: ...

    def create_run(self, name: str, tags: Texts, started: int) -> Run: ...

    def log(self, mlflow_id: str, points: Sequence[Point], params: Texts, tags: Texts) -> None:
        """A point that is there already is stored once. A param cannot be changed."""

    def rename(self, mlflow_id: str, name: str) -> None: ...

    def set_status(self, mlflow_id: str, status: str, ended: int | None = None) -> None: ...

    def delete_tag(self, mlflow_id: str, key: str) -> None: ...

    def delete_run(self, mlflow_id: str) -> None: ...

    def attach(self, mlflow_id: str, path: Path) -> None:
        """A folder stands for all that it holds."""
