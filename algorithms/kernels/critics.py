"""Q-networks of a state and a continuous action. `critics` stacks one table per network."""

import numpy as np

from rlathlon.algorithms.kernels import mlp
from rlathlon.algorithms.kernels.matrix import new_matrix
from rlathlon.algorithms.kernels.optimizers import Optimizer, require_finite, take_step
from rlathlon.algorithms.kernels.replay import Batch
from rlathlon.common.jit import kernel


@kernel
def join(features: np.ndarray, action_rows: np.ndarray) -> np.ndarray:
    width = features.shape[1]
    rows = new_matrix(len(features), width + action_rows.shape[1])
    for sample in range(len(rows)):
        for feature in range(width):
            rows[sample, feature] = features[sample, feature]
        for part in range(action_rows.shape[1]):
            rows[sample, width + part] = action_rows[sample, part]
    return rows


@kernel
def lowest_q(
    weights: np.ndarray, critics: np.ndarray, rows: np.ndarray
) -> tuple[np.ndarray, np.ndarray, list[np.ndarray]]:
    """Each sample's lowest Q, the critic that gave it, and the critics' traces."""
    traces = [mlp.forward(weights, critics[index], rows) for index in range(len(critics))]
    lowest, giver = np.empty(len(rows), np.float32), np.empty(len(rows), np.int64)
    for index in range(len(critics)):
        q = mlp.output(critics[index], traces[index])
        for sample in range(len(rows)):
            if index == 0 or q[0, sample] < lowest[sample]:
                lowest[sample], giver[sample] = q[0, sample], index
    return lowest, giver, traces


@kernel
def update_critics(
    optimizer: Optimizer,
    target_weights: np.ndarray,
    critics: np.ndarray,
    batch: Batch,
    next_actions: np.ndarray,
    next_bonus: np.ndarray,
    loss_scale: float,
) -> float:
    """One step towards reward + discount * (lowest target Q + next_bonus). Returns the scaled sum of mean squares."""
    size, rewards, discounts = len(batch.rewards), batch.rewards, batch.discounts
    next_q = lowest_q(target_weights, critics, join(batch.next_features, next_actions))[0]
    rows, loss = join(batch.features, batch.actions), 0.0
    for index in range(len(critics)):
        trace = mlp.forward(optimizer.weights, critics[index], rows)
        q, by_output = mlp.output(critics[index], trace), new_matrix(np.intp(1), size)
        for sample in range(size):
            error = q[0, sample] - rewards[sample] - discounts[sample] * (next_q[sample] + next_bonus[sample])
            loss += loss_scale / size * error * error
            by_output[0, sample] = 2 * loss_scale / size * error
        mlp.backward(optimizer.weights, critics[index], rows, trace, by_output, optimizer.gradient)
    require_finite(loss)
    take_step(optimizer)
    return loss


@kernel
def action_gradient(
    weights: np.ndarray, critics: np.ndarray, features: np.ndarray, action_rows: np.ndarray
) -> tuple[float, np.ndarray]:
    """The loss -mean(lowest Q), and its gradient by the actions (parts, samples)."""
    rows, size, parts = join(features, action_rows), len(features), action_rows.shape[1]
    lowest, giver, traces = lowest_q(weights, critics, rows)
    gradient, loss = new_matrix(parts, size), 0.0
    for index in range(len(critics)):
        by_output = new_matrix(np.intp(1), size)
        for sample in range(size):
            by_output[0, sample] = -1 / size
        by_input = mlp.backward(weights, critics[index], rows, traces[index], by_output, weights[:0])
        for sample in range(size):
            if giver[sample] == index:
                loss -= lowest[sample] / size
                for part in range(parts):
                    gradient[part, sample] = by_input[features.shape[1] + part, sample]
    return loss, gradient
