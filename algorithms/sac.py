"""Soft actor-critic (Haarnoja et al. 2018)."""

import math
from typing import Any

import stable_baselines3
import torch
from torch.nn import functional

from rlathlon.algorithms.base.actor_critics import ActorAndCritics, lowest
from rlathlon.algorithms.base.constraints import conservative_gap
from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.base.losses import Terms, once_per_batch
from rlathlon.algorithms.binding.inputs import parts_of, whole_of
from rlathlon.algorithms.buffers.replay import ReplayBatch
from rlathlon.algorithms.loops.mirroring import mirrored
from rlathlon.tape.stepping import follow

_CQL_DRAWS = 4  # actions from each of the three sources, for each sample
# Imitation narrows the policy, and a learnt temperature rises to oppose it. The entropy is then a large cost for each
# step in the critics' target, which makes it pay to end an episode. Offline, there is nothing to explore anyway.
_OFFLINE_TEMPERATURE = 1e-3


class SoftActorCritic(ActorAndCritics):
    """The options that our SAC, TQC and CrossQ add to SB3's.

    :param mirror: Add the mirror image of each sampled transition, by the environment's `symmetry`. That doubles the
        batch.
    :param bc_alpha: As for TD3.
    :param cql_alpha: The weight of conservative Q-learning's penalty. Offline, it replaces the default `bc_alpha`.
    """

    # The stock classes set these.
    batch_norm_stats: list[torch.Tensor]
    batch_norm_stats_target: list[torch.Tensor]
    ent_coef_optimizer: torch.optim.Adam | None
    ent_coef_tensor: torch.Tensor
    log_ent_coef: torch.Tensor | None
    target_entropy: Any
    target_update_interval: int

    def __init__(
        self,
        *args: Any,
        mirror: bool = False,
        bc_alpha: float | None = None,
        cql_alpha: float | None = None,
        **kwargs: Any,
    ) -> None:
        self.mirror, self.bc_alpha, self.cql_alpha = mirror, bc_alpha, cql_alpha
        super().__init__(*args, **kwargs)

    def entropy_coefficient(self) -> torch.Tensor:
        """Return the temperature, whether it is learnt or fixed. No gradient flows through it."""
        if self.log_ent_coef is None:
            return self.ent_coef_tensor
        learnt = self.log_ent_coef.detach().exp()
        return learnt if self._constraint == "none" else torch.full_like(learnt, _OFFLINE_TEMPERATURE)

    @once_per_batch
    def sampled_actions(self, batch: ReplayBatch) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the actor's new actions for the batch's states, and a column of their log-probabilities."""
        actions, log_prob = self.actor.action_log_prob(batch.observations)
        return actions, log_prob.reshape(-1, 1)

    @once_per_batch
    @torch.no_grad()
    def target(self, batch: ReplayBatch) -> torch.Tensor:
        """Return the column that the critics should give. No gradient flows through it."""
        actions, log_prob = self.actor.action_log_prob(batch.next_observations)
        next_q = lowest(self.critic_target(batch.next_observations, actions))
        soft_value: torch.Tensor = next_q - self.entropy_coefficient() * log_prob.reshape(-1, 1)
        return batch.rewards + self._discounts(batch) * soft_value

    def critic_loss(self, batch: ReplayBatch) -> Terms:
        """Return named scalars, whose sum the critics minimise."""
        target = self.target(batch)
        return {"critic_loss": 0.5 * sum(functional.mse_loss(q, target) for q in self.q_values(batch))}  # type: ignore[dict-item]

    def actor_loss(self, batch: ReplayBatch) -> Terms:
        """Return named scalars, whose sum the actor minimises, after the critics' step."""
        (_, log_prob), (_, q) = self.sampled_actions(batch), self._actors_choice(batch)
        return {"actor_loss": (self.entropy_coefficient() * log_prob - q).mean()}

    @once_per_batch
    def _actors_choice(self, batch: ReplayBatch) -> tuple[torch.Tensor, torch.Tensor]:
        actions, _ = self.sampled_actions(batch)
        return actions, lowest(self.critic(batch.observations, actions))

    def _values_by_critic(self, observations: Any, actions: torch.Tensor) -> torch.Tensor:
        return torch.cat(self.critic(observations, actions), dim=1)

    def _critics_terms(self, batch: ReplayBatch) -> Terms:
        if not self.cql_alpha:
            return self.critic_loss(batch)
        return {**self.critic_loss(batch), **self._weighted("cql_loss", self.cql_alpha, self._conservative_gap(batch))}

    def _conservative_gap(self, batch: ReplayBatch) -> torch.Tensor:
        """The integral over actions is estimated by importance sampling (Kumar et al. 2020, appendix F)."""
        with torch.no_grad():
            states = [batch.observations, batch.next_observations] * _CQL_DRAWS
            drawn = [self.actor.action_log_prob(each) for each in states]
        log_uniform = torch.full_like(batch.rewards[:, 0], -batch.actions.shape[1] * math.log(2))
        drawn += [(2 * torch.rand_like(batch.actions) - 1, log_uniform) for _ in range(_CQL_DRAWS)]
        actions, log_densities = zip(*drawn, strict=True)
        repeated = whole_of({key: torch.cat([x] * (1 + len(drawn))) for key, x in parts_of(batch.observations).items()})
        values = self._values_by_critic(repeated, torch.cat([batch.actions, *actions]))
        values = values.reshape(1 + len(drawn), len(batch.actions), -1).transpose(0, 1)  # (samples, actions, critics)
        weighted = values[:, 1:] - torch.stack(log_densities, dim=1)[:, :, None] - math.log(len(drawn))
        return conservative_gap(weighted, values[:, :1]).mean(dim=0).sum()

    def _update(self, batch: ReplayBatch, is_whole: bool) -> None:
        if self.use_sde:
            self.actor.reset_noise()
        _, log_prob = self.sampled_actions(batch)  # before the target's, as in SB3
        self.log_value("ent_coef", self.entropy_coefficient())
        self._update_critics(batch)
        self._update_actor(batch)
        self._update_temperature(log_prob)
        if is_whole:
            self._follow_critics()

    def _update_temperature(self, log_prob: torch.Tensor) -> None:
        if self.ent_coef_optimizer is not None and self.log_ent_coef is not None and self._constraint == "none":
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
    """A drop-in replacement for `stable_baselines3.SAC` that is compiled on a CPU.

    Override `target`, `critic_loss` or `actor_loss` to change what it learns. `SoftActorCritic` lists its extra
    options.
    """

    __init__ = extending(stable_baselines3.SAC)(SoftActorCritic.__init__)
