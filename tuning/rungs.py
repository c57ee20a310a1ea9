"""The steps at which a pruner judges a run."""

from rlathlon.training.spec import RunSpec
from rlathlon.tuning.pruners import Pruner

_NEAR = 1.5  # as a factor


def rung_steps(pruner: Pruner, spec: RunSpec) -> list[int | None]:
    """Each rung is the nearest evaluation, if that is near and no other rung's. Else it gets one of its own."""
    if (shares := pruner.rung_shares()) != sorted(share for share in shares if 0 < share < 1):
        raise ValueError(f"{type(pruner).__name__}.rung_shares() must rise, and lie between 0 and 1, unlike {shares}")
    wanted = [max(1, round(share * spec.steps)) for share in shares]
    nearest = nearest_evaluations(pruner, spec)
    return [
        near if near and nearest.count(near) == 1 and 1 / _NEAR < near / step < _NEAR else step
        for step, near in zip(wanted, nearest, strict=True)
    ]


def nearest_evaluations(pruner: Pruner, spec: RunSpec) -> list[int | None]:
    """None for the end."""
    every = spec.evaluation.every
    steps = (every * max(1, round(share * spec.steps / every)) for share in pruner.rung_shares())
    return [step if step < spec.steps else None for step in steps]
