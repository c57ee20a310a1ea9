"""The algorithms that can be named in a suite, known without importing them."""

from dataclasses import dataclass

from rlathlon.common.errors import InputError, suggest
from rlathlon.common.plugins import algorithm_plugins, find_plugin


@dataclass(frozen=True)
class Algorithm:
    module: str
    class_name: str
    actions: str
    revision: int = 1  # part of a run's id: raise it when a change alters what the algorithm learns
    resumes_exactly: bool = True


_ANY, _DISCRETE, _CONTINUOUS = "discrete, continuous", "discrete", "continuous"

ALGORITHMS = {
    "a2c": Algorithm("rlathlon.algorithms.a2c", "A2C", _ANY),
    "crossq": Algorithm("rlathlon.algorithms.crossq", "CrossQ", _CONTINUOUS),
    "darc": Algorithm("rlathlon.algorithms.darc", "DARC", _CONTINUOUS),
    "ddpg": Algorithm("rlathlon.algorithms.td3", "DDPG", _CONTINUOUS),
    "dqn": Algorithm("rlathlon.algorithms.dqn", "DQN", _DISCRETE),
    "ompo": Algorithm("rlathlon.algorithms.ompo", "OMPO", _CONTINUOUS),
    "parallel-ddpg": Algorithm("rlathlon.algorithms.parallel_ddpg", "ParallelDDPG", _CONTINUOUS),
    "ppo": Algorithm("rlathlon.algorithms.ppo", "PPO", _ANY),
    "pqn": Algorithm("rlathlon.algorithms.pqn", "PQN", _DISCRETE),
    "qrdqn": Algorithm("rlathlon.algorithms.qrdqn", "QRDQN", _DISCRETE),
    "recurrent-ppo": Algorithm("rlathlon.algorithms.recurrent_ppo", "RecurrentPPO", _ANY),
    "sac": Algorithm("rlathlon.algorithms.sac", "SAC", _CONTINUOUS),
    "td3": Algorithm("rlathlon.algorithms.td3", "TD3", _CONTINUOUS),
    "tqc": Algorithm("rlathlon.algorithms.tqc", "TQC", _CONTINUOUS),
    "trpo": Algorithm("rlathlon.algorithms.trpo", "TRPO", _ANY),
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
        Algorithm("sb3_contrib", "ARS", _ANY, resumes_exactly=False),
        Algorithm("sb3_contrib", "CrossQ", _CONTINUOUS),
        Algorithm("sb3_contrib", "MaskablePPO", "discrete, with masks"),
        Algorithm("sb3_contrib", "QRDQN", _DISCRETE),
        Algorithm("sb3_contrib", "RecurrentPPO", _ANY),
        Algorithm("sb3_contrib", "TQC", _CONTINUOUS),
        Algorithm("sb3_contrib", "TRPO", _ANY),
    )
}


def canonical_algorithm(name: str) -> str:
    """The catalogue's spelling of a name in any letter case, or else `module:Class`. Raises InputError."""
    return find_algorithm(name)[1]


def find_algorithm(name: str) -> tuple[str, str]:
    """The name to show, and the canonical one. They differ for an algorithm that another package adds."""
    name, known = name.strip(), [*ALGORITHMS, *STOCK_ALGORITHMS]
    by_lower = {known_name.lower(): known_name for known_name in known}
    by_lower |= {own.replace("-", joint): own for own in ALGORITHMS for joint in ("", "_")}
    if name.lower() in by_lower:
        return by_lower[name.lower()], by_lower[name.lower()]
    if ":" in name and not name.lower().startswith("sb3:"):
        return name, name
    if plugin := find_plugin(name, algorithm_plugins):
        return plugin.name, plugin.target
    stock, added = by_lower.get(f"sb3:{name.lower()}"), (plugin.name for plugin in algorithm_plugins())
    hint = f"Stock SB3's is '{stock}'." if stock else suggest(name, [*known, *added])
    raise InputError(f"no algorithm is called '{name}'. {hint}")


def catalogue_entry(name: str) -> Algorithm | None:
    """None for a user's own class."""
    return ALGORITHMS.get(name) or STOCK_ALGORITHMS.get(name)
