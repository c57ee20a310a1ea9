"""A run between two updates, on disk."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from rlathlon.adapters.vector import restore_vec_env, vec_env_state
from rlathlon.algorithms.compiled import CompiledAlgorithm
from rlathlon.algorithms.state import learner_state, restore_learner
from rlathlon.common.files import atomic_file


@dataclass(frozen=True)
class Checkpoint:
    learner: dict[str, Any]
    environments: dict[str, Any]
    recorder: dict[str, Any]

    @classmethod
    def take(cls, model: BaseAlgorithm, venv: VecEnv, recorder: dict[str, Any]) -> "Checkpoint":
        learner = model.state() if isinstance(model, CompiledAlgorithm) else learner_state(model)
        return cls(learner, vec_env_state(venv), recorder)

    def restore(self, model: BaseAlgorithm, venv: VecEnv) -> bool:
        """False when the environments could not be brought back, and start new episodes instead."""
        if isinstance(model, CompiledAlgorithm):
            model.restore(self.learner)
        else:
            restore_learner(model, self.learner)
        exact = restore_vec_env(venv, self.environments)
        if not exact:
            model._last_obs = None  # SB3 then resets them
        return exact

    def write(self, path: Path) -> None:
        with atomic_file(path) as file:
            pickle.dump(vars(self), file, protocol=5)

    @classmethod
    def read(cls, path: Path) -> "Checkpoint":
        with path.open("rb") as file:
            return cls(**pickle.load(file))
