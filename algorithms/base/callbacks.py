"""What a callback needs of a training loop. The less it needs, the more of the loop is compiled."""

import math
from typing import Any

from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback


def may_change_model(callback: Any) -> bool:
    """Our own callbacks that leave the networks and the settings alone say so."""
    if isinstance(callback, list):
        return any(map(may_change_model, callback))
    return callback is not None and getattr(callback, "changes_model", True)


def watches_steps(callback: BaseCallback) -> bool:
    """Whether a callback needs `on_step`. One that does not may say so with `needs_steps = False`."""
    if type(callback) is ConvertCallback:
        return callback.callback is not None
    if type(callback) is CallbackList:
        return any(map(watches_steps, callback.callbacks))
    return bool(getattr(callback, "needs_steps", True))


def quiet_until(callback: Any) -> float:
    """The step count below which a callback that needs no steps has no use for the starts and ends of rollouts."""
    if type(callback) is ConvertCallback:
        return math.inf
    if type(callback) is CallbackList:
        return min(map(quiet_until, callback.callbacks), default=math.inf)
    return callback.quiet_until() if isinstance(callback, Quiet) else 0


class Quiet:
    """A callback of ours that knows when it will next have something to do. It is also called about every 0.1 s."""

    def quiet_until(self) -> float:
        raise NotImplementedError
