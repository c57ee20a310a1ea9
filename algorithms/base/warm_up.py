"""Narrower ranges for the random actions that come before learning."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from rlathlon.common.errors import SettingsError


def scaled_ranges(ranges: Sequence[Sequence[float]], space: spaces.Space[Any]) -> tuple[np.ndarray, np.ndarray]:
    """The lower and the upper ends, with the space stretched to [-1, 1]. Raises SettingsError."""
    assert isinstance(space, spaces.Box)
    bounds = np.stack([space.low.ravel(), space.high.ravel()], axis=1)
    try:
        ends = np.array(ranges, bounds.dtype)
    except (TypeError, ValueError):
        ends = np.empty(0)
    if ends.shape != bounds.shape or not all(a <= b <= c <= d for (a, d), (b, c) in zip(bounds, ends, strict=True)):
        raise SettingsError({"warm_up_ranges": f"give [low, high] for each action, within {bounds.tolist()}."})
    low, high = 2 * (ends.T - bounds[:, 0]) / (bounds[:, 1] - bounds[:, 0]) - 1
    return low, high
