"""The files of one run."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rlathlon.common.files import read_json, write_json
from rlathlon.tracking.journal import Journal

State = Literal["pending", "running", "interrupted", "failed", "pruned", "done"]


class LeaseHeldError(Exception):
    """Another process is writing this run."""


@dataclass
class Status:
    state: State = "pending"
    steps: int = 0
    cpu_seconds: float = 0.0  # learning and simulating only: no imports, compiling, evaluation or checkpoints
    started: float | None = None
    ended: float | None = None
    backend: str | None = None
    error: str | None = None
    resumes: list[dict[str, Any]] = field(default_factory=list)  # each has `step`, `exact` and the versions


class ModelFiles(NamedTuple):
    model: Path
    normalizer: Path  # exists only for a run that normalises


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path

    @property
    def spec(self) -> Path:
        return self.path / "spec.json"

    @property
    def provenance(self) -> Path:
        return self.path / "provenance.json"

    @property
    def log(self) -> Path:
        return self.path / "log.txt"

    @property
    def checkpoint(self) -> Path:
        return self.path / "checkpoint.pkl"

    @property
    def journal(self) -> Journal:
        return Journal(self.path / "metrics.jsonl")

    @property
    def final(self) -> ModelFiles:
        return ModelFiles(self.path / "model.zip", self.path / "vecnormalize.pkl")

    @property
    def best(self) -> ModelFiles:
        return ModelFiles(self.path / "best_model.zip", self.path / "best_vecnormalize.pkl")

    @property
    def best_score(self) -> Path:
        return self.path / "best.json"

    def score(self, key: str) -> Path:
        """The final model's score under the evaluation settings that `key` stands for."""
        return self.path / f"score-{key}.json"

    def written_status(self) -> Status:
        return Status(**read_json(self.path / "status.json") or {})

    def status(self) -> Status:
        """As written, except that a run whose writer has died is not running."""
        status = self.written_status()
        if status.state != "running":
            return status
        try:
            with self.lease(wait=0):
                status = self.written_status()
        except (LeaseHeldError, PermissionError):
            return status
        return dataclasses.replace(status, state="interrupted") if status.state == "running" else status

    def write_status(self, status: Status) -> None:
        write_json(self.path / "status.json", dataclasses.asdict(status))

    @contextmanager
    def lease(self, wait: float = 1.0) -> Iterator[None]:
        """The right to write this run. The system takes it back when its holder dies. `wait` outlasts a `status()`."""
        from filelock import FileLock, Timeout

        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / "lease.lock")
        try:
            lock.acquire(timeout=wait)
        except Timeout:
            raise LeaseHeldError(self.path.name) from None
        try:
            yield
        finally:
            lock.release()
