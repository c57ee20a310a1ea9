"""What the speed benchmark races. Settings that are not listed are SB3's defaults."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Case:
    algorithm: str
    env_id: str
    steps: int
    target: float  # times SB3's speed
    n_envs: int = 1
    settings: dict[str, Any] = field(default_factory=dict)


CASES = {
    "ppo-cartpole": Case("PPO", "CartPole-v1", 40_960, 20),
    "ppo": Case("PPO", "Pendulum-v1", 61_440, 12, 4, {"n_steps": 1024, "gamma": 0.9}),
    "ppo-lander": Case("PPO", "LunarLander-v3", 98_304, 5, 16, {"n_steps": 1024, "n_epochs": 4}),
    "ppo-hopper": Case("PPO", "Hopper-v5", 30_720, 4.5),
}
