"""The folder that holds every run, the suites' manifests and MLflow's database."""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rlathlon.common.errors import InputError, suggest
from rlathlon.common.files import read_json, write_json
from rlathlon.tracking.costs import borrowed_by
from rlathlon.tracking.design import Design
from rlathlon.tracking.manifest import Manifest, Member, parts_of
from rlathlon.tracking.run_folder import RunFolder, State

if TYPE_CHECKING:
    from filelock import BaseFileLock

FORMAT = 1
RUN_ID = re.compile(r"[0-9a-f]{16}")


@dataclass(frozen=True)
class RunRow:
    """One member of a suite as it stands now. `score` is None until it is done."""

    id: str
    suite: str
    task: str
    algorithm: str
    seed: int
    state: State
    steps: int
    budget: int
    score: float | None
    episodes: int | None
    success_rate: float | None
    win_rate: float | None  # these three, in a board game
    draw_rate: float | None
    loss_rate: float | None
    source_score: float | None  # in a transfer task
    cpu_seconds: float
    backend: str | None
    preset: str | None
    imported: str | None  # of a run from another tool: what its numbers are, such as "training returns"
    setup: str
    score_key: str
    resumed: str | None  # None, "exactly" or "inexactly"
    error: str | None
    warning: str | None
    diverged: bool  # whether it failed by reaching NaN. That is a result, and it counts as random play
    random_score: float | None  # of a run that has diverged
    borrowed_steps: int  # of its teacher, expert or data
    borrowed_cpu_seconds: float
    dir: str
    varied: dict[str, Any]  # the suite's swept and ablated keys, such as `params.gamma` and `options.g`

    def to_json(self) -> dict[str, Any]:
        """With a field for each varied key."""
        return {key: value for key, value in vars(self).items() if key != "varied"} | self.varied

    @property
    def is_settled(self) -> bool:
        """Whether nothing is left to do for it."""
        return self.state == "done" or (self.diverged and self.random_score is not None and self.steps < self.budget)


