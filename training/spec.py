"""What a run is."""

import dataclasses
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from rlathlon.adapters import Task
from rlathlon.adapters.abilities import servers_of
from rlathlon.common.inputs.fingerprints import digest
from rlathlon.common.inputs.footprint import Inputs
from rlathlon.common.inputs.watching import Reads
from rlathlon.common.masking import masked, secrets_in
from rlathlon.common.settings.variables import as_written
from rlathlon.training.grid import Grid

# Raise these when a change to the runner alters every run's weights, or every final score.
TRAINING_REVISION = 1
SCORING_REVISION = 1

FINAL_EPISODES = 20
TOLERATED_OVERSHOOT = 0.01
WRAPPER_KEYS = ("env_wrapper", "vec_env_wrapper")  # of `params`. They join the protocol
# How long a stopped run has to reach its next update and save. After that it falls back on its last checkpoint.
GRACE_SECONDS = 7.0
SMALL_STATE_BYTES = 50_000_000
_BYTES_PER_WEIGHT = 12  # with Adam's moments
PLANNER, DATASET = "planner", "dataset:"  # the task's own teacher; the start of a dataset's key
ENTRY = "setup:"  # starts the key of an entry of the same suite
OTHER_RUN = "run:"  # starts that of a run that is not the suite's


class Compatibility(NamedTuple):
    """Of a model or a dataset: what must agree before another model can learn from it."""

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
class Code:
    """The user's code that an algorithm and its settings name."""

    modules: dict[str, Path] = field(default_factory=dict)  # by name
    contents: dict[Path, str | None] = field(default_factory=dict)  # their digests
    released_sources: list[str] = field(default_factory=list)  # see `released_ids`
    reads: Reads = field(default_factory=Reads, compare=False)  # as a model was built


class Lineage(NamedTuple):
    """A setup's link to what release 0.1 has stored."""

    released_digest: str = ""
    adopted: tuple[str, ...] = ()  # the ids of its runs, if this plan is the first to meet them


@dataclass(frozen=True)
class ModelFacts:
    """What a model showed when it was built once."""

    policy_defaults: dict[str, Any]  # the policy's `net_arch` and `activation_fn`, given or not
    inherited: dict[str, Any]  # the values of the settings that its constructor leaves to its bases
    rollout: int | None  # the steps between updates, where that is fixed
    longest_rollout: int | None  # where rollouts are whole episodes
    learning_starts: int
    replay_size: int  # in transitions; 0 without replay
    transition_bytes: int
    intake: int  # transitions stored for each step of the budget
    backend: str
    helpers: int  # processes that the algorithm starts
    compatibility: Compatibility
    workload: Workload
    bfloat16_would_help: bool  # on the processor that made the plan
    use_of_budget: str | None  # why its first steps would be different under a longer budget
    wants_scaled_inputs: bool  # it learns offline, and nothing says whether to standardise its observations

    def passes(self, budget: int) -> bool:
        """Whether a whole last rollout could pass the budget by more than is tolerated. It is then cut short."""
        beyond = -budget % self.rollout if self.rollout else (self.longest_rollout or 1) - 1
        return beyond > TOLERATED_OVERSHOOT * budget


@dataclass(frozen=True)
class Setup:
    """An algorithm with its settings on a task, as `preflight.inspection` has checked it."""

    algorithm: str
    params: dict[str, Any]  # as spec.json has them. The worker reads them into `Settings` again
    defaults: dict[str, Any]  # of the settings that were not given
    identity: dict[str, Any]  # all that the algorithm and its settings add to a run's id
    protocol: dict[str, Any]
    model: ModelFacts
    code: Code
    device: str  # with "auto", SB3 takes a GPU if there is one
    n_envs: int
    easier_steps: int  # that a curriculum's phases take, whatever the scores
    notes: tuple[str, ...]
    idle_keys: dict[str, str]  # of `params`, each with why it would change nothing


