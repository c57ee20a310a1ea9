"""All that a run is between two updates."""

import copy
import dataclasses
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import xxhash
from stable_baselines3.common.base_class import BaseAlgorithm

from rlathlon.adapters.vector import restore_vec_env, vec_env_state
from rlathlon.adapters.wrappers.phases import Phased
from rlathlon.algorithms.base.compiled import CompiledAlgorithm
from rlathlon.algorithms.base.state import learner_state, restore_learner, restore_randomness
from rlathlon.algorithms.buffers.replay_state import ReplayState
from rlathlon.common.files import write_bytes
from rlathlon.common.info_keys import PHASE
from rlathlon.common.object_state import object_state, restore_object
from rlathlon.tracking.run_folder import RunFolder
from rlathlon.training.attempt import Trainee
from rlathlon.training.persistence.checkpoint_files import FIRST_VERSION, VERSION, CheckpointFiles, Stored

_TENSOR = "the array of a tensor"


def model_state(model: BaseAlgorithm) -> dict[str, Any]:
    """It shares the replay buffer's memory."""
    if isinstance(model, CompiledAlgorithm):
        return model.state(copy_replay=False)
    return learner_state(model, copy_replay=False)


@dataclass(frozen=True)
class Checkpoint:
    learner: dict[str, Any]
    environments: list[dict[str, Any]]
    callbacks: list[Any]
    recorder: dict[str, Any]
    records: dict[str, bytes]  # the curves and the best model so far, by file name
    version: int = VERSION

    @classmethod
    def take(cls, trainee: Trainee, folder: RunFolder, recorder: dict[str, Any]) -> "Checkpoint":
        """Write it before training goes on."""
        environments = [vec_env_state(venv) for venv in trainee.venvs]
        callbacks = [object_state(callback) for callback in trainee.callbacks]
        records = {path.name: path.read_bytes() for path in folder.records if path.exists()}
        return cls(model_state(trainee.model), environments, callbacks, recorder, records)

    def restore(self, trainee: Trainee, folder: RunFolder) -> bool:
        """False when the environments could not be brought back, and start new episodes instead."""
        if trainee.is_warm:  # but for the global generators, which other runs have drawn from
            restore_randomness(trainee.model, self.learner["randomness"])
            return True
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
        if self.version == FIRST_VERSION:
            _upgrade_from_the_first_version(trainee)
        for callback, state in zip(trainee.callbacks, self.callbacks, strict=True):
            restore_object(callback, state)
        exact = all([*map(restore_vec_env, trainee.venvs, self.environments)])
        if not exact:
            model._last_obs = None  # SB3 then resets them
        return exact

    def write(self, files: CheckpointFiles, step: int) -> None:
        """What is large and seldom changes goes into blocks. The head has their names in its place."""
        blocks: dict[str, object] = {}
        learner: dict[str, Any] = self.learner | {"replays": {}, "parameters": _packed(self.learner["parameters"])}
        for name, replay in self.learner["replays"].items():
            own = {block.fingerprint(): block for block in replay.blocks}
            learner["replays"][name] = {"fields": replay.fields, "blocks": list(own)}
            blocks |= own
        records = {name: xxhash.xxh3_128_hexdigest(content) for name, content in self.records.items()}
        blocks |= {block: self.records[name] for name, block in records.items()}
        head = {"environments": self.environments, "callbacks": self.callbacks, "recorder": self.recorder}
        files.write(step, head | {"learner": learner, "records": records}, blocks)

    @classmethod
    def from_stored(cls, stored: Stored) -> "Checkpoint":
        """Its replay is read from the disk as it is restored, which can be done once."""
        head = cls(**stored.head, version=stored.version)
        head.learner["parameters"] = _unpacked(head.learner["parameters"])
        head.learner["replays"] = {
            name: ReplayState(replay["fields"], stored.read_blocks(replay["blocks"]))
            for name, replay in head.learner["replays"].items()
        }
        contents = stored.read_blocks(stored.head["records"].values())
        return dataclasses.replace(head, records=dict(zip(head.records, contents, strict=True)))


def _packed(value: Any) -> Any:
    """Plain tensors become arrays, which pickle many times faster. Before version 3, they stayed tensors."""
    if type(value) is torch.Tensor and value.dtype == torch.float32 and value.layout == torch.strided:
        return {_TENSOR: value.numpy()} if value.is_cpu and value.is_contiguous() and not value.requires_grad else value
    return _with_values(value, _packed)


def _unpacked(value: Any) -> Any:
    if isinstance(value, dict) and _TENSOR in value:
        return torch.tensor(value[_TENSOR])
    return _with_values(value, _unpacked)


def _with_values(value: Any, change: Callable[[Any], Any]) -> Any:
    if not isinstance(value, dict):
        return value
    changed = copy.copy(value)  # a module's state has an attribute with the versions of its layers
    changed.update({key: change(item) for key, item in value.items()})
    return changed


def _upgrade_from_the_first_version(trainee: Trainee) -> None:
    """Recent episodes had their curriculum's phase under another key."""
    if any(trainee.venvs[0].unwrapped.env_is_wrapped(Phased)):
        for numbers in (episode["info"] for episode in trainee.model.ep_info_buffer or ()):
            numbers.setdefault(PHASE, numbers.pop("curriculum_phase", None))
