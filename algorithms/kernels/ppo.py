"""PPO's loss (Schulman et al. 2017, equation 9, as SB3 computes it) and one epoch of updates."""

import math
from typing import NamedTuple

import numpy as np

from rlathlon.algorithms.kernels import mlp
from rlathlon.algorithms.kernels.actor_critic import Networks, Rollout, actor_output_gradient, batch_advantages
from rlathlon.algorithms.kernels.adam import Adam, adam_step, clip_gradient
from rlathlon.algorithms.kernels.distributions import log_prob_and_entropy
from rlathlon.algorithms.kernels.matrix import gather_rows, new_matrix
from rlathlon.common.jit import kernel

# The columns of the statistics, which have one row per minibatch.
POLICY_LOSS, VALUE_LOSS, ENTROPY_LOSS, APPROX_KL, CLIP_FRACTION = range(5)


class Objective(NamedTuple):
    clip_range: float
    value_clip_range: float  # infinity: no clipping
    entropy_coefficient: float
    value_coefficient: float
    normalize_advantage: bool
    max_gradient_norm: float
    kl_limit: float  # infinity: never stop early


@kernel
def train_epoch(
    adam: Adam, networks: Networks, rollout: Rollout, objective: Objective, order: np.ndarray, batch_size: int
) -> tuple[np.ndarray, bool]:
    """Update once per minibatch of `order`. Returns the statistics, and whether the KL limit ended the epoch."""
    statistics = np.zeros(((len(order) + batch_size - 1) // batch_size, 5))
    for index in range(len(statistics)):
        batch = order[index * batch_size : (index + 1) * batch_size]
        features = gather_rows(rollout.features, batch)
        _actor_gradient(adam, networks, rollout, objective, batch, features, statistics[index])
        _critic_gradient(adam, networks.critic, rollout, objective, batch, features, statistics[index])
        if statistics[index, APPROX_KL] > objective.kl_limit:
            return statistics[: index + 1], True
        if not math.isfinite(clip_gradient(adam.gradient, objective.max_gradient_norm)):
            raise FloatingPointError
        adam_step(adam)
    return statistics, False


@kernel
def _actor_gradient(
    adam: Adam,
    networks: Networks,
    rollout: Rollout,
    objective: Objective,
    batch: np.ndarray,
    features: np.ndarray,
    statistics: np.ndarray,
) -> None:
    size, start, stop = len(batch), networks.log_std_start, networks.log_std_stop
    trace = mlp.forward(adam.weights, networks.actor, features)
    outputs, actions = mlp.output(networks.actor, trace), gather_rows(rollout.actions, batch)
    log_probs, entropy, log_prob_slope, entropy_slope = log_prob_and_entropy(
        outputs, networks.choices, adam.weights[start:stop], actions
    )
    advantages = batch_advantages(rollout.advantages, batch, objective.normalize_advantage)

    log_prob_gradient, old_log_probs, clip = np.empty(size), rollout.log_probs, objective.clip_range
    loss, divergence, clipped_count = 0.0, 0.0, 0
    for sample in range(size):
        log_ratio = log_probs[sample] - old_log_probs[batch[sample]]
        ratio = math.exp(log_ratio)
        plain, clipped = advantages[sample] * ratio, advantages[sample] * min(max(ratio, 1 - clip), 1 + clip)
        log_prob_gradient[sample] = 0.0 if clipped < plain else -plain / size
        loss -= min(plain, clipped)
        divergence += ratio - 1 - log_ratio
        clipped_count += abs(ratio - 1) > clip
    statistics[POLICY_LOSS], statistics[ENTROPY_LOSS] = loss / size, -entropy
    statistics[APPROX_KL], statistics[CLIP_FRACTION] = divergence / size, clipped_count / size

    output_gradient = actor_output_gradient(
        outputs, actions, log_prob_slope, entropy_slope, log_prob_gradient,
        objective.entropy_coefficient, adam.gradient[start:stop],
    )  # fmt: skip
    mlp.backward(adam.weights, networks.actor, features, trace, output_gradient, adam.gradient)


@kernel
def _critic_gradient(
    adam: Adam,
    critic: np.ndarray,
    rollout: Rollout,
    objective: Objective,
    batch: np.ndarray,
    features: np.ndarray,
    statistics: np.ndarray,
) -> None:
    size, clip = len(batch), objective.value_clip_range
    trace = mlp.forward(adam.weights, critic, features)
    values, output_gradient = mlp.output(critic, trace), new_matrix(1, size)
    old_values, returns, loss = rollout.values, rollout.returns, 0.0
    for sample in range(size):
        value, old_value = np.float64(values[0, sample]), old_values[batch[sample]]
        is_clipped = abs(value - old_value) > clip
        if is_clipped:
            value = old_value + math.copysign(clip, value - old_value)
        error = value - returns[batch[sample]]
        output_gradient[0, sample] = 0.0 if is_clipped else 2 * objective.value_coefficient * error / size
        loss += error * error
    statistics[VALUE_LOSS] = loss / size
    mlp.backward(adam.weights, critic, features, trace, output_gradient, adam.gradient)
