"""The algorithms that can be named in a suite, known without importing them."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Algorithm:
    module: str
    class_name: str
    actions: str
    revision: int = 1  # part of a run's id: raise it when a change alters what the algorithm learns


_ANY, _DISCRETE, _CONTINUOUS = "discrete, continuous", "discrete", "continuous"

ALGORITHMS = {
    "ppo": Algorithm("rlathlon.algorithms.ppo", "PPO", _ANY),
}

STOCK_ALGORITHMS = {
    f"sb3:{algorithm.class_name}": algorithm
    for algorithm in (
        Algorithm("stable_baselines3", "A2C", _ANY),
        Algorithm("stable_baselines3", "DDPG", _CONTINUOUS),
        Algorithm("stable_baselines3", "DQN", _DISCRETE),
        Algorithm("stable_baselines3", "PPO", _ANY),
        Algorithm("stable_baselines3", "SAC", _CONTINUOUS),
        Algorithm("stable_baselines3", "TD3", _CONTINUOUS),
        Algorithm("sb3_contrib", "ARS", _ANY),
        Algorithm("sb3_contrib", "CrossQ", _CONTINUOUS),
        Algorithm("sb3_contrib", "MaskablePPO", "discrete, with masks"),
        Algorithm("sb3_contrib", "QRDQN", _DISCRETE),
        Algorithm("sb3_contrib", "RecurrentPPO", _ANY),
        Algorithm("sb3_contrib", "TQC", _CONTINUOUS),
        Algorithm("sb3_contrib", "TRPO", _ANY),
    )
}
