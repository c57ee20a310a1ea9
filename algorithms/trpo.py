"""Trust-region policy optimisation (Schulman et al. 2015)."""

import math
from collections.abc import Iterable, Sequence
from functools import partial
from typing import Any

import numpy as np
import sb3_contrib
import torch
from stable_baselines3.common import distributions
from torch.nn import functional

from rlathlon.algorithms.base import trust_region
from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.base.policy_gradient import PolicyGradient
from rlathlon.algorithms.base.rollout_updates import Update
from rlathlon.algorithms.base.trust_region import conjugate_gradient, dot, parameters_of, with_parameters
from rlathlon.algorithms.binding.acting import copy_for_acting
from rlathlon.algorithms.binding.inputs import Observations
from rlathlon.algorithms.binding.limits import require_not_overridden
from rlathlon.algorithms.buffers.rollouts import RolloutBatch
from rlathlon.common.errors import DIVERGED, DivergedError
from rlathlon.tape.errors import UnsupportedError
from rlathlon.tape.taped import Results, Taped, joined

_CHUNK = 128  # samples at a time, so that the activations stay in the cache
_DISTRIBUTIONS = (distributions.DiagGaussianDistribution, distributions.BernoulliDistribution)
_DISTRIBUTIONS += (distributions.CategoricalDistribution, distributions.MultiCategoricalDistribution)  # type: ignore[assignment]


class TrustRegion:
    """The surrogate objective and the KL divergence around the actor's weights, as means over samples of the rollout.

    As in sb3-contrib, the actor's weights are those that its distribution depends on, and the critic has the others.
    """

    def __init__(self, model: "TRPO") -> None:
        probe: Any = copy_for_acting(model.policy).eval()
        with torch.enable_grad():
            outputs = parameters_of(probe.get_distribution(Observations(model.observation_space, 1).tensors))
            own = {name: weight for name, weight in probe.named_parameters() if weight.requires_grad}
            slopes = torch.autograd.grad([output.sum() for output in outputs], [*own.values()], allow_unused=True)
        actors = {name for name, slope in zip(own, slopes, strict=True) if slope is not None and "value" not in name}
        self.weights = tuple(each for name, each in model.policy.named_parameters() if name in actors)
        others = tuple(each for name, each in model.policy.named_parameters() if name not in actors)
        self._model, self._sizes = model, [weight.numel() for weight in self.weights]
        vector = torch.zeros(sum(self._sizes))
        old = tuple(torch.zeros(model._tables().size, output.shape[1]) for output in outputs)
        self._vector, self._old = vector.numpy(), [part.numpy() for part in old]
        self.updates: dict[str, Update] = {
            "gradient": partial(model._surrogate_gradient, self.weights),
            "product": partial(model._fisher_product, self.weights, vector),
            "trial": partial(model._surrogate_and_divergence, old),
            "critic": partial(model._update_critic, others),
        }

    def objective_and_gradient(self, samples: np.ndarray) -> tuple[float, np.ndarray]:
        """It also makes the present weights the centre of the region."""
        results = self._over("gradient", samples)
        for index, table in enumerate(self._old):
            table[samples] = results[f"_{index}"].reshape(-1, table.shape[1])[: len(samples)]
        return float(_mean(results["_objective"], samples)), _mean(results["_gradient"], samples)

    def fisher_product(self, samples: np.ndarray, damping: float, vector: np.ndarray) -> np.ndarray:
        self._vector[:] = vector
        return np.asarray(_mean(self._over("product", samples)["_product"], samples) + damping * vector)

    def objective_and_divergence(self, samples: np.ndarray) -> tuple[float, float]:
        results = self._over("trial", samples)
        return float(_mean(results["_objective"], samples)), float(_mean(results["_divergence"], samples))

    def position(self) -> np.ndarray:
        return np.concatenate([weight.detach().numpy().ravel() for weight in self.weights])

    def move_to(self, position: np.ndarray) -> None:
        for weight, part in zip(self.weights, np.split(position, np.cumsum(self._sizes)[:-1]), strict=True):
            weight.detach().numpy()[...] = part.reshape(weight.shape)

    def _over(self, name: str, samples: np.ndarray) -> Results:
        return self._model._over(self.updates[name], samples, _CHUNK)


