"""From a policy's output to actions that an environment accepts. Each array has a row for each environment."""

import math

import numpy as np

from rlathlon.common.errors import DIVERGED, DivergedError
from rlathlon.common.jit import kernel, strict_kernel

NO_MASKS = np.empty((0, 0), np.bool_)


@strict_kernel
def fit_to_bounds(actions: np.ndarray, bounds: np.ndarray, squashed: bool, out: np.ndarray) -> None:
    """Clip `actions` to `bounds` (low and high), after stretching them from [-1, 1] if `squashed`."""
    for env in range(actions.shape[0]):
        for part in range(actions.shape[1]):
            action, low, high = actions[env, part], np.float64(bounds[0, part]), np.float64(bounds[1, part])
            if math.isnan(action):
                raise DivergedError(DIVERGED)  # before a simulator gets it: some crash on NaN
            out[env, part] = min(max(low + 0.5 * (action + 1) * (high - low) if squashed else action, low), high)


@strict_kernel
def best_choice(preferences: np.ndarray, legal: np.ndarray, env: int, start: np.intp, count: int) -> int:
    """The first of the highest among `count` actions, from `start`."""
    if legal.size and (legal.shape[0] != preferences.shape[0] or legal.shape[1] != preferences.shape[1]):
        raise ValueError("action_masks() must give one truth value for each action")
    best = -1
    for action in range(start, start + count):
        if math.isnan(preferences[env, action]):
            raise DivergedError(DIVERGED)
        if (not legal.size or legal[env, action]) and (best < 0 or preferences[env, action] > preferences[env, best]):
            best = action
    return max(best - int(start), 0)


@kernel
def best_choices(preferences: np.ndarray, choices: np.ndarray, legal: np.ndarray) -> np.ndarray:
    """`choices` has the number of them in each part of an action. `legal` may be empty."""
    actions = np.empty((len(preferences), len(choices)), np.int64)
    for env in range(len(preferences)):
        start = np.intp(0)  # numba would compile the callee again for a literal
        for part in range(len(choices)):
            actions[env, part] = best_choice(preferences, legal, env, start, choices[part])
            start += choices[part]
    return actions


@kernel
def epsilon_greedy(q: np.ndarray, legal: np.ndarray, uniform: np.ndarray, epsilon: float) -> np.ndarray:
    """From one uniform number for each environment."""
    actions = np.empty(len(q), np.int64)
    for env in range(len(q)):
        actions[env] = explore_or_choose(q, legal, env, uniform[env], epsilon)
    return actions


@strict_kernel
def explore_or_choose(q: np.ndarray, legal: np.ndarray, env: int, uniform: float, epsilon: float) -> int:
    chosen = best_choice(q, legal, env, np.intp(0), q.shape[1])
    if uniform < epsilon:
        count = 0
        for action in range(q.shape[1]):
            count += not legal.size or legal[env, action]
        to_pass = min(int(uniform / min(epsilon, 1.0) * count), count - 1)
        for action in range(q.shape[1]):
            if not legal.size or legal[env, action]:
                chosen = action if to_pass >= 0 else chosen
                to_pass -= 1
    return chosen
