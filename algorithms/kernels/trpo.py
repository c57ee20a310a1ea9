"""The parts of TRPO's update (Schulman et al. 2015, appendix C). Each handles one chunk of the rollout."""

import math

import numpy as np

from rlathlon.algorithms.kernels import mlp
from rlathlon.algorithms.kernels.actor_critic import Networks, Rollout, actor_output_gradient, critic_gradient
from rlathlon.algorithms.kernels.distributions import log_prob_and_entropy, softmax
from rlathlon.algorithms.kernels.matrix import gather_rows
from rlathlon.algorithms.kernels.optimizers import Optimizer, require_finite, take_step
from rlathlon.common.jit import kernel


@kernel
def surrogate(
    weights: np.ndarray, networks: Networks, chunk: Rollout, trace: np.ndarray, gradient: np.ndarray
) -> float:
    """The sum of ratio times advantage. Its gradient goes to `gradient`, unless that is empty."""
    start, stop, outputs = networks.log_std_start, networks.log_std_stop, mlp.output(networks.actor, trace)
    terms, _, log_prob_slope, entropy_slope = log_prob_and_entropy(
        outputs, networks.choices, weights[start:stop], chunk.actions
    )
    total = 0.0
    for sample in range(len(terms)):
        terms[sample] = chunk.advantages[sample] * math.exp(terms[sample] - chunk.log_probs[sample])
        total += terms[sample]
    if len(gradient):
        by_output = actor_output_gradient(
            outputs, chunk.actions, log_prob_slope, entropy_slope, terms, 0.0, gradient[start:stop]
        )
        mlp.backward(weights, networks.actor, chunk.features, trace, by_output, gradient)
    return total


@kernel
def fisher_product(
    weights: np.ndarray,
    networks: Networks,
    features: np.ndarray,
    trace: np.ndarray,
    vector: np.ndarray,
    out: np.ndarray,
) -> None:
    """out = J'MJ vector, summed over the samples: J is the output's Jacobian, M the distribution's Fisher matrix."""
    outputs, samples = mlp.output(networks.actor, trace), trace.shape[1]
    change = mlp.output_change(weights, networks.actor, trace, vector)
    for index in range(networks.log_std_start, networks.log_std_stop):
        out[index] = 2 * samples * vector[index]
        precision = math.exp(-2.0 * weights[index])
        for sample in range(samples):
            change[index - networks.log_std_start, sample] *= precision
    probabilities, start = np.empty(len(outputs)), np.intp(0)
    for size in networks.choices:
        for sample in range(samples):
            softmax(outputs, start, size, sample, probabilities)
            mean = 0.0
            for choice in range(size):
                mean += probabilities[choice] * change[start + choice, sample]
            for choice in range(size):
                change[start + choice, sample] = probabilities[choice] * (change[start + choice, sample] - mean)
        start += size
    mlp.backward(weights, networks.actor, features, trace, change, out)


@kernel
def divergence(
    networks: Networks, weights: np.ndarray, trace: np.ndarray, old_weights: np.ndarray, old_trace: np.ndarray
) -> float:
    """KL(new || old), the direction that sb3-contrib takes, summed over the samples."""
    new, old, total = mlp.output(networks.actor, trace), mlp.output(networks.actor, old_trace), 0.0
    for index in range(networks.log_std_start, networks.log_std_stop):
        part, log_ratio = index - networks.log_std_start, np.float64(weights[index]) - old_weights[index]
        precision, spread = math.exp(-2.0 * old_weights[index]), 0.5 * math.expm1(2 * log_ratio) - log_ratio
        for sample in range(new.shape[1]):
            total += spread + 0.5 * precision * (np.float64(new[part, sample]) - old[part, sample]) ** 2
    probabilities, start = np.empty(len(new)), np.intp(0)
    for size in networks.choices:
        for sample in range(new.shape[1]):
            shift = softmax(old, start, size, sample, probabilities)
            shift -= softmax(new, start, size, sample, probabilities)
            for choice in range(size):
                total += probabilities[choice] * (shift + new[start + choice, sample] - old[start + choice, sample])
        start += size
    return total


@kernel
def critic_epoch(
    optimizer: Optimizer, critic: np.ndarray, rollout: Rollout, order: np.ndarray, batch_size: int
) -> float:
    """One update per minibatch of `order`. Returns their mean loss."""
    total, batches = 0.0, 0
    for start in range(0, len(order), batch_size):
        batch = order[start : start + batch_size]
        total += critic_gradient(optimizer, critic, rollout, batch, gather_rows(rollout.features, batch), 1.0, math.inf)
        require_finite(total)
        take_step(optimizer)
        batches += 1
    return total / batches
