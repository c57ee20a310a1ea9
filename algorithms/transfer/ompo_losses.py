"""OMPO's losses in torch (Luo et al. 2024, arXiv 2405.19080). The critics' and the actor's are AlgaeDICE's.

Values of critics are (critics, samples), and all else is (samples,). With p the exponent and T the temperature:

    delta = r + discount * (0.05 Q(s', a') + 0.95 min Q_target(s', a') - T log pi(a' | s')) - Q(s, a)
"""

from collections.abc import Callable

import torch
from torch.nn import functional

from rlathlon.algorithms.kernels.distributions import HALF_LOG_TAU
from rlathlon.algorithms.kernels.ompo import LARGEST_RESIDUAL, ONLINE_SHARE, Objective
from rlathlon.algorithms.kernels.sac import SQUASH_EPSILON


def squashed(mean: torch.Tensor, log_std: torch.Tensor, normal: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Actions within [-1, 1], and their log-probabilities."""
    gaussian = mean + log_std.exp() * normal
    decay = torch.exp(-2 * gaussian.abs())  # gives 1 - tanh^2 with no cancellation
    slope = 4 * decay / (1 + decay) ** 2
    return gaussian.tanh(), -(0.5 * normal**2 + log_std + HALF_LOG_TAU + torch.log(slope + SQUASH_EPSILON)).sum(dim=1)


def targets(
    objective: Objective,
    rewards: torch.Tensor,
    discounts: torch.Tensor,
    next_q: torch.Tensor,
    next_target_q: torch.Tensor,
    next_log_probs: torch.Tensor,
) -> torch.Tensor:
    value = ONLINE_SHARE * next_q + (1 - ONLINE_SHARE) * next_target_q.min(dim=0).values
    return rewards + discounts * (value - objective.temperature * (next_log_probs - objective.log_scale))


def critic_loss(objective: Objective, goals: torch.Tensor, q: torch.Tensor, start_q: torch.Tensor) -> torch.Tensor:
    """The sum over critics of mean(|delta|^p / p + start_weight Q(s0, a0)), with the goals held constant."""
    errors = (goals.detach() - q).abs() ** objective.exponent / objective.exponent
    return (errors + objective.start_weight * start_q).mean(dim=1).sum()


def actor_loss(objective: Objective, goals: torch.Tensor, q: torch.Tensor, start_q: torch.Tensor) -> torch.Tensor:
    """-mean(w delta + start_weight Q(s0, a0)), with w = max(delta, 0)^(p - 1) held constant."""
    residuals = goals - q
    weights = residuals.detach().clamp(0, LARGEST_RESIDUAL) ** (objective.exponent - 1)
    return -(weights * residuals + objective.start_weight * start_q).mean()


def discriminator_loss(
    discriminator: Callable[[torch.Tensor], torch.Tensor],
    recent: torch.Tensor,
    past: torch.Tensor,
    shares: torch.Tensor,
    penalty: float,
) -> torch.Tensor:
    """Cross-entropy, with recent rows as 1, and a penalty that draws the logit's slope between the two towards 1."""
    between = torch.lerp(past, recent, shares[:, None]).requires_grad_()
    [slopes] = torch.autograd.grad(discriminator(between).sum(), between, create_graph=True)
    entropy = functional.softplus(-discriminator(recent)).mean() + functional.softplus(discriminator(past)).mean()
    return entropy + penalty * ((slopes.norm(dim=1) - 1) ** 2).mean()  # type: ignore[no-any-return]
