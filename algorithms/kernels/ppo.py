"""PPO's loss (Schulman et al. 2017, equation 9, as SB3 computes it) and one epoch of updates."""

import math
from typing import NamedTuple

import numpy as np

from rlathlon.algorithms.kernels import mlp
from rlathlon.algorithms.kernels.acting import forbid
from rlathlon.algorithms.kernels.actor_critic import (
    Networks,
    Rollout,
    actor_output_gradient,
    batch_advantages,
    critic_gradient,
)
from rlathlon.algorithms.kernels.distributions import log_prob_and_entropy
from rlathlon.algorithms.kernels.matrix import gather_rows
from rlathlon.algorithms.kernels.optimizers import Optimizer, clip_gradient, take_step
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
    optimizer: Optimizer, networks: Networks, rollout: Rollout, objective: Objective, order: np.ndarray, batch_size: int
) -> tuple[np.ndarray, bool]:
    """Update once per minibatch of `order`. Returns the statistics, and whether the KL limit ended the epoch."""
    statistics = np.zeros(((len(order) + batch_size - 1) // batch_size, 5))
    for index in range(len(statistics)):
        batch = order[index * batch_size : (index + 1) * batch_size]
        features = gather_rows(rollout.features, batch)
        _actor_gradient(optimizer, networks, rollout, objective, batch, features, statistics[index])
        statistics[index, VALUE_LOSS] = critic_gradient(
            optimizer,
            networks.critic,
            rollout,
            batch,
            features,
            objective.value_coefficient,
            objective.value_clip_range,
        )
        if statistics[index, APPROX_KL] > objective.kl_limit:
            return statistics[: index + 1], True
        clip_gradient(optimizer.gradient, objective.max_gradient_norm)
        take_step(optimizer)
    return statistics, False


@kernel
def _actor_gradient(
    optimizer: Optimizer,
    networks: Networks,
    rollout: Rollout,
    objective: Objective,
    batch: np.ndarray,
    features: np.ndarray,
    statistics: np.ndarray,
) -> None:
    size, start, stop = len(batch), networks.log_std_start, networks.log_std_stop
    trace = mlp.forward(optimizer.weights, networks.actor, features)
    outputs, actions = mlp.output(networks.actor, trace), gather_rows(rollout.actions, batch)
    if rollout.legal.shape[1]:
        forbid(outputs, rollout.legal[batch])
    log_probs, entropy, log_prob_slope, entropy_slope = log_prob_and_entropy(
        outputs, networks.choices, optimizer.weights[start:stop], actions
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
        objective.entropy_coefficient, optimizer.gradient[start:stop],
    )  # fmt: skip
    mlp.backward(optimizer.weights, networks.actor, features, trace, output_gradient, optimizer.gradient)
