"""DQN (Mnih et al. 2015), with double (van Hasselt et al. 2016) and duelling (Wang et al. 2016) variants.

`network` gives the Q-values, or for a duelling net the advantages. `value` is the value stream: an empty table
when there is none.
"""

import numpy as np

from rlathlon.algorithms.kernels import mlp
from rlathlon.algorithms.kernels.acting import forbid, largest_output
from rlathlon.algorithms.kernels.matrix import new_matrix
from rlathlon.algorithms.kernels.optimizers import Optimizer, clip_gradient, take_step
from rlathlon.algorithms.kernels.replay import Batch
from rlathlon.common.jit import kernel


@kernel
def q_values(
    weights: np.ndarray, network: np.ndarray, value: np.ndarray, features: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Q (actions, samples), and the traces of both streams."""
    trace = mlp.forward(weights, network, features)
    advantages = mlp.output(network, trace)
    if not len(value):
        return advantages, trace, trace
    value_trace = mlp.forward(weights, value, features)
    values, q = mlp.output(value, value_trace), np.empty_like(advantages)
    for sample in range(q.shape[1]):
        offset = values[0, sample]
        for action in range(len(q)):
            offset -= advantages[action, sample] / np.float32(len(q))
        for action in range(len(q)):
            q[action, sample] = advantages[action, sample] + offset
    return q, trace, value_trace


@kernel
def act(
    weights: np.ndarray,
    network: np.ndarray,
    features: np.ndarray,
    legal: np.ndarray,
    uniform: np.ndarray,
    epsilon: float,
) -> np.ndarray:
    """Epsilon-greedy, from one uniform number per environment. The value stream cannot change the best action."""
    outputs, actions = mlp.output(network, mlp.forward(weights, network, features)), np.empty(len(features), np.int64)
    forbid(outputs, legal)
    for env in range(len(features)):
        if uniform[env] < epsilon:
            choices = np.flatnonzero(legal[env]) if len(legal) else np.arange(len(outputs))
            actions[env] = choices[min(int(uniform[env] / min(epsilon, 1.0) * len(choices)), len(choices) - 1)]
        else:
            actions[env] = largest_output(outputs, np.intp(0), len(outputs), env)
    return actions


@kernel
def update(
    optimizer: Optimizer,
    target_weights: np.ndarray,
    network: np.ndarray,
    value: np.ndarray,
    batch: Batch,
    next_legal: np.ndarray,
    importance: np.ndarray,
    double: bool,
    max_gradient_norm: float,
) -> tuple[float, np.ndarray]:
    """One step on the Huber loss, weighted by `importance` unless that is empty. Returns it, and the TD errors."""
    weights, size = optimizer.weights, len(batch.rewards)
    next_q = q_values(target_weights, network, value, batch.next_features)[0]
    choosing = mlp.output(network, mlp.forward(weights, network, batch.next_features)) if double else next_q
    forbid(choosing, next_legal)
    q, trace, value_trace = q_values(weights, network, value, batch.features)

    by_action, by_value, errors, loss = new_matrix(len(q), size), new_matrix(np.intp(1), size), np.empty(size), 0.0
    for sample in range(size):
        taken, best = int(batch.actions[sample, 0]), largest_output(choosing, np.intp(0), len(q), sample)
        if not 0 <= taken < len(q):
            raise ValueError("replay holds an action that lies outside the action space")
        error = q[taken, sample] - batch.rewards[sample] - batch.discounts[sample] * next_q[best, sample]
        weight = (importance[sample] if len(importance) else 1.0) / size
        loss += weight * (abs(error) - 0.5 if abs(error) > 1 else 0.5 * error * error)
        slope = weight * (1.0 if error > 1 else -1.0 if error < -1 else error)
        errors[sample], by_value[0, sample] = error, slope
        for action in range(len(q)):
            by_action[action, sample] = slope * ((action == taken) - (1 / len(q) if len(value) else 0.0))

    mlp.backward(weights, network, batch.features, trace, by_action, optimizer.gradient)
    if len(value):
        mlp.backward(weights, value, batch.features, value_trace, by_value, optimizer.gradient)
    clip_gradient(optimizer.gradient, max_gradient_norm)
    take_step(optimizer)
    return loss, errors
