"""TD3's and DDPG's actor (Fujimoto et al. 2018, algorithm 1). Actions are rows within [-1, 1]."""

import numpy as np

from rlathlon.algorithms.kernels import mlp
from rlathlon.algorithms.kernels.critics import action_gradient
from rlathlon.algorithms.kernels.matrix import transposed
from rlathlon.algorithms.kernels.optimizers import Optimizer, take_step
from rlathlon.common.jit import kernel


@kernel
def act(weights: np.ndarray, actor: np.ndarray, features: np.ndarray) -> np.ndarray:
    return transposed(mlp.output(actor, mlp.forward(weights, actor, features)))


@kernel
def smoothed_actions(
    weights: np.ndarray, actor: np.ndarray, features: np.ndarray, normal: np.ndarray, deviation: float, clip: float
) -> np.ndarray:
    actions = act(weights, actor, features)
    for sample in range(actions.shape[0]):
        for part in range(actions.shape[1]):
            action = actions[sample, part] + min(max(deviation * normal[sample, part], -clip), clip)
            actions[sample, part] = 1.0 if action > 1 else -1.0 if action < -1 else action
    return actions


@kernel
def update_actor(
    optimizer: Optimizer, actor: np.ndarray, critic_weights: np.ndarray, critics: np.ndarray, features: np.ndarray
) -> float:
    """One step up the first critic. Returns the loss."""
    trace = mlp.forward(optimizer.weights, actor, features)
    loss, by_action = action_gradient(critic_weights, critics[:1], features, transposed(mlp.output(actor, trace)))
    mlp.backward(optimizer.weights, actor, features, trace, by_action, optimizer.gradient)
    take_step(optimizer)
    return loss
