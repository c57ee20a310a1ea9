"""From a network's output to actions that an environment accepts."""

import math

import numpy as np

from rlathlon.algorithms.kernels import mlp
from rlathlon.common.errors import DIVERGED, DivergedError
from rlathlon.common.jit import kernel

# Finite, so that a probability of zero times its logarithm is zero.
FORBIDDEN = -1e30
NO_MASKS = np.empty((0, 0), np.bool_)


@kernel
def forbid(outputs: np.ndarray, legal: np.ndarray) -> np.ndarray:
    """`outputs` (actions, samples), changed in place. `legal` is (samples, actions), or empty."""
    if legal.size and (legal.shape[0] != outputs.shape[1] or legal.shape[1] != outputs.shape[0]):
        raise ValueError("action_masks() must give one truth value for each action")
    for sample in range(legal.shape[0]):
        for action in range(legal.shape[1]):
            if not legal[sample, action]:
                outputs[action, sample] = FORBIDDEN
    return outputs


@kernel
def fit_to_bounds(actions: np.ndarray, bounds: np.ndarray, squashed: bool, out: np.ndarray) -> None:
    """Clip `actions` (envs, parts) to `bounds` (low and high), after stretching them from [-1, 1] if `squashed`."""
    for env in range(actions.shape[0]):
        for part in range(actions.shape[1]):
            action, low, high = actions[env, part], bounds[0, part], bounds[1, part]
            if math.isnan(action):
                raise DivergedError(DIVERGED)  # before a simulator gets it: some crash on NaN
            out[env, part] = min(max(low + 0.5 * (action + 1) * (high - low) if squashed else action, low), high)


@kernel
def continuous_actions(
    weights: np.ndarray, network: np.ndarray, bounds: np.ndarray, squashed: bool, features: np.ndarray
) -> np.ndarray:
    actions = np.empty((len(features), bounds.shape[1]), bounds.dtype)
    fit_to_bounds(mlp.output(network, mlp.forward(weights, network, features)).T, bounds, squashed, actions)
    return actions


@kernel
def add_noise_and_stretch(actions: np.ndarray, noise: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """Add `noise` (flat, or empty) to `actions` in place, within [-1, 1]. Returns them stretched to `bounds`."""
    flat, stretched = actions.reshape(-1), np.empty(actions.shape, bounds.dtype)
    if len(noise) and len(noise) != len(flat):
        raise ValueError("the action noise must have the actions' shape")
    for i in range(len(noise)):
        action = flat[i] + noise[i]
        flat[i] = 1.0 if action > 1 else -1.0 if action < -1 else action
    fit_to_bounds(actions, bounds, True, stretched)
    return stretched


@kernel
def largest_output(outputs: np.ndarray, start: np.intp, size: int, sample: int) -> int:
    """The position of the first maximum of outputs[start : start + size, sample]."""
    best = 0
    for choice in range(size):
        if math.isnan(outputs[start + choice, sample]):
            raise DivergedError(DIVERGED)
        if outputs[start + choice, sample] > outputs[start + best, sample]:
            best = choice
    return best


@kernel
def likeliest_choices(
    weights: np.ndarray, network: np.ndarray, choices: np.ndarray, features: np.ndarray, legal: np.ndarray
) -> np.ndarray:
    outputs = forbid(mlp.output(network, mlp.forward(weights, network, features)), legal)
    actions = np.empty((len(features), len(choices)), np.int64)
    for env in range(len(features)):
        start = np.intp(0)
        for part in range(len(choices)):
            actions[env, part] = largest_output(outputs, start, choices[part], env)
            start += choices[part]
    return actions
