"""Advantage actor-critic (Mnih et al. 2016)."""

from collections.abc import Iterable
from typing import Any

import stable_baselines3
from torch.nn import functional

from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.base.losses import Terms
from rlathlon.algorithms.base.policy_gradient import PolicyGradient, standardised
from rlathlon.algorithms.buffers.rollouts import RolloutBatch
from rlathlon.tape.taped import Taped


class A2C(PolicyGradient, stable_baselines3.A2C):
    """A drop-in replacement for `stable_baselines3.A2C` that is compiled on a CPU.

    Override `loss` to change what it learns.

    :param use_masking: Take only legal actions in an environment that has `action_masks()`.
    """

    __init__ = extending(stable_baselines3.A2C)(PolicyGradient.__init__)

    def loss(self, batch: RolloutBatch) -> Terms:
        """Return named scalars, whose sum is minimised. The batch is the whole rollout."""
        now = self.forward_pass(batch)
        advantages = standardised(batch.advantages) if self.normalize_advantage else batch.advantages
        policy_loss = -(advantages * now.log_prob).mean()
        value_loss = functional.mse_loss(batch.returns, now.values)
        return {
            "policy_loss": policy_loss,
            **self._weighted("entropy_loss", self.ent_coef, -now.entropy.mean()),
            **self._weighted("value_loss", self.vf_coef, value_loss),
        }

    def _update(self, batch: RolloutBatch, indices: Any) -> None:
        self._minimise(self.loss(batch), self.policy.optimizer, max_norm=self.max_grad_norm)

    def _update_tapes(self) -> Iterable[Taped]:
        return self._tapes_for(self._update, self._tables().size, self._tables().size)

    def _train(self) -> None:
        self._begin_update()
        logs = self._epoch(self._update, None)
        self._n_updates += 1
        self._record_update(logs)
