"""Notices NaN in any algorithm. Stock DQN, for one, trains on with it, and would be given a score."""

import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from rlathlon.common.errors import DIVERGED, DivergedError


def require_finite(model: BaseAlgorithm) -> None:
    if not all(bool(torch.isfinite(parameter).all()) for parameter in model.policy.parameters()):
        raise DivergedError(DIVERGED)


def is_nan_complaint(error: BaseException) -> bool:
    """Whether torch.distributions has refused NaN, which is how SB3's stochastic policies fail."""
    return type(error) is ValueError and "to satisfy the constraint" in str(error) and "nan" in str(error)
