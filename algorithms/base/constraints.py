"""What holds a learner to the actions in recorded data. Without that, it overrates the actions that the data lacks."""

from typing import Literal

import torch
from torch.nn import functional

from rlathlon.algorithms.base.losses import Terms

Constraint = Literal["usual", "none", "cloning"]

_SMALLEST_Q = 1e-8


def conservative_gap(values: torch.Tensor, taken: torch.Tensor) -> torch.Tensor:
    """The penalty of conservative Q-learning (Kumar et al. 2020, equation 4), for each sample.

    `values` has the candidate actions along its second axis, and `taken` the value of the data's action.
    """
    return values.logsumexp(dim=1, keepdim=True) - taken


def with_imitation(terms: Terms, alpha: float, q: torch.Tensor, chosen: torch.Tensor, taken: torch.Tensor) -> Terms:
    """An actor's terms in units of the mean |Q|, and its distance from the data (Fujimoto and Gu 2021, equation 5)."""
    weight = alpha / q.detach().abs().mean().clamp(min=_SMALLEST_Q)
    return {name: weight * term for name, term in terms.items()} | {"bc_loss": functional.mse_loss(chosen, taken)}
