"""What the speed benchmark races. Settings that are not listed are SB3's defaults."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Case:
    algorithm: str
    env_id: str
    steps: int
    n_envs: int = 1
    settings: dict[str, Any] = field(default_factory=dict)
    policy: str = "MlpPolicy"
    variant: str | None = None  # a class in own_losses.py, which is raced too


def _layers(width: int) -> dict[str, Any]:
    return {"policy_kwargs": {"net_arch": [width, width]}}


_SMALL = {"batch_size": 100, "learning_rate": 1e-3} | _layers(64)
CASES = {
    "ppo-cartpole": Case("PPO", "CartPole-v1", 30_720, variant="SmallValues"),
    "ppo": Case("PPO", "Pendulum-v1", 61_440, 4, {"n_steps": 1024, "gamma": 0.9, "learning_rate": 1e-3}),
    "ppo-lander": Case("PPO", "LunarLander-v3", 65_536, 16, {"n_steps": 1024, "n_epochs": 4}),
    "ppo-hopper": Case("PPO", "Hopper-v5", 20_480),
    "ppo-atari": Case(
        "PPO", "PongNoFrameskip-v4", 3072, 8, {"n_steps": 128, "n_epochs": 4, "batch_size": 256}, "CnnPolicy"
    ),
    "a2c-lander": Case("A2C", "LunarLander-v3", 40_000, 8),
    "trpo-cartpole": Case("TRPO", "CartPole-v1", 20_480),
    "dqn64": Case("DQN", "CartPole-v1", 40_000),
    "dqn256": Case("DQN", "LunarLander-v3", 4000, 1, {"batch_size": 128, "train_freq": 1} | _layers(256)),
    "sac64": Case("SAC", "Pendulum-v1", 5000, 1, _SMALL, variant="MeanSAC"),
    "sac256": Case("SAC", "Pendulum-v1", 1500, 1, {"learning_starts": 256, "learning_rate": 1e-3}),
    "td3-64": Case("TD3", "Pendulum-v1", 5000, 1, _SMALL),
}
PEER_CASES = ("ppo", "sac64", "sac256")
VARIANTS = "benchmarks.own_losses"