class Store:
    """Making one touches nothing. `create` or `require` it before use."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = Path(path or os.environ.get("RLATHLON_STORE") or "runs").expanduser().resolve()

    def exists(self) -> bool:
        try:
            stamp = read_json(self.path / "store.json")
        except OSError as error:
            raise InputError(f"{self.path}: is not a readable store ({error}). Give another --store.") from error
        if stamp is not None and stamp.get("format") != FORMAT:
            raise InputError(f"{self.path}: has store format {stamp.get('format')}, not {FORMAT}. Upgrade rlathlon.")
        return stamp is not None

    def require(self) -> "Store":
        if not self.exists():
            raise InputError(f"{self.path}: there is no store here. Run a suite first, or give --store.")
        return self

    def create(self) -> "Store":
        if not self.exists():
            try:
                (self.path / "suites").mkdir(parents=True, exist_ok=True)
                with self.lock("suites"):
                    if not self.exists():
                        write_json(self.path / "store.json", {"format": FORMAT, "id": uuid.uuid4().hex})
            except OSError as error:
                raise InputError(f"{self.path}: cannot be written ({error.strerror}). Give another --store.") from error
        return self

    @property
    def id(self) -> str:
        """It tells this store's runs from those of others on a shared MLflow server, wherever the store is moved."""
        return str(read_json(self.path / "store.json")["id"])

    def lock(self, name: str) -> "BaseFileLock":
        from filelock import FileLock

        return FileLock(self.path / f".{name}.lock")

    def run(self, run_id: str) -> RunFolder:
        return RunFolder(self.path / "runs" / run_id)

    @contextmanager
    def new_run(self, run_id: str) -> Iterator[RunFolder]:
        """A folder to fill. It becomes that run in one step, unless the run has appeared meanwhile."""
        draft, place = self.run(f".{run_id}-{uuid.uuid4().hex[:8]}"), self.run(run_id).path
        draft.path.mkdir(parents=True)
        try:
            yield draft
            try:
                draft.path.rename(place)
            except OSError:
                if not place.exists():
                    raise
        finally:
            shutil.rmtree(draft.path, ignore_errors=True)

    def copy_run(self, folder: RunFolder, run_id: str) -> None:
        with self.new_run(run_id) as draft:
            shutil.copytree(folder.path, draft.path, ignore=shutil.ignore_patterns("*.lock"), dirs_exist_ok=True)

    def find_run(self, prefix: str) -> RunFolder:
        ids = sorted(path.name for path in self.path.glob("runs/[!.]*") if path.name.startswith(prefix.lower()))
        if not ids or not prefix:
            raise InputError(f"{self.path}: no run's id starts with '{prefix}'. `rlathlon status` lists them.")
        if len(ids) > 1:
            raise InputError(f"{self.path}: {len(ids)} ids start with '{prefix}', such as {ids[0]}. Give more of it.")
        return self.run(ids[0])

    def save_manifest(self, manifest: Manifest, *, keep_earlier: bool = False) -> Manifest:
        path = self.manifest_path(manifest.name)
        with self.lock("suites"):
            if keep_earlier and path.exists():
                manifest = manifest.after(self.manifest(manifest.name))
            write_json(path, manifest.to_json())
        return manifest

    def manifest(self, name: str) -> Manifest:
        data = read_json(self.manifest_path(name))
        if data is None:
            hint = suggest(name, [manifest.name for manifest in self.manifests()])
            raise InputError(f"{self.path}: no suite called '{name}' has run here. {hint}".strip())
        return Manifest.from_json(data)

    def has(self, name: str) -> bool:
        return self.manifest_path(name).exists()

    def design(self, name: str) -> Design:
        stored = (read_json(self.manifest_path(name)) or {}).get("design")
        return Design.from_json(stored) if stored else Design()

    def manifests(self) -> list[Manifest]:
        return [Manifest.from_json(read_json(path)) for path in sorted(self.path.glob("suites/*.json"))]

    def latest_score_key(self, run_id: str) -> str | None:
        """How the suite that was run last, of those that have this run, scores it."""
        paths = sorted(self.path.glob("suites/*.json"), key=lambda path: path.stat().st_mtime_ns, reverse=True)
        members = (member for path in paths for member in Manifest.from_json(read_json(path)).members)
        return next((member.score_key for member in members if member.id == run_id), None)

    def rows(self, manifest: Manifest) -> list[RunRow]:
        return [self.row(manifest, member) for member in manifest.members]

    def rows_of(self, name: str | None) -> list[RunRow]:
        """Of the suite called `name`, of all parts of the study of several searches that is, or of everything."""
        if name is None:
            manifests = self.manifests()
        else:
            parts = [] if self.has(name) else parts_of(name, {each.name: each for each in self.manifests()})
            manifests = parts or [self.manifest(name)]
        return [row for manifest in manifests for row in self.rows(manifest)]

    def row(self, manifest: Manifest, member: Member) -> RunRow:
        folder = self.run(member.id)
        scored = read_json(folder.score(member.score_key)) or {}
        status, metrics = folder.status(), scored.get("metrics", {})
        # A trained model that lacks this suite's score still has work to do.
        state = "done" if scored else "pending" if status.state == "done" else status.state
        state = "interrupted" if state == "pruned" else state  # `clean` writes that, and it holds only in a trial
        if state in ("pending", "interrupted") and manifest.trial_states.get(member.algorithm) == "pruned":
            state = "pruned"
        exact = all(resume["exact"] for resume in status.resumes)
        borrowed = borrowed_by(folder, status)
        return RunRow(
            **asdict(member),
            suite=manifest.name,
            state=state,
            steps=status.steps,
            score=scored.get("score"),
            episodes=scored.get("episodes"),
            success_rate=scored.get("success_rate"),
            **{f"{outcome}_rate": metrics.get(f"info/{outcome}") for outcome in ("win", "draw", "loss")},
            source_score=metrics.get("source/score"),
            cpu_seconds=status.cpu_seconds,
            backend=status.backend,
            resumed=None if not status.resumes else "exactly" if exact else "inexactly",
            error=status.error if state == "failed" else None,
            warning="; ".join(status.warnings) or None,
            diverged=status.diverged and state == "failed",
            random_score=status.random_score,
            borrowed_steps=borrowed.steps,
            borrowed_cpu_seconds=borrowed.cpu_seconds,
            dir=str(folder.path),
            varied=manifest.design.fields_of(member.task, member.algorithm),
        )

    def require_free_name(self, name: str, kind: str) -> None:
        """Suites, studies and their final tests share their names, as they share MLflow's experiments."""
        if self.has(name) and (other := self.manifest(name).kind) != kind:
            raise InputError(f"{self.path}: has a {other} called '{name}' already. Choose another `name`.")

    def study_folder(self, name: str) -> Path:
        """For best.yaml, the methods and the plots."""
        return self.path / "studies" / _file_name(name)

    def report_folder(self, name: str) -> Path:
        """For the report that ends a suite."""
        return self.path / "reports" / _file_name(name)

    def study_lock(self, name: str) -> "BaseFileLock":
        """Held by the one command that works on the study."""
        return self.lock(f"study-{_file_name(name)}")

    def is_searching(self, name: str) -> bool:
        from filelock import Timeout

        try:
            with self.study_lock(name).acquire(timeout=0):
                return False
        except Timeout:
            return True

    def manifest_path(self, name: str) -> Path:
        return self.path / "suites" / f"{_file_name(name)}.json"


def _file_name(name: str) -> str:
    # The digest keeps apart names that differ only in case or in characters that a file name cannot hold.
    readable = re.sub(r"[^A-Za-z0-9_-]+", "-", name)[:60].strip("-")
    return f"{readable}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
