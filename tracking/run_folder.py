"""The files of one run."""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rlathlon.common.files import read_json, write_json
from rlathlon.common.inputs.footprint import Footprint
from rlathlon.tracking.journal import Journal

State = Literal["pending", "running", "interrupted", "failed", "pruned", "done"]
VIDEO_KINDS = ("mp4", "gif")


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
    diverged: bool = False  # whether it failed by reaching NaN, which is a result of its settings
    random_score: float | None = None  # random play's, which a run that has diverged counts as
    borrowed_steps: int | None = None  # of its teacher, expert or data: see `costs`
    borrowed_cpu_seconds: float = 0.0
    attempts: int = 0  # how often training has begun or gone on
    repeatable: bool = False  # whether steps past a checkpoint are known to come out the same after a resume
    curve_keys: list[str] = field(default_factory=list)  # the evaluation settings that its curve was drawn under
    warnings: list[str] = field(default_factory=list)
    resumes: list[dict[str, Any]] = field(default_factory=list)  # each has `step`, `exact` and the versions


class ModelFiles(NamedTuple):
    model: Path
    normalizer: Path  # exists only for a run that normalises


class _Named:
    """A path within the run's folder. It is made only when asked for, because a store may have very many runs."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, folder: "RunFolder", owner: type) -> Path:
        return folder.path / self._name


class RunFolder:
    spec, provenance, inputs = _Named("spec.json"), _Named("provenance.json"), _Named("inputs.json")
    log, checkpoints, best_score = _Named("log.txt"), _Named("checkpoints"), _Named("best.json")

    def __init__(self, path: Path) -> None:
        self.path = path

    def footprint(self) -> Footprint:
        """The user's files that it has read and written, apart from those that its id hashes."""
        return Footprint.from_json(read_json(self.inputs))

    def checkpoint(self, step: int) -> Path:
        return self.checkpoints / f"{step}.pkl"

    def checkpoint_steps(self) -> list[int]:
        return sorted(int(path.stem) for path in self.checkpoints.glob("*.pkl") if path.stem.isdecimal())

    def saved_steps(self) -> int:
        """Where the run would go on from, if it were not yet trained."""
        return max(self.checkpoint_steps(), default=0)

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
    def records(self) -> tuple[Path, ...]:
        """What training writes as it goes. A resume puts these back as they were at the checkpoint."""
        return self.journal.path, self.best.normalizer, self.best.model, self.best_score

    @property
    def heat_maps(self) -> tuple[Path, Path]:
        """Of a run that was advised on a grid: the picture, and its numbers."""
        return self.path / "heat_maps.png", self.path / "heat_maps.json"

    def video(self, kind: str, *, best: bool = False) -> Path:
        return self.path / (f"best_video.{kind}" if best else f"video.{kind}")

    def videos(self) -> list[Path]:
        paths = (self.video(kind, best=best) for kind in VIDEO_KINDS for best in (False, True))
        return [path for path in paths if path.exists()]

    def score(self, key: str) -> Path:
        """The final model's score under the evaluation settings that `key` stands for."""
        return self.path / f"score-{key}.json"

    def written_status(self) -> Status:
        return Status(**read_json(self.path / "status.json") or {})

    def status(self) -> Status:
        """As written, except that a run whose writer has died is not running, and has only the steps that it saved."""
        status = self.written_status()
        if status.state == "running":
            with suppress(LeaseHeldError, OSError), self.lease(wait=0):
                status = self.written_status()
                status.state = "interrupted" if status.state == "running" else status.state
        if status.state == "interrupted" and not self.final.model.exists():
            status.steps = self.saved_steps()
        return status

    def write_status(self, status: Status) -> None:
        write_json(self.path / "status.json", dataclasses.asdict(status))

    @contextmanager
    def lease(self, wait: float = 1.0) -> Iterator[None]:
        """The right to write this run. The system takes it back when its holder dies. `wait` outlasts a `status()`."""
        from filelock import FileLock, Timeout

        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / "lease.lock", thread_local=False)
        try:
            lock.acquire(timeout=wait)
        except Timeout:
            raise LeaseHeldError(self.path.name) from None
        try:
            yield
        finally:
            lock.release()
