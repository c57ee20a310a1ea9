"""What a run trains."""

from dataclasses import dataclass

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv


@dataclass(frozen=True)
class Trainee:
    """The live objects that a checkpoint is taken from, and restored to."""

    model: BaseAlgorithm
    venvs: list[VecEnv]  # the model's, and then the source's if the model steps that by itself
    callbacks: list[BaseCallback]
