"""The mathematics of TRPO's step (Schulman et al. 2015, appendix C)."""

import copy
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.distributions import Distribution, kl_divergence
from torch.autograd import grad
from torch.distributions import Normal

_RESIDUAL_TOLERANCE = 1e-10


def parameters_of(distribution: Distribution) -> list[torch.Tensor]:
    inner: Any = distribution.distribution
    if isinstance(inner, Normal):
        return [inner.loc, inner.scale]
    return [part.logits for part in (inner if isinstance(inner, list) else [inner])]


def with_parameters(distribution: Distribution, parameters: Sequence[torch.Tensor]) -> Distribution:
    other: Any = copy.copy(distribution)
    if isinstance(other.distribution, Normal):
        other.distribution = Normal(parameters[0], parameters[1])
    elif isinstance(other.distribution, list):
        other.distribution = [type(other.distribution[0])(logits=logits) for logits in parameters]
    else:
        other.distribution = type(other.distribution)(logits=parameters[0])
    return other  # type: ignore[no-any-return]


def fisher_product(
    distribution: Distribution, weights: Sequence[torch.Tensor], vector: Sequence[torch.Tensor]
) -> tuple[torch.Tensor, ...]:
    """J'MJ vector, where J is the Jacobian of the distribution's parameters, and M the Hessian of the KL by those.

    That is the KL's Hessian by the weights, which sb3-contrib computes, with fewer passes through the network.
    """
    parameters = parameters_of(distribution)
    free = [each.detach().requires_grad_(each.requires_grad) for each in parameters]
    outputs, stand_ins = ([each for each in group if each.requires_grad] for group in (parameters, free))
    # J vector is the derivative of u -> J'u, which is linear. So nothing needs the first pass's numbers.
    u = [torch.zeros_like(each, requires_grad=True) for each in outputs]
    changes = grad(grad(outputs, weights, u, create_graph=True), u, vector)
    old = with_parameters(distribution, [each.detach() for each in parameters])
    slopes = grad(kl_divergence(with_parameters(distribution, free), old).mean(), stand_ins, create_graph=True)
    return grad(outputs, weights, grad(slopes, stand_ins, changes))


def conjugate_gradient(multiply: Callable[[np.ndarray], np.ndarray], target: np.ndarray, steps: int) -> np.ndarray:
    """Approach the x with multiply(x) = target, from zero."""
    solution, residual, direction = np.zeros_like(target), target, target
    squares = dot(residual, residual)
    for _ in range(steps):
        if squares < _RESIDUAL_TOLERANCE:
            break
        product = multiply(direction)
        length = squares / dot(direction, product)
        solution, residual = solution + length * direction, residual - length * product
        squares, previous = dot(residual, residual), squares
        direction = residual + squares / previous * direction
    return solution


def dot(one: np.ndarray, other: np.ndarray) -> float:
    return float((one * other).sum())  # BLAS would sum in an order that depends on its threads
