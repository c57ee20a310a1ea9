"""OMPO's critic and actor steps. `ompo_losses` has the same in torch, with the equations.

A batch's rewards are the corrected ones. `starts` holds as many first states of episodes as the batch has rows.
"""

import math
from typing import NamedTuple

import numpy as np

from rlathlon.algorithms.kernels import mlp
from rlathlon.algorithms.kernels.critics import join, lowest_q
from rlathlon.algorithms.kernels.matrix import new_matrix
from rlathlon.algorithms.kernels.optimizers import Optimizer, require_finite, take_step
from rlathlon.algorithms.kernels.replay import Batch
from rlathlon.algorithms.kernels.sac import act, squash, squash_backward
from rlathlon.common.jit import kernel

ONLINE_SHARE = 0.05  # of the next state's value; the rest is the lowest target critic's
LARGEST_RESIDUAL = 1e6


class Objective(NamedTuple):
    exponent: float
    start_weight: float
    temperature: float
    log_scale: float  # takes a log-probability from [-1, 1] to the task's own actions


@kernel
def logits(weights: np.ndarray, discriminator: np.ndarray, rows: np.ndarray) -> np.ndarray:
    return mlp.output(discriminator, mlp.forward(weights, discriminator, rows))[0]  # type: ignore[no-any-return]


@kernel
def _residuals(
    objective: Objective, batch: Batch, q: np.ndarray, next_q: np.ndarray, lowest: np.ndarray, log_probs: np.ndarray
) -> np.ndarray:
    residuals = np.empty(len(batch.rewards))
    for sample in range(len(residuals)):
        value = ONLINE_SHARE * next_q[0, sample] + (1 - ONLINE_SHARE) * lowest[sample]
        value -= objective.temperature * (log_probs[sample] - objective.log_scale)
        residuals[sample] = batch.rewards[sample] + batch.discounts[sample] * value - q[0, sample]
    return residuals


@kernel
def update_critics(
    optimizer: Optimizer,
    target_weights: np.ndarray,
    critics: np.ndarray,
    actor_weights: np.ndarray,
    actor: np.ndarray,
    objective: Objective,
    batch: Batch,
    starts: np.ndarray,
    normal: np.ndarray,
) -> float:
    """`normal` has a row for each next state, then for each start."""
    weights, size, loss = optimizer.weights, len(starts), 0.0
    actions, log_probs = act(actor_weights, actor, np.concatenate((batch.next_features, starts)), normal)
    next_rows = join(batch.next_features, actions[:size])
    lowest = lowest_q(target_weights, critics, next_rows)[0]
    rows = np.concatenate((join(batch.features, batch.actions), join(starts, actions[size:])))
    for index in range(len(critics)):
        critic = critics[index]
        trace, by_output = mlp.forward(weights, critic, rows), new_matrix(np.intp(1), 2 * size)
        q, next_q = mlp.output(critic, trace), mlp.output(critic, mlp.forward(weights, critic, next_rows))
        residuals = _residuals(objective, batch, q, next_q, lowest, log_probs)
        for sample in range(size):
            slope = abs(residuals[sample]) ** (objective.exponent - 1)
            loss += slope * abs(residuals[sample]) / objective.exponent + objective.start_weight * q[0, size + sample]
            by_output[0, sample] = -math.copysign(slope, residuals[sample]) / size
            by_output[0, size + sample] = objective.start_weight / size
        mlp.backward(weights, critic, rows, trace, by_output, optimizer.gradient)
    require_finite(loss)
    take_step(optimizer)
    return loss / size


@kernel
def _add_action_gradient(
    weights: np.ndarray,
    critic: np.ndarray,
    rows: np.ndarray,
    trace: np.ndarray,
    by_output: np.ndarray,
    by_action: np.ndarray,
) -> None:
    by_input = mlp.backward(weights, critic, rows, trace, by_output, weights[:0])
    for part in range(len(by_action)):
        for sample in range(len(rows)):
            by_action[part, sample] += by_input[len(by_input) - len(by_action) + part, sample]


@kernel
def update_actor(
    optimizer: Optimizer,
    actor: np.ndarray,
    critic_weights: np.ndarray,
    target_weights: np.ndarray,
    critics: np.ndarray,
    objective: Objective,
    batch: Batch,
    starts: np.ndarray,
    normal: np.ndarray,
) -> float:
    size, features, loss = len(starts), np.concatenate((batch.next_features, starts)), 0.0
    trace, share = mlp.forward(optimizer.weights, actor, features), 1 / (size * len(critics))
    outputs = mlp.output(actor, trace)
    actions, log_probs, slopes, offsets = squash(outputs, normal)
    rows, taken = join(features, actions), join(batch.features, batch.actions)
    lowest, giver, target_traces = lowest_q(target_weights, critics, rows[:size])
    # `by_value` is the loss's slope by the next state's soft value. The starts' part of it stays zero.
    by_action, by_value = np.zeros((actions.shape[1], 2 * size), np.float32), np.zeros(2 * size)
    for index in range(len(critics)):
        critic = critics[index]
        critic_trace, by_output = mlp.forward(critic_weights, critic, rows), new_matrix(np.intp(1), 2 * size)
        q, next_q = mlp.output(critic, mlp.forward(critic_weights, critic, taken)), mlp.output(critic, critic_trace)
        residuals = _residuals(objective, batch, q, next_q, lowest, log_probs)
        for sample in range(size):
            weight = min(max(residuals[sample], 0.0), LARGEST_RESIDUAL) ** (objective.exponent - 1)
            loss -= share * (weight * residuals[sample] + objective.start_weight * next_q[0, size + sample])
            slope = -share * weight * batch.discounts[sample]
            by_value[sample] += slope
            by_output[0, sample], by_output[0, size + sample] = ONLINE_SHARE * slope, -share * objective.start_weight
        _add_action_gradient(critic_weights, critic, rows, critic_trace, by_output, by_action)
    for index in range(len(critics)):
        by_output = new_matrix(np.intp(1), size)
        for sample in range(size):
            by_output[0, sample] = (1 - ONLINE_SHARE) * by_value[sample] if giver[sample] == index else 0.0
        _add_action_gradient(target_weights, critics[index], rows[:size], target_traces[index], by_output, by_action)
    require_finite(loss)
    by_output = squash_backward(outputs, actions, slopes, offsets, by_action, -objective.temperature * by_value)
    mlp.backward(optimizer.weights, actor, features, trace, by_output, optimizer.gradient)
    take_step(optimizer)
    return loss