@dataclass(frozen=True)
class Evaluation:
    every: int
    episodes: int
    final_episodes: int
    deterministic: bool
    grid: Grid = ()
    also_at: tuple[int, ...] = ()  # more steps to evaluate at, for a pruner

    @property
    def curve_key(self) -> str:
        """Stands for all that decides how the evaluation curve is drawn."""
        return digest([self.every, self.episodes, self.deterministic, SCORING_REVISION, *self.also_at], 8)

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
    keeps_small: bool = False  # whether it keeps one to train longer from, if that is at most SMALL_STATE_BYTES
    models_every: int | None = None  # steps between the models that it keeps along the way


@dataclass(frozen=True)
class Patience:
    """For a worker that crashes or hangs."""

    timeout: float = 3600.0  # seconds without a sign of progress
    retries: int = 2


@dataclass(frozen=True)
class RunSpec:
    task: Task
    setup: Setup
    setup_digest: str  # of all that is in its id but the seed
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
    inputs: Inputs = field(default_factory=Inputs)
    modules: tuple[str, ...] = ()  # the user's that its id hashes
    lineage: Lineage = field(default_factory=Lineage)
    variables: dict[str, str] = field(default_factory=dict)  # how each secret from the environment was written

    @cached_property
    def id(self) -> str:
        curve = [self.evaluation.curve_key] if self.own_curve else []
        return run_id(self.setup_digest, self.seed, *curve)

    @property
    def cores_taken(self) -> int:
        return self.cores + self.setup.model.helpers

    @property
    def device(self) -> str:
        return self.setup.device

    @property
    def needs_gpu(self) -> bool:
        return self.device.startswith("cuda")

    @property
    def secrets(self) -> set[str]:
        return secrets_in([self.task.options, self.setup.params]) | self.variables.keys()

    @property
    def servers_taken(self) -> int:
        return self.setup.n_envs if servers_of(self.task) else 0

    @property
    def replay_bytes(self) -> int:
        """As far as the budget fills it."""
        model = self.setup.model
        return model.transition_bytes * min(self.steps * model.intake, model.replay_size)

    @property
    def model_bytes(self) -> int:
        return _BYTES_PER_WEIGHT * self.setup.model.workload.weights

    @property
    def state_bytes(self) -> int:
        """Of a checkpoint at its end, which has the best model too."""
        return 3 * self.model_bytes + self.replay_bytes

    @property
    def last_rollout_start(self) -> int | None:
        """From which step on it takes the checkpoint that a longer run could go on from. None if it takes none.

        The last rollout may be cut short, and is followed by a last evaluation. A longer run has neither there.
        """
        model, wish = self.setup.model, self.checkpointing
        is_wanted = wish.keep or (wish.keeps_small and self.state_bytes <= SMALL_STATE_BYTES)
        rollout = model.rollout or model.longest_rollout
        return max(1, self.steps - rollout) if is_wanted and rollout and not model.use_of_budget else None

    def to_json(self) -> dict[str, Any]:
        settings = {"options": self.task.options, "params": self.setup.params}
        written = as_written(settings, self.variables)
        described = {
            "id": self.id,
            "task": self.task.id,
            "options": written["options"],
            "algorithm": self.setup.algorithm,
            "params": written["params"],
            "defaults": masked(self.setup.defaults),
            "seed": self.seed,
            "steps": self.steps,
            "cores": self.cores,
            "evaluation": dataclasses.asdict(self.evaluation),
            "protocol": masked(self.setup.protocol, self.variables),
            "folder": self.origin.get("folder"),
        }
        used = [text for text in self.variables.values() if as_written(written, {text: ""}) != written]
        return described | {key: value for key, value in (("sources", self.sources), ("variables", used)) if value}


def run_id(setup_digest: str, seed: int, *more: str) -> str:
    return digest([setup_digest, seed, *more])


def setup_identity(task: Task, setup: Setup, steps: int, cores: int) -> dict[str, Any]:
    """The settings and code that decide a run's weights. torch's sums depend on its thread count, hence `cores`."""
    parts = {"task": task.identity(), "algorithm": setup.identity, "steps": steps, "cores": cores}
    return parts | {"revision": TRAINING_REVISION}


def within_budget(setup_digest: str) -> str:
    """The digest of the same setup with its last rollout cut short."""
    return digest([setup_digest, "within budget"])
