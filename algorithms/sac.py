"""Soft actor-critic (Haarnoja et al. 2018)."""

from typing import Any

import stable_baselines3
import torch
from torch.nn import functional

from rlathlon.algorithms.base.actor_critics import ActorAndCritics, lowest
from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.base.losses import Terms, once_per_batch
from rlathlon.algorithms.buffers.replay import ReplayBatch
from rlathlon.algorithms.loops.mirroring import mirrored
from rlathlon.tape.stepping import follow


class SoftActorCritic(ActorAndCritics):
    """What our SAC, TQC and CrossQ share. Override `target`, `critic_loss` or `actor_loss` to change them."""

    # The stock classes set these.
    batch_norm_stats: list[torch.Tensor]
    batch_norm_stats_target: list[torch.Tensor]
    ent_coef_optimizer: torch.optim.Adam | None
    ent_coef_tensor: torch.Tensor
    log_ent_coef: torch.Tensor | None
    target_entropy: Any
    target_update_interval: int

    def entropy_coefficient(self) -> torch.Tensor:
        """The temperature, whether it is learnt or fixed. No gradient flows through it."""
        return self.ent_coef_tensor if self.log_ent_coef is None else self.log_ent_coef.detach().exp()

    @once_per_batch
    def sampled_actions(self, batch: ReplayBatch) -> tuple[torch.Tensor, torch.Tensor]:
        """The actor's new actions for the batch's states, and a column of their log-probabilities, once an update."""
        actions, log_prob = self.actor.action_log_prob(batch.observations)
        return actions, log_prob.reshape(-1, 1)

    @once_per_batch
    @torch.no_grad()
    def target(self, batch: ReplayBatch) -> torch.Tensor:
        """The column that the critics should give. No gradient flows through it."""
        actions, log_prob = self.actor.action_log_prob(batch.next_observations)
        next_q = lowest(self.critic_target(batch.next_observations, actions))
        soft_value: torch.Tensor = next_q - self.entropy_coefficient() * log_prob.reshape(-1, 1)
        return batch.rewards + self._discounts(batch) * soft_value

    def critic_loss(self, batch: ReplayBatch) -> Terms:
        """Named scalars, whose sum the critics minimise."""
        target = self.target(batch)
        return {"critic_loss": 0.5 * sum(functional.mse_loss(q, target) for q in self.q_values(batch))}  # type: ignore[dict-item]

    def actor_loss(self, batch: ReplayBatch) -> Terms:
        """Named scalars, whose sum the actor minimises, after the critics' step."""
        actions, log_prob = self.sampled_actions(batch)
        q = lowest(self.critic(batch.observations, actions))
        return {"actor_loss": (self.entropy_coefficient() * log_prob - q).mean()}

    def _update(self, batch: ReplayBatch, is_whole: bool) -> None:
        if self.use_sde:
            self.actor.reset_noise()
        _, log_prob = self.sampled_actions(batch)  # before the target's, as in SB3
        self.log_value("ent_coef", self.entropy_coefficient())
        self._update_critics(batch)
        self._minimise(self.actor_loss(batch), self.actor.optimizer)
        self._update_temperature(log_prob)
        if is_whole:
            self._follow_critics()

    def _update_temperature(self, log_prob: torch.Tensor) -> None:
        if self.ent_coef_optimizer is not None and self.log_ent_coef is not None:
            loss = -(self.log_ent_coef * (log_prob.detach() + self.target_entropy)).mean()
            self._minimise({"ent_coef_loss": loss}, self.ent_coef_optimizer)

    def _follow_critics(self) -> None:
        follow(self.critic.parameters(), self.critic_target.parameters(), self.tau)
        follow(self.batch_norm_stats, self.batch_norm_stats_target, 1.0)

    def _cadence(self) -> tuple[int, bool]:
        return self.target_update_interval, False

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        return [*super()._optimizers(), *filter(None, [self.ent_coef_optimizer])]

    @mirrored
    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        super().train(gradient_steps, batch_size)


class SAC(SoftActorCritic, stable_baselines3.SAC):
    """`stable_baselines3.SAC`, with the same arguments and files, compiled on a CPU.

    Override `target`, `critic_loss` or `actor_loss` to change it.
    """

    @extending(stable_baselines3.SAC)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
