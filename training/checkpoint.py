"""All that a run is between two updates."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import xxhash
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from rlathlon.adapters.vector import restore_vec_env, vec_env_state
from rlathlon.algorithms.compiled import CompiledAlgorithm
from rlathlon.algorithms.replay_state import ReplayState
from rlathlon.algorithms.state import learner_state, restore_learner
from rlathlon.common.files import write_bytes
from rlathlon.common.object_state import object_state, restore_object
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.training.checkpoint_files import CheckpointFiles, Stored


@dataclass(frozen=True)
class Trainee:
    """The live objects that a checkpoint is taken from, and restored to."""

    model: BaseAlgorithm
    venv: VecEnv
    callbacks: list[BaseCallback]  # the user's


def model_state(model: BaseAlgorithm) -> dict[str, Any]:
    """It shares the replay buffer's memory."""
    if isinstance(model, CompiledAlgorithm):
        return model.state(copy_replay=False)
    return learner_state(model, copy_replay=False)


@dataclass(frozen=True)
class Checkpoint:
    learner: dict[str, Any]
    environments: dict[str, Any]
    callbacks: list[Any]
    recorder: dict[str, Any]
    records: dict[str, bytes]  # the curves and the best model so far, by file name

    @classmethod
    def take(cls, trainee: Trainee, folder: RunFolder, recorder: dict[str, Any]) -> "Checkpoint":
        """Write it before training goes on."""
        return cls(
            model_state(trainee.model),
            vec_env_state(trainee.venv),
            [object_state(callback) for callback in trainee.callbacks],
            recorder,
            {path.name: path.read_bytes() for path in folder.records if path.exists()},
        )

    def restore(self, trainee: Trainee, folder: RunFolder) -> bool:
        """False when the environments could not be brought back, and start new episodes instead."""
        for path in folder.records:
            if path.name in self.records:
                write_bytes(path, self.records[path.name])
            else:
                path.unlink(missing_ok=True)
        model = trainee.model
        if isinstance(model, CompiledAlgorithm):
            model.restore(self.learner)
        else:
            restore_learner(model, self.learner)
        for callback, state in zip(trainee.callbacks, self.callbacks, strict=True):
            restore_object(callback, state)
        exact = restore_vec_env(trainee.venv, self.environments)
        if not exact:
            model._last_obs = None  # SB3 then resets them
        return exact

    def write(self, files: CheckpointFiles, step: int) -> None:
        """What is large and seldom changes goes into blocks. The head has their names in its place."""
        replay: ReplayState | None = self.learner["replay"]
        blocks: dict[str, object] = {block.fingerprint(): block for block in (replay.blocks if replay else ())}
        learner = self.learner | {"replay": replay and {"fields": replay.fields, "blocks": list(blocks)}}
        records = {name: xxhash.xxh3_128_hexdigest(content) for name, content in self.records.items()}
        blocks |= {block: self.records[name] for name, block in records.items()}
        files.write(step, vars(self) | {"learner": learner, "records": records}, blocks)

    @classmethod
    def from_stored(cls, stored: Stored) -> "Checkpoint":
        """Its replay is read from the disk as it is restored, which can be done once."""
        head = cls(**stored.head)
        if replay := head.learner["replay"]:
            head.learner["replay"] = ReplayState(replay["fields"], stored.read_blocks(replay["blocks"]))
        contents = stored.read_blocks(stored.head["records"].values())
        return dataclasses.replace(head, records=dict(zip(head.records, contents, strict=True)))
