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
    has_bfloat16: bool = False  # whether that precision is raced too


def _layers(width: int, **more: Any) -> dict[str, Any]:
    return {"policy_kwargs": {"net_arch": [width, width]} | more}


_SMALL = {"batch_size": 100, "learning_rate": 1e-3} | _layers(64)
_LARGE = {"learning_starts": 256, "learning_rate": 1e-3}
_PENDULUM = {"n_steps": 1024, "gamma": 0.9, "learning_rate": 1e-3}
_LSTM = {"n_steps": 32, "batch_size": 256, "policy_kwargs": {"lstm_hidden_size": 64, "net_arch": [64]}}
_ATARI = {"n_steps": 128, "n_epochs": 4, "batch_size": 256}
_TRUST_REGION = {"n_steps": 64, "cg_max_steps": 10, "target_kl": 1e-3, "n_critic_updates": 3}
_ONE_CONVOLUTION = {
    "features_extractor_class": "SmallCNN",
    "features_extractor_kwargs": {"channels": 16},
    "net_arch": [],
}
_MINATAR = _ATARI | {"n_steps": 64, "learning_rate": 2.5e-3, "ent_coef": 0.01, "policy_kwargs": _ONE_CONVOLUTION}
CASES = {
    "ppo-cartpole": Case("PPO", "classic/CartPole", 30_720, variant="SmallValues"),
    "ppo": Case("PPO", "Pendulum-v1", 61_440, 4, _PENDULUM),
    "ppo-lander": Case("PPO", "LunarLander-v3", 65_536, 16, {"n_steps": 1024, "n_epochs": 4}),
    "ppo-hopper": Case("PPO", "mujoco/Hopper", 20_480),
    "ppo-cheetah": Case("PPO", "mujoco/HalfCheetah", 20_480),
    "ppo-pong": Case("PPO", "atari/Pong", 6144, 8, _ATARI, "CnnPolicy", has_bfloat16=True),
    "dqn-pong": Case("DQN", "atari/Pong", 2400, 1, {"buffer_size": 10_000}, "CnnPolicy", has_bfloat16=True),
    "a2c-pong": Case("A2C", "atari/Pong", 8000, 16, policy="CnnPolicy", has_bfloat16=True),
    "trpo-pong": Case("TRPO", "atari/Pong", 1024, 8, _TRUST_REGION, "CnnPolicy", has_bfloat16=True),
    "ppo-minatar": Case("PPO", "minatar/Breakout", 61_440, 32, _MINATAR, "CnnPolicy"),
    "a2c-lander": Case("A2C", "LunarLander-v3", 40_000, 8),
    "trpo-cartpole": Case("TRPO", "classic/CartPole", 20_480),
    "dqn64": Case("DQN", "classic/CartPole", 40_000),
    "dqn256": Case("DQN", "LunarLander-v3", 4000, 1, {"batch_size": 128, "train_freq": 1} | _layers(256)),
    "sac64": Case("SAC", "Pendulum-v1", 5000, 1, _SMALL, variant="MeanSAC"),
    "sac256": Case("SAC", "Pendulum-v1", 1500, 1, _LARGE, has_bfloat16=True),
    "td3-64": Case("TD3", "Pendulum-v1", 5000, 1, _SMALL),
    "ppo-sde": Case("PPO", "Pendulum-v1", 40_960, 4, _PENDULUM | {"use_sde": True, "sde_sample_freq": 4}),
    "tqc64": Case("TQC", "Pendulum-v1", 2000, 1, _SMALL),
    "tqc256": Case("TQC", "Pendulum-v1", 800, 1, _LARGE),
    "crossq256": Case("CrossQ", "Pendulum-v1", 800, 1, _LARGE | _layers(256)),
    "qrdqn64": Case("QRDQN", "classic/CartPole", 6000),
    "qrdqn256": Case(
        "QRDQN", "LunarLander-v3", 1500, 1, {"batch_size": 128, "train_freq": 1} | _layers(256, n_quantiles=25)
    ),
    "recurrent-ppo": Case("RecurrentPPO", "classic/CartPole", 4096, 8, _LSTM, "MlpLstmPolicy"),
    "her": Case("TQC", "robotics/FetchReach", 2000, 1, _SMALL | {"replay_buffer_class": "HER"}, "MultiInputPolicy"),
}
PEER_CASES = ("ppo", "sac64", "sac256")
SBX_CASES = (*PEER_CASES, "tqc64", "tqc256", "crossq256", "her")
VARIANTS = "benchmarks.own_losses"
