"""Advantage actor-critic."""

from functools import partial
from typing import Any

import stable_baselines3

from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.base.masked_on_policy import MaskedOnPolicy
from rlathlon.algorithms.binding.actor_critic import CompiledActorCritic
from rlathlon.algorithms.kernels import a2c as kernels
from rlathlon.algorithms.kernels.actor_critic import EMPTY_ROLLOUT, Rollout
from rlathlon.common.jit import pinned


class A2C(MaskedOnPolicy, stable_baselines3.A2C):
    """`stable_baselines3.A2C`, with the same arguments and files, compiled for MLP policies on a CPU.

    :param use_masking: Take only legal actions in an environment that has `action_masks()`.
    """

    __init__ = extending(stable_baselines3.A2C)(MaskedOnPolicy.__init__)

    def _train_compiled(self, compiled: CompiledActorCritic) -> None:
        rollout = compiled.rollout(self.rollout_buffer)
        policy_loss, value_loss, entropy_loss = self._update(compiled, rollout)()
        self._n_updates += 1
        self._record_update(
            compiled, rollout, policy_loss=policy_loss, value_loss=value_loss, entropy_loss=entropy_loss
        )

    def _update(self, compiled: CompiledActorCritic, rollout: Rollout) -> "partial[tuple[float, float, float]]":
        return partial(pinned(kernels.update), compiled.optimizer.for_kernels(), compiled.networks, rollout,
            float(self.ent_coef), float(self.vf_coef), bool(self.normalize_advantage), float(self.max_grad_norm),
        )  # fmt: skip

    def _example_calls(self, compiled: CompiledActorCritic) -> "list[partial[Any]]":
        return [*super()._example_calls(compiled), self._update(compiled, EMPTY_ROLLOUT)]
