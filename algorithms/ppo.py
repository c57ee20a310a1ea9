"""Proximal policy optimisation."""

import math
from functools import partial
from typing import Any

import numpy as np
import stable_baselines3
from stable_baselines3.common.type_aliases import Schedule

from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.base.masked_on_policy import MaskedOnPolicy
from rlathlon.algorithms.binding.actor_critic import CompiledActorCritic
from rlathlon.algorithms.kernels import ppo as kernels
from rlathlon.algorithms.kernels.actor_critic import EMPTY_ROLLOUT


class PPO(MaskedOnPolicy, stable_baselines3.PPO):
    """`stable_baselines3.PPO`, with the same arguments and files, compiled for MLP policies on a CPU.

    `backend` says which path a model takes, and `backend_reason` why it is not the compiled one.

    :param use_masking: Take only legal actions in an environment that has `action_masks()`.
    """

    __init__ = extending(stable_baselines3.PPO)(MaskedOnPolicy.__init__)

    def _train_compiled(self, compiled: CompiledActorCritic) -> None:
        optimizer, objective = compiled.optimizer.for_kernels(), self._objective()
        rollout = compiled.rollout(self.rollout_buffer)
        size, epochs = len(rollout.returns), []
        for epoch in range(self.n_epochs):
            order = self._generator.permutation(size)
            statistics, stopped_early = kernels.train_epoch(
                optimizer, compiled.networks, rollout, objective, order, int(self.batch_size or size)
            )
            epochs.append(statistics)
            self._n_updates += 1
            if stopped_early:
                if self.verbose >= 1:
                    divergence = statistics[-1, kernels.APPROX_KL]
                    print(f"Early stopping in epoch {epoch}: the KL divergence reached {divergence:.2f}")
                break
        self._record_update(compiled, rollout, **self._summarize(epochs, objective))

    def _objective(self) -> kernels.Objective:
        def now(schedule: float | Schedule | None) -> float:
            return math.inf if schedule is None else self._scheduled(schedule)

        return kernels.Objective(
            clip_range=now(self.clip_range),
            value_clip_range=now(self.clip_range_vf),
            entropy_coefficient=float(self.ent_coef),
            value_coefficient=float(self.vf_coef),
            normalize_advantage=bool(self.normalize_advantage),
            max_gradient_norm=float(self.max_grad_norm),
            kl_limit=1.5 * now(self.target_kl),
        )

    def _summarize(self, epochs: list[np.ndarray], objective: kernels.Objective) -> dict[str, float]:
        """SB3's keys, averaged as SB3 averages them: the KL over the last epoch, the loss of the last minibatch."""
        means, last = np.concatenate(epochs).mean(axis=0), epochs[-1][-1]
        penalties = self.ent_coef * last[kernels.ENTROPY_LOSS] + self.vf_coef * last[kernels.VALUE_LOSS]
        return {
            "entropy_loss": means[kernels.ENTROPY_LOSS],
            "policy_gradient_loss": means[kernels.POLICY_LOSS],
            "value_loss": means[kernels.VALUE_LOSS],
            "approx_kl": epochs[-1][:, kernels.APPROX_KL].mean(),
            "clip_fraction": means[kernels.CLIP_FRACTION],
            "loss": last[kernels.POLICY_LOSS] + penalties,
            "clip_range": objective.clip_range,
        } | ({} if self.clip_range_vf is None else {"clip_range_vf": objective.value_clip_range})

    def _example_calls(self, compiled: CompiledActorCritic) -> "list[partial[Any]]":
        arguments = compiled.optimizer.for_kernels(), compiled.networks, EMPTY_ROLLOUT, self._objective()
        return [*super()._example_calls(compiled), partial(kernels.train_epoch, *arguments, np.empty(0, np.int64), 1)]
