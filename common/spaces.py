"""Spaces that SB3's policies cannot act in or observe as they are, and what brings actions within a Box."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

PLAIN_SPACES = "rlathlon.wrappers.PlainSpaces"
# A stand-in for infinity, such as float32's largest number. Anything stretched that far overflows when it is squared.
_NO_REAL_BOUND = 1e18


def why_not_plain(observations: spaces.Space[Any], actions: spaces.Space[Any]) -> str | None:
    """What `PlainSpaces` would mend, as a clause."""
    if isinstance(actions, spaces.Box) and not np.issubdtype(actions.dtype, np.floating):
        return f"the actions, {actions}, are whole numbers, and a policy gives fractions"
    for role, space in (("actions", actions), ("observations", observations)):
        for part in _parts(space):
            if isinstance(part, spaces.Discrete | spaces.MultiDiscrete) and np.any(part.start):
                return f"the {role}, {part}, do not start at 0, where a policy counts from"
            if isinstance(part, spaces.Box) and part.shape == ():
                return f"the {role}, {part}, have no axis, and a policy needs a vector"
    return None


def obstacle_to_stretching(actions: spaces.Space[Any], *, and_back: bool) -> str | None:
    """For a policy that stretches [-1, 1] to the bounds. Replay needs the way `and_back` too."""
    if not isinstance(actions, spaces.Box):
        return None
    if np.abs(np.array([actions.low, actions.high], np.float64)).max() > _NO_REAL_BOUND:
        return (
            f"it spreads its actions over their whole range, and {actions} has no real bounds. "
            "Give the action space the bounds that matter, or use ppo"
        )
    if and_back and np.any(actions.low == actions.high):
        return (
            f"it divides by each action's range, and {actions} has one whose low equals its high. "
            "Leave that action out of the space, or use ppo"
        )
    return None


def action_fitter(actions: spaces.Space[Any]) -> Callable[[np.ndarray], np.ndarray] | None:
    """None unless SB3's arithmetic can leave the Box: its rounding may pass `high`, and it knows no float16."""
    if not isinstance(actions, spaces.Box) or not np.issubdtype(actions.dtype, np.floating):
        return None
    low, high, dtype = actions.low, actions.high, actions.dtype
    with np.errstate(over="ignore", invalid="ignore"):
        can_pass = bool(np.any(low + (high - low) > high))
    if not can_pass and np.can_cast(np.float32, dtype):
        return None
    return partial(_fitted, low, high)


def _fitted(low: np.ndarray, high: np.ndarray, actions: np.ndarray) -> np.ndarray:
    return np.asarray(np.clip(actions, low, high), low.dtype)


def _parts(space: spaces.Space[Any]) -> Iterator[spaces.Space[Any]]:
    yield from space.values() if isinstance(space, spaces.Dict) else [space]


def same_spaces(first: spaces.Space[Any], second: spaces.Space[Any]) -> bool:
    """Gymnasium's own comparison of boxes takes longer than a short rollout."""
    if isinstance(first, spaces.Box) and isinstance(second, spaces.Box):
        return first.low.tobytes() == second.low.tobytes() and first.high.tobytes() == second.high.tobytes()
    return first == second