def _mean(sums: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """From the chunks' sums, in float64, because conjugate gradients magnify rounding."""
    return np.asarray(sums.sum(axis=0, dtype=np.float64) / len(samples))


def _flat(parts: Iterable[torch.Tensor]) -> torch.Tensor:
    return torch.cat([part.flatten() for part in parts])


class TRPO(PolicyGradient, sb3_contrib.TRPO):
    """A drop-in replacement for `sb3_contrib.TRPO` that is compiled on a CPU.

    It has no loss to override.

    :param use_masking: Take only legal actions in an environment that has `action_masks()`.
    """

    _can_retrace = True

    __init__ = extending(sb3_contrib.TRPO)(PolicyGradient.__init__)

    def _surrogate(self, batch: RolloutBatch) -> torch.Tensor:
        return (batch.advantages * torch.exp(self.forward_pass(batch).log_prob - batch.old_log_prob)).sum()

    def _surrogate_gradient(self, weights: Sequence[torch.Tensor], batch: RolloutBatch, indices: Any) -> None:
        self._keep("_objective", objective := self._surrogate(batch))
        self._keep("_gradient", _flat(torch.autograd.grad(objective, weights)))
        for index, part in enumerate(parameters_of(self.forward_pass(batch).distribution)):
            self._keep(f"_{index}", torch.cat([part, part.new_zeros(_CHUNK - len(part), part.shape[1])]))

    def _fisher_product(self, weights: Sequence[torch.Tensor], vector: torch.Tensor, batch: Any, indices: Any) -> None:
        parts = [part.view_as(x) for part, x in zip(vector.split([x.numel() for x in weights]), weights, strict=True)]
        product = trust_region.fisher_product(self.policy.get_distribution(batch.observations), weights, parts)
        self._keep("_product", _flat(product) * len(indices))

    @torch.no_grad()
    def _surrogate_and_divergence(self, old: Sequence[torch.Tensor], batch: RolloutBatch, indices: Any) -> None:
        """KL(new || old), as sb3-contrib has it. It averages a Gaussian's over the action's parts too."""
        self._keep("_objective", self._surrogate(batch))
        new = self.forward_pass(batch).distribution
        before = with_parameters(new, [part.index_select(0, indices) for part in old])
        self._keep("_divergence", distributions.kl_divergence(new, before).mean() * len(indices))

    def _update_critic(self, weights: Sequence[torch.Tensor], batch: RolloutBatch, indices: Any) -> None:
        loss = functional.mse_loss(batch.returns, self.policy.predict_values(batch.observations).flatten())
        self._minimise({"value_loss": loss}, self.policy.optimizer, only=weights)

    def _require_fit(self) -> None:
        super()._require_fit()
        require_not_overridden(self, "_compute_actor_grad", "hessian_vector_product")
        if type(self.policy.action_dist) not in _DISTRIBUTIONS:
            raise UnsupportedError(f"the actions come from a {type(self.policy.action_dist).__name__}")

    def _leaves_training_to_sb3(self) -> bool:
        return True

    def _region(self) -> TrustRegion:
        weights = tuple((id(weight), weight.requires_grad) for weight in self.policy.parameters())
        return self._kept(("region", weights, self._tables()), partial(TrustRegion, self))

    def _update_tapes(self) -> Iterable[Taped]:
        size = self._tables().size
        samples = len(range(0, size, max(self.sub_sampling_factor, 1)))
        for name, update in self._region().updates.items():
            yield from self._tapes_for(update, *(size, self.batch_size) if name == "critic" else (samples, _CHUNK))

    def _train(self) -> None:
        self._begin_update()
        region = self._region()
        objective, divergence, succeeded = self._update_actor(region)
        update, size = region.updates["critic"], int(self.batch_size)
        epochs = [self._epoch(update, size) for _ in range(self.n_critic_updates)]
        self._n_updates += 1
        logs = joined(epochs) if epochs else {"value_loss": np.array([math.nan])}
        outcome = {"policy_objective": objective, "kl_divergence_loss": divergence}
        self._record_update(logs, **outcome, is_line_search_success=float(succeeded))

    def _update_actor(self, region: TrustRegion) -> tuple[float, float, bool]:
        """Returns the objective, the KL divergence, and whether the line search found a step."""
        samples = self._generator.permutation(self._tables().size)[:: max(self.sub_sampling_factor, 1)]
        if self.normalize_advantage:
            table = self._tables().whole.advantages.numpy()
            table[samples] = (table[samples] - table[samples].mean()) / (table[samples].std(ddof=1) + 1e-8)
        objective, gradient = region.objective_and_gradient(samples)
        if not np.isfinite(gradient).all():
            raise DivergedError(DIVERGED)
        multiply, origin = partial(region.fisher_product, samples, self.cg_damping), region.position()
        direction = conjugate_gradient(multiply, gradient, self.cg_max_steps)
        if (curvature := dot(direction, multiply(direction))) > 0:
            for attempt in range(self.line_search_max_iter):
                length = math.sqrt(2 * self.target_kl / curvature) * self.line_search_shrinking_factor**attempt
                region.move_to(origin + length * direction)
                new_objective, divergence = region.objective_and_divergence(samples)
                if divergence < self.target_kl and new_objective > objective:
                    return new_objective, divergence, True
        region.move_to(origin)
        return objective, 0.0, False
