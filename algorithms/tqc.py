"""Truncated quantile critics (Kuznetsov et al. 2020)."""

from typing import Any

import sb3_contrib
import torch

from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.base.losses import Terms, once_per_batch
from rlathlon.algorithms.buffers.replay import ReplayBatch
from rlathlon.algorithms.sac import SoftActorCritic
from rlathlon.tape.quantiles import quantile_huber


class TQC(SoftActorCritic, sb3_contrib.TQC):
    """A drop-in replacement for `sb3_contrib.TQC` that is compiled on a CPU.

    Override `target`, `critic_loss` or `actor_loss` to change what it learns. It has SAC's extra options. Its
    `q_values` has the shape (samples, critics, quantiles).
    """

    _has_target_of_one_column = False

    __init__ = extending(sb3_contrib.TQC)(SoftActorCritic.__init__)

    @once_per_batch
    @torch.no_grad()
    def target(self, batch: ReplayBatch) -> torch.Tensor:
        """Return, for each sample, a row of returns: the lowest quantiles of all critics together."""
        actions, log_prob = self.actor.action_log_prob(batch.next_observations)
        pooled = self.critic_target(batch.next_observations, actions).flatten(1).sort().values
        kept = pooled[:, : pooled.shape[1] - self.top_quantiles_to_drop_per_net * self.critic.n_critics]
        soft_values: torch.Tensor = kept - self.entropy_coefficient() * log_prob.reshape(-1, 1)
        return batch.rewards + self._discounts(batch) * soft_values

    def critic_loss(self, batch: ReplayBatch) -> Terms:
        """Return named scalars, whose sum the critics minimise."""
        return {"critic_loss": quantile_huber(self.q_values(batch), self.target(batch)[:, None]).mean()}

    @once_per_batch
    def _actors_choice(self, batch: ReplayBatch) -> tuple[torch.Tensor, torch.Tensor]:
        """The actor goes by the mean of all quantiles."""
        actions, _ = self.sampled_actions(batch)
        return actions, self.critic(batch.observations, actions).mean(dim=(1, 2))[:, None]

    def _values_by_critic(self, observations: Any, actions: torch.Tensor) -> torch.Tensor:
        return self.critic(observations, actions).mean(dim=2)  # type: ignore[no-any-return]

    def _extend_policy(self) -> None:
        if not 0 <= self.top_quantiles_to_drop_per_net < (count := self.critic.n_quantiles):
            raise ValueError(f"top_quantiles_to_drop_per_net must be below the {count} quantiles, and at least 0")
