"""Acting, values, advantages and the policy gradient, for on-policy learners."""

import math
from typing import NamedTuple

import numpy as np

from rlathlon.algorithms.kernels import mlp
from rlathlon.algorithms.kernels.acting import NO_MASKS, fit_to_bounds, forbid
from rlathlon.algorithms.kernels.distributions import sample_categorical, sample_gaussian
from rlathlon.algorithms.kernels.matrix import new_matrix
from rlathlon.algorithms.kernels.optimizers import Optimizer
from rlathlon.common.jit import kernel

_VALUE_BATCH = 128  # small enough for the trace to stay in the cache


class Networks(NamedTuple):
    """Where an SB3 ActorCriticPolicy lies in the flat weights."""

    actor: np.ndarray
    critic: np.ndarray
    choices: np.ndarray  # empty for continuous actions
    log_std_start: int
    log_std_stop: int  # equal to the start for discrete actions


class Rollout(NamedTuple):
    """Collected experience, one row per step."""

    features: np.ndarray
    actions: np.ndarray
    values: np.ndarray
    log_probs: np.ndarray
    advantages: np.ndarray
    returns: np.ndarray
    legal: np.ndarray  # with no masks, it has no columns


_ROWS, _COLUMN = np.empty((0, 0), np.float32), np.empty(0, np.float32)
EMPTY_ROLLOUT = Rollout(_ROWS, _ROWS, _COLUMN, _COLUMN, _COLUMN, _COLUMN, NO_MASKS)


@kernel
def act_discrete(
    weights: np.ndarray,
    actor: np.ndarray,
    choices: np.ndarray,
    legal: np.ndarray,
    noise: np.ndarray,
    actions: np.ndarray,
    log_probs: np.ndarray,
    features: np.ndarray,
    step: int,
) -> None:
    """Fill row `step` of `actions` (steps, envs, parts) and `log_probs` (steps, envs)."""
    logits = forbid(mlp.output(actor, mlp.forward(weights, actor, features)), legal[step])
    sample_categorical(logits, choices, noise[step], actions[step], log_probs[step])


@kernel
def act_continuous(
    weights: np.ndarray,
    actor: np.ndarray,
    log_std: np.ndarray,
    bounds: np.ndarray,
    noise: np.ndarray,
    actions: np.ndarray,
    clipped: np.ndarray,
    log_probs: np.ndarray,
    features: np.ndarray,
    step: int,
) -> None:
    """As `act_discrete`. `clipped` gets the actions within `bounds` (low and high), for the environment."""
    mean = mlp.output(actor, mlp.forward(weights, actor, features))
    sample_gaussian(mean, log_std, noise[step], actions[step], log_probs[step])
    fit_to_bounds(actions[step], bounds, False, clipped[step])


@kernel
def predict_values(weights: np.ndarray, critic: np.ndarray, features: np.ndarray) -> np.ndarray:
    values = np.empty(len(features), np.float32)
    for start in range(0, len(features), _VALUE_BATCH):
        predicted = mlp.output(critic, mlp.forward(weights, critic, features[start : start + _VALUE_BATCH]))
        for sample in range(predicted.shape[1]):
            values[start + sample] = predicted[0, sample]
    return values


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
def batch_advantages(advantages: np.ndarray, batch: np.ndarray, normalize: bool) -> np.ndarray:
    """advantages[batch], standardised as torch does it, with the sample standard deviation."""
    size = len(batch)
    chosen, mean, squares = np.empty(size), 0.0, 0.0
    for sample in range(size):
        chosen[sample] = advantages[batch[sample]]
        mean += chosen[sample]
    if normalize and size > 1:
        mean /= size
        for sample in range(size):
            squares += (chosen[sample] - mean) ** 2
        scale = 1 / (math.sqrt(squares / (size - 1)) + 1e-8)
        for sample in range(size):
            chosen[sample] = (chosen[sample] - mean) * scale
    return chosen


@kernel
def actor_output_gradient(
    outputs: np.ndarray,
    actions: np.ndarray,
    log_prob_slope: np.ndarray,
    entropy_slope: np.ndarray,
    log_prob_gradient: np.ndarray,
    entropy_coefficient: float,
    log_std_gradient: np.ndarray,
) -> np.ndarray:
    """Carry d loss / d log_prob and the entropy bonus back to the actor's output and to `log_std_gradient`."""
    parts, samples = outputs.shape
    gradient, bonus = new_matrix(parts, samples), entropy_coefficient / samples
    for part in range(parts):
        for sample in range(samples):
            gradient[part, sample] = (
                log_prob_gradient[sample] * log_prob_slope[part, sample] - bonus * entropy_slope[part, sample]
            )
    for part in range(len(log_std_gradient)):
        total = -entropy_coefficient
        for sample in range(samples):
            error = np.float64(actions[sample, part]) - outputs[part, sample]
            total += log_prob_gradient[sample] * (error * log_prob_slope[part, sample] - 1)
        log_std_gradient[part] = total
    return gradient


@kernel
def critic_gradient(
    optimizer: Optimizer,
    critic: np.ndarray,
    rollout: Rollout,
    batch: np.ndarray,
    features: np.ndarray,
    coefficient: float,
    clip: float,
) -> float:
    """Of `coefficient` times the mean squared error, which it returns. Values stay within `clip` of the old ones."""
    size, old_values, returns, loss = len(batch), rollout.values, rollout.returns, 0.0
    trace = mlp.forward(optimizer.weights, critic, features)
    values, output_gradient = mlp.output(critic, trace), new_matrix(np.intp(1), size)
    for sample in range(size):
        value, old_value = np.float64(values[0, sample]), old_values[batch[sample]]
        is_clipped = abs(value - old_value) > clip
        if is_clipped:
            value = old_value + math.copysign(clip, value - old_value)
        error = value - returns[batch[sample]]
        output_gradient[0, sample] = 0.0 if is_clipped else 2 * coefficient * error / size
        loss += error * error
    mlp.backward(optimizer.weights, critic, features, trace, output_gradient, optimizer.gradient)
    return loss / size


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
