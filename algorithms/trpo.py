"""Trust-region policy optimisation."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sb3_contrib

from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.base.masked_on_policy import MaskedOnPolicy
from rlathlon.algorithms.binding.actor_critic import CompiledActorCritic
from rlathlon.algorithms.binding.limits import UnsupportedError, require_not_overridden
from rlathlon.algorithms.kernels import mlp
from rlathlon.algorithms.kernels import trpo as kernels
from rlathlon.algorithms.kernels.acting import NO_MASKS, forbid
from rlathlon.algorithms.kernels.actor_critic import EMPTY_ROLLOUT, Rollout
from rlathlon.algorithms.kernels.optimizers import require_finite

_CHUNK = 128  # samples at a time, so that a trace stays in the cache
_RESIDUAL_TOLERANCE = 1e-10


class TrustRegion:
    """The surrogate objective and the KL divergence around the actor's present weights, as means over `samples`."""

    def __init__(self, compiled: CompiledActorCritic, samples: Rollout) -> None:
        self._networks, self._size = compiled.networks, len(samples.returns)
        self.origin, self._scratch = compiled.weights.flat.copy(), compiled.weights.zeros()
        # sb3-contrib averages a Gaussian's divergence over the action's parts too, and target_kl is tuned to that.
        self._divergence_terms: int = self._size * max(1, len(compiled.log_std))
        starts = range(0, self._size, _CHUNK)
        self._chunks = [Rollout(*(column[start : start + _CHUNK] for column in samples)) for start in starts]
        self._traces = [self._trace(self.origin, chunk) for chunk in self._chunks]

    def _trace(self, weights: np.ndarray, chunk: Rollout) -> np.ndarray:
        """An illegal action has no probability, and so adds nothing to any gradient or divergence."""
        trace = mlp.forward(weights, self._networks.actor, chunk.features)
        if chunk.legal.size:
            forbid(mlp.output(self._networks.actor, trace), chunk.legal)
        return trace

    def objective_and_gradient(self) -> tuple[float, np.ndarray]:
        objective, gradient = 0.0, np.zeros(len(self.origin))
        for chunk, trace in zip(self._chunks, self._traces, strict=True):
            objective += kernels.surrogate(self.origin, self._networks, chunk, trace, self._scratch)
            gradient += self._scratch
        return objective / self._size, gradient / self._size

    def fisher_product(self, vector: np.ndarray, damping: float) -> np.ndarray:
        direction, product = vector.astype(np.float32), np.zeros(len(vector))
        for chunk, trace in zip(self._chunks, self._traces, strict=True):
            kernels.fisher_product(self.origin, self._networks, chunk.features, trace, direction, self._scratch)
            product += self._scratch
        product /= self._divergence_terms
        product += damping * vector
        return product

    def objective_and_divergence(self, weights: np.ndarray) -> tuple[float, float]:
        objective = divergence = 0.0
        for chunk, old_trace in zip(self._chunks, self._traces, strict=True):
            trace = self._trace(weights, chunk)
            objective += kernels.surrogate(weights, self._networks, chunk, trace, self._scratch[:0])
            divergence += kernels.divergence(self._networks, weights, trace, self.origin, old_trace)
        return objective / self._size, divergence / self._divergence_terms


def conjugate_gradient(multiply: Callable[[np.ndarray], np.ndarray], target: np.ndarray, steps: int) -> np.ndarray:
    """Approach the x with multiply(x) = target, from zero."""
    solution, residual, direction = np.zeros_like(target), target, target
    squares = _dot(residual, residual)
    for _ in range(steps):
        if squares < _RESIDUAL_TOLERANCE:
            break
        product = multiply(direction)
        length = squares / _dot(direction, product)
        solution, residual = solution + length * direction, residual - length * product
        squares, previous = _dot(residual, residual), squares
        direction = residual + squares / previous * direction
    return solution


def _dot(one: np.ndarray, other: np.ndarray) -> float:
    return float((one * other).sum())  # BLAS would sum in an order that depends on its threads


class TRPO(MaskedOnPolicy, sb3_contrib.TRPO):
    """`sb3_contrib.TRPO`, with the same arguments and files, compiled for MLP policies on a CPU.

    :param use_masking: Take only legal actions in an environment that has `action_masks()`.
    """

    __init__ = extending(sb3_contrib.TRPO)(MaskedOnPolicy.__init__)

    def _compile(self) -> CompiledActorCritic:
        require_not_overridden(self, ["_compute_actor_grad", "hessian_vector_product"], replaced=[])
        compiled = self._compile_policy(only_critic_is_optimized=True)
        if (compiled.networks.actor[:, mlp.GAIN] >= 0).any():
            raise UnsupportedError("the actor has a LayerNorm layer")
        return compiled

    def _train_compiled(self, compiled: CompiledActorCritic) -> None:
        rollout = compiled.rollout(self.rollout_buffer)
        objective, divergence, succeeded = self._update_actor(compiled, rollout)
        epoch = partial(kernels.critic_epoch, compiled.optimizer.for_kernels(), compiled.networks.critic, rollout)
        size = len(rollout.returns)
        losses = [epoch(self._generator.permutation(size), int(self.batch_size)) for _ in range(self.n_critic_updates)]
        self._n_updates += 1
        self._record_update(
            compiled, rollout, policy_objective=objective, kl_divergence_loss=divergence,
            is_line_search_success=float(succeeded), value_loss=sum(losses) / len(losses) if losses else math.nan,
        )  # fmt: skip

    def _update_actor(self, compiled: CompiledActorCritic, rollout: Rollout) -> tuple[float, float, bool]:
        """Returns the objective, the KL divergence, and whether the line search found a step."""
        chosen = self._generator.permutation(len(rollout.returns))[:: max(self.sub_sampling_factor, 1)]
        samples = Rollout(*(column[chosen] for column in rollout))
        if self.normalize_advantage:
            advantages = samples.advantages
            samples = samples._replace(advantages=(advantages - advantages.mean()) / (advantages.std(ddof=1) + 1e-8))
        region = TrustRegion(compiled, samples)
        objective, gradient = region.objective_and_gradient()
        require_finite(float(gradient.sum()))
        multiply = partial(region.fisher_product, damping=self.cg_damping)
        direction = conjugate_gradient(multiply, gradient, self.cg_max_steps)
        if (curvature := _dot(direction, multiply(direction))) > 0:
            for attempt in range(self.line_search_max_iter):
                length = math.sqrt(2 * self.target_kl / curvature) * self.line_search_shrinking_factor**attempt
                weights = (region.origin + length * direction).astype(np.float32)
                new_objective, divergence = region.objective_and_divergence(weights)
                if divergence < self.target_kl and new_objective > objective:
                    compiled.weights.flat[:] = weights
                    return new_objective, divergence, True
        return objective, 0.0, False

    def _example_calls(self, compiled: CompiledActorCritic) -> "list[partial[Any]]":
        flat, networks, rows = compiled.weights.flat, compiled.networks, EMPTY_ROLLOUT.features
        order = np.empty(0, np.int64)
        return [
            *super()._example_calls(compiled),
            partial(mlp.forward, flat, networks.actor, rows),
            partial(mlp.output, networks.actor, rows),
            partial(forbid, rows, NO_MASKS),
            partial(kernels.surrogate, flat, networks, EMPTY_ROLLOUT, rows, flat),
            partial(kernels.fisher_product, flat, networks, rows, rows, flat, flat),
            partial(kernels.divergence, networks, flat, rows, flat, rows),
            partial(kernels.critic_epoch, compiled.optimizer.for_kernels(), networks.critic, EMPTY_ROLLOUT, order, 1),
        ]
