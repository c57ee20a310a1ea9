"""A2C's loss (Mnih et al. 2016, as SB3 computes it) and its one update."""

import math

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
from rlathlon.algorithms.kernels.optimizers import Optimizer, clip_gradient, take_step
from rlathlon.common.jit import kernel


@kernel
def update(
    optimizer: Optimizer,
    networks: Networks,
    rollout: Rollout,
    entropy_coefficient: float,
    value_coefficient: float,
    normalize_advantage: bool,
    max_gradient_norm: float,
) -> tuple[float, float, float]:
    """Returns the policy, value and entropy losses."""
    weights, gradient, features = optimizer.weights, optimizer.gradient, rollout.features
    size, start, stop = len(features), networks.log_std_start, networks.log_std_stop
    everything = np.arange(size)
    trace = mlp.forward(weights, networks.actor, features)
    outputs = forbid(mlp.output(networks.actor, trace), rollout.legal)
    log_probs, entropy, log_prob_slope, entropy_slope = log_prob_and_entropy(
        outputs, networks.choices, weights[start:stop], rollout.actions
    )
    log_prob_gradient, policy_loss = batch_advantages(rollout.advantages, everything, normalize_advantage), 0.0
    for sample in range(size):
        log_prob_gradient[sample] /= -size
        policy_loss += log_prob_gradient[sample] * log_probs[sample]
    output_gradient = actor_output_gradient(
        outputs, rollout.actions, log_prob_slope, entropy_slope, log_prob_gradient,
        entropy_coefficient, gradient[start:stop],
    )  # fmt: skip
    mlp.backward(weights, networks.actor, features, trace, output_gradient, gradient)
    value_loss = critic_gradient(optimizer, networks.critic, rollout, everything, features, value_coefficient, math.inf)
    clip_gradient(gradient, max_gradient_norm)
    take_step(optimizer)
    return policy_loss, value_loss, -entropy
