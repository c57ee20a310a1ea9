"""The files of one run."""

import dataclasses
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from rlathlon.common.files import read_json, write_json
from rlathlon.common.inputs.footprint import Footprint
from rlathlon.common.settings.paths import with_moved_paths
from rlathlon.tracking.journal import Journal

State = Literal["pending", "running", "interrupted", "failed", "pruned", "done"]
VIDEO_KINDS = ("mp4", "gif")
_VIDEO = re.compile(r"(best_)?video(-[0-9]+)?\.(mp4|gif)")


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
    keeps_state: bool = False  # whether its newest checkpoint stays once it is trained, for a longer run to go on from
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
    models, status_file = _Named("models"), _Named("status.json")

    def __init__(self, path: Path) -> None:
        self.path = path

    def located_spec(self) -> dict[str, Any]:
        """Its spec.json. If the suite's folder has been moved along with the store, its paths follow."""
        spec: dict[str, Any] = read_json(self.spec)
        if spec["folder"] is None or Path(spec["folder"]).exists():
            return spec
        new_place = (self.path / spec["folder_from_here"]).resolve()
        moved: dict[str, Any] = with_moved_paths(spec, Path(spec["folder"]), new_place)
        return moved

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

    def model_at(self, mark: int, step: int) -> ModelFiles:
        """One along the way. It was kept at `step`, which is the first update at or past `mark`."""
        return RunFolder(self.models / f"{mark}-{step}").final

    def kept_models(self) -> dict[tuple[int, int], ModelFiles]:
        """Those along the way, by their marks and steps."""
        names = (re.fullmatch(r"([0-9]+)-([0-9]+)", path.name) for path in self.models.glob("*"))
        return {
            place: self.model_at(*place) for place in sorted((int(name[1]), int(name[2])) for name in names if name)
        }

    def drop_models_after(self, step: int) -> None:
        for (_, own), files in self.kept_models().items():
            if own > step:
                shutil.rmtree(files.model.parent)

    @property
    def records(self) -> tuple[Path, ...]:
        """What training writes as it goes. A resume puts these back as they were at the checkpoint."""
        return self.journal.path, self.best.normalizer, self.best.model, self.best_score

    @property
    def heat_maps(self) -> tuple[Path, Path]:
        """Of a run that was advised on a grid: the picture, and its numbers."""
        return self.path / "heat_maps.png", self.path / "heat_maps.json"

    def video(self, kind: str, *, best: bool = False, step: int | None = None) -> Path:
        return self.path / f"{'best_' * best}video{'' if step is None else f'-{step}'}.{kind}"

    def videos(self) -> list[Path]:
        return sorted(path for path in self.path.glob("*video*") if _VIDEO.fullmatch(path.name))

    def score(self, key: str) -> Path:
        """The final model's score under the evaluation settings that `key` stands for."""
        return self.path / f"score-{key}.json"

    def written_status(self) -> Status:
        return Status(**read_json(self.status_file) or {})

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
        write_json(self.status_file, dataclasses.asdict(status))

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
