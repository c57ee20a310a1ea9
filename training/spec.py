"""What a run is, and what it reports while it is advanced."""

import dataclasses
import errno
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, NamedTuple

from rlathlon.adapters import Task
from rlathlon.common.errors import ServerError
from rlathlon.common.fingerprints import digest
from rlathlon.training.grid import Grid

# Raise these when a change to the runner alters every run's weights, or every final score.
TRAINING_REVISION = 1
SCORING_REVISION = 1

FINAL_EPISODES = 20
WRAPPER_KEYS = ("env_wrapper", "vec_env_wrapper")  # of `params`. They join the protocol
# How long a stopped run has to reach its next update and save. After that it falls back on its last checkpoint.
GRACE_SECONDS = 7.0
DISK_FULL = "the disk is full. Free some space; the same command then goes on from the last checkpoint."
OUTAGE = f"{ServerError.__name__}: "  # starts the cause of a run whose simulator could not be reached
PLANNER, DATASET = "planner", "dataset:"  # the task's own teacher; the start of a dataset's key


class Form(NamedTuple):
    """Of a model or a dataset."""

    observations: str = ""
    actions: str = ""
    weights: str = ""  # a digest of the layers, and of how their inputs are scaled
    is_recurrent: bool = False
    has_replay: bool = False
    steps: int = 0  # in a dataset


class Workload(NamedTuple):
    weights: int = 0  # of all networks, targets included
    operations: int = 0  # of one sample's forward pass through them all
    # For each step of the budget:
    updates: float = 0.0
    passes: float = 0.0  # what the updates amount to, in such forward passes
    decisions: float = 0.0  # calls of the policy


@dataclass(frozen=True)
class Setup:
    """An algorithm with its settings on a task, checked by building it once. See `training.inspection`."""

    algorithm: str
    params: dict[str, Any]  # as given, in their proper types
    defaults: dict[str, Any]  # of the settings that were not given
    policy_defaults: dict[str, Any]  # the policy's `net_arch` and `activation_fn`, given or not
    identity: dict[str, Any]  # all that the algorithm and its settings add to a run's id
    protocol: dict[str, Any]
    rollout: int | None  # the steps between updates, where that is fixed
    learning_starts: int
    replay_size: int  # in transitions; 0 without replay
    transition_bytes: int
    intake: int  # transitions stored for each step of the budget
    backend: str
    notes: tuple[str, ...]
    helpers: int = 0  # processes that the algorithm starts
    form: Form = field(default_factory=Form)
    workload: Workload = field(default_factory=Workload)


@dataclass(frozen=True)
class Evaluation:
    every: int
    episodes: int
    final_episodes: int
    deterministic: bool
    grid: Grid = ()

    @property
    def curve_key(self) -> str:
        """Stands for all that decides how the evaluation curve is drawn."""
        return digest([self.every, self.episodes, self.deterministic, SCORING_REVISION], 8)

    @property
    def score_key(self) -> str:
        """Stands for all that decides the final model's score."""
        return digest([self.final_episodes, self.deterministic, SCORING_REVISION, *self.grid], 8)


@dataclass(frozen=True)
class Checkpointing:
    """Every so many steps, or else every so many seconds."""

    steps: int | None = None
    seconds: float = 60.0
    keep: bool = False  # whether a finished run keeps its last two, the newer of them taken at its end


@dataclass(frozen=True)
class Patience:
    """For a worker that crashes or hangs."""

    timeout: float = 3600.0  # seconds without a sign of progress
    retries: int = 2


@dataclass(frozen=True)
class RunSpec:
    task: Task
    setup: Setup
    setup_digest: str  # from `digest_setup`
    seed: int
    steps: int
    evaluation: Evaluation
    checkpointing: Checkpointing = Checkpointing()
    patience: Patience = Patience()
    cores: int = 1
    needs: tuple[str, ...] = ()  # ids of runs that must be done first
    sources: dict[str, str] = field(default_factory=dict)  # by its key in `params`: a run's id, or a folder's path
    origin: dict[str, Any] = field(default_factory=dict)  # the suite's `folder` and its `git` state
    own_curve: bool = False  # whether it is kept apart from the same run with another evaluation curve

    @cached_property
    def id(self) -> str:
        return run_id(self.setup_digest, self.seed, *[self.evaluation.curve_key] * self.own_curve)

    @property
    def cores_taken(self) -> int:
        return self.cores + self.setup.helpers

    @property
    def needs_gpu(self) -> bool:
        return str(self.setup.params.get("device")).startswith("cuda")

    @property
    def servers_taken(self) -> int:
        return int(self.setup.params.get("n_envs", 1)) if self.task.servers() else 0

    @property
    def replay_bytes(self) -> int:
        """As far as the budget fills it."""
        return self.setup.transition_bytes * min(self.steps * self.setup.intake, self.setup.replay_size)

    def to_json(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "task": self.task.id,
            "options": self.task.options,
            "algorithm": self.setup.algorithm,
            "params": self.setup.params,
            "defaults": self.setup.defaults,
            "seed": self.seed,
            "steps": self.steps,
            "cores": self.cores,
            "evaluation": dataclasses.asdict(self.evaluation),
            "protocol": self.setup.protocol,
            "folder": self.origin.get("folder"),
        } | ({"sources": self.sources} if self.sources else {})


def is_disk_full(error: BaseException) -> bool:
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


def run_id(setup_digest: str, seed: int, *more: str) -> str:
    return digest([setup_digest, seed, *more])


def digest_setup(task: Task, setup: Setup, steps: int, cores: int = 1) -> str:
    """All that decides a run's weights, but for the seed. torch's sums depend on its thread count, hence `cores`."""
    parts = {"task": task.identity(), "algorithm": setup.identity, "steps": steps, "cores": cores}
    return digest(parts | {"revision": TRAINING_REVISION})


@dataclass(frozen=True)
class Event:
    """A run's last event is `done`, `failed`, `paused` (it has a checkpoint) or `busy` (another process has it)."""

    run_id: str
    kind: Literal["started", "progress", "alive", "note", "done", "failed", "paused", "busy"]
    steps: int = 0
    score: float | None = None  # the latest evaluation's; when done, the final one
    message: str = ""

    @property
    def is_last(self) -> bool:
        return self.kind in ("done", "failed", "paused", "busy")
