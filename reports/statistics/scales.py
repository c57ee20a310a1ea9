"""Puts the scores of different tasks on one scale."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, TypeVar

import numpy as np

from rlathlon.adapters.task import Reference

Score = TypeVar("Score", float, np.ndarray)


@dataclass(frozen=True)
class Scale:
    """A task's scores that count as 0 and as 1."""

    zero: float = 0.0
    one: float = 1.0
    source: str = "raw scores"

    def __call__(self, score: Score) -> Score:
        return (score - self.zero) / (self.one - self.zero)  # type: ignore[no-any-return]


def published_scale(reference: Reference | None) -> Scale | None:
    if reference is None or reference.random is None:
        return None
    targets = {
        "a human's score": reference.human,
        "the solved threshold": reference.solved,
        "an expert's score": reference.expert,
    }
    for name, target in targets.items():
        if target is not None and target > reference.random:
            return Scale(reference.random, target, f"random play and {name}")
    return None


def fallback_scale(reference: Reference | None, untrained: Sequence[float], finals: Sequence[float]) -> Scale:
    """From the runs at hand, so it changes when others join them."""
    zeros = [
        (reference.random if reference else None, "random play"),
        (fmean(untrained) if untrained else None, "the untrained policies' mean"),
        (min(finals), "the worst run in this report"),
        (max(finals) - 1, "1 less than the score of all runs"),
    ]
    # Where nothing has learnt, the gain over a start is noise, and dividing by it would swamp the other tasks.
    highest = (max(finals) + min(finals)) / 2
    zero, name = next(
        (zero, name) for zero, name in zeros if zero is not None and zero <= highest and zero < max(finals)
    )
    return Scale(zero, max(finals), f"FALLBACK: {name} and the best run in this report")


def atari5(weights: Sequence[float], games: Sequence[np.ndarray]) -> Any:
    """An estimate of the 57-game median, in percent, from the five games' human-normalised scores."""
    logarithms = [np.log10(1 + np.maximum(100 * game.mean(-1), 0)) for game in games]
    return 10 ** sum(weight * logarithm for weight, logarithm in zip(weights, logarithms, strict=True)) - 1
