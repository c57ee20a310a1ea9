"""What on-policy learners compute from a whole rollout."""

import math

import numpy as np

from rlathlon.common.jit import kernel


@kernel
def generalized_advantages(
    rewards: np.ndarray,
    values: np.ndarray,
    episode_starts: np.ndarray,
    last_values: np.ndarray,
    last_dones: np.ndarray,
    gamma: float,
    gae_lambda: float,
) -> np.ndarray:
    """Schulman et al. (2016), equation 16, for (steps, envs) arrays."""
    steps, envs = rewards.shape
    advantages = np.empty((steps, envs), np.float32)
    for env in range(envs):
        advantage, next_value, discount = 0.0, last_values[env], gamma * (1.0 - last_dones[env])
        for step in range(steps - 1, -1, -1):
            error = rewards[step, env] + discount * next_value - values[step, env]
            advantages[step, env] = advantage = error + discount * gae_lambda * advantage
            next_value, discount = values[step, env], gamma * (1.0 - episode_starts[step, env])
    return advantages


@kernel
def explained_variance(values: np.ndarray, returns: np.ndarray) -> float:
    mean_return, mean_error, spread, error_spread = 0.0, 0.0, 0.0, 0.0
    for i in range(len(returns)):
        mean_return += returns[i]
        mean_error += returns[i] - values[i]
    for i in range(len(returns)):
        spread += (returns[i] - mean_return / len(returns)) ** 2
        error_spread += (returns[i] - values[i] - mean_error / len(returns)) ** 2
    return 1 - error_spread / spread if spread else math.nan
