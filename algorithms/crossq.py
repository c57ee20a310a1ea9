"""CrossQ: soft actor-critic with batch renormalisation in place of target networks (Bhatt et al. 2024)."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import sb3_contrib
import torch
from gymnasium import spaces
from sb3_contrib.common.torch_layers import BatchRenorm1d
from sb3_contrib.crossq.policies import CrossQPolicy
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import CombinedExtractor

from rlathlon.algorithms.base.actor_critics import lowest
from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.base.losses import once_per_batch
from rlathlon.algorithms.binding.inputs import parts_of, whole_of
from rlathlon.algorithms.buffers.replay import ReplayBatch
from rlathlon.algorithms.sac import SoftActorCritic


class CrossQ(SoftActorCritic, sb3_contrib.CrossQ):
    """A drop-in replacement for `sb3_contrib.CrossQ` that is compiled on a CPU.

    Override `target`, `critic_loss` or `actor_loss` to change what it learns. A forward pass of your own uses the
    running statistics. It has SAC's extra options, and also takes Dict observations.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = dict.fromkeys(
        ("MlpPolicy", "MultiInputPolicy"), CrossQPolicy
    )

    __init__ = extending(sb3_contrib.CrossQ)(SoftActorCritic.__init__)

    @once_per_batch
    @torch.no_grad()
    def _next_actions(self, batch: ReplayBatch) -> tuple[torch.Tensor, torch.Tensor]:
        return self.actor.action_log_prob(batch.next_observations)  # type: ignore[no-any-return]

    @once_per_batch
    def _joint_pass(self, batch: ReplayBatch) -> tuple[tuple[torch.Tensor, ...], torch.Tensor]:
        """The critics on both states as one batch, so that they share statistics. With the next log-probabilities."""
        actions, log_prob = self._next_actions(batch)
        before, after = parts_of(batch.observations), parts_of(batch.next_observations)
        states = whole_of({key: torch.cat([before[key], after[key]]) for key in before})
        return self.critic(states, torch.cat([batch.actions, actions])), log_prob.reshape(-1, 1)

    def q_values(self, batch: ReplayBatch) -> tuple[torch.Tensor, ...]:
        """Return each critic's column for the batch's actions. In `critic_loss`, a second call costs nothing."""
        return tuple(q[: len(batch.actions)] for q in self._joint_pass(batch)[0])

    def next_q_values(self, batch: ReplayBatch) -> tuple[tuple[torch.Tensor, ...], torch.Tensor]:
        """Return the same for the next states and the actor's actions there, with those actions' log-probabilities."""
        both, log_prob = self._joint_pass(batch)
        return tuple(q[len(batch.actions) :] for q in both), log_prob

    @once_per_batch
    @torch.no_grad()
    def target(self, batch: ReplayBatch) -> torch.Tensor:
        """Return the column that the critics should give. No gradient flows through it."""
        next_q, log_prob = self.next_q_values(batch)
        return batch.rewards + self._discounts(batch) * (lowest(next_q) - self.entropy_coefficient() * log_prob)

    @once_per_batch
    def sampled_actions(self, batch: ReplayBatch) -> tuple[torch.Tensor, torch.Tensor]:
        """Return the actor's new actions for the batch's states, and a column of their log-probabilities."""
        with _batch_statistics(self.actor):
            return super().sampled_actions(batch)

    def _update(self, batch: ReplayBatch, is_whole: bool) -> None:
        if self.use_sde:
            self.actor.reset_noise()
        self.log_value("ent_coef", self.entropy_coefficient())
        with _batch_statistics(self.critic):
            self._joint_pass(batch)
        self._update_critics(batch)
        self._forget(CrossQ._joint_pass)
        if is_whole:
            self._update_actor(batch)
            self._update_temperature(self.sampled_actions(batch)[1])

    def _cadence(self) -> tuple[int, bool]:
        return self.policy_delay, True

    def _set_mode(self, *, training: bool) -> None:
        super()._set_mode(training=training)
        for network in (self.actor, self.critic):
            network.set_bn_training_mode(False)

    def _setup_model(self) -> None:
        if isinstance(self.observation_space, spaces.Dict):
            self.policy_kwargs = {"features_extractor_class": CombinedExtractor} | self.policy_kwargs
        super()._setup_model()

    def _extend_policy(self) -> None:
        if self.batch_size < 2:
            raise ValueError("CrossQ normalises over a batch, so batch_size must be at least 2")
        for layer in self.policy.modules():
            if type(layer) is BatchRenorm1d:
                layer.__class__ = _Renorm


@contextmanager
def _batch_statistics(network: Any) -> Iterator[None]:
    network.set_bn_training_mode(True)
    try:
        yield
    finally:
        network.set_bn_training_mode(False)


class _Renorm(BatchRenorm1d):
    """Batch renormalisation (Ioffe 2017) with sb3-contrib's state, and with no branch on its counter."""

    ra_mean: torch.Tensor
    ra_var: torch.Tensor
    steps: torch.Tensor

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if self.training:
            centred = x - (mean := x.mean(dim=0))
            variance = centred.square().sum(dim=0) / (len(x) - 1)
            ratio, shift = self._corrections(mean.detach(), variance.detach())
            for running, now in ((self.ra_mean, mean), (self.ra_var, variance)):
                running.lerp_(now.detach(), self.momentum)
            self.steps.add_(1)
            # The root of a constant feature's variance has no gradient.
            offset, variance = shift * variance.clamp(min=1e-30).sqrt() / ratio, variance / ratio.square()
        else:
            centred, offset, variance = x, -self.ra_mean, self.ra_var
        gain = (self.scale if self.affine else 1) / (variance + self.eps).sqrt()
        return centred * gain + (offset * gain + (self.bias if self.affine else 0))

    def _corrections(self, mean: torch.Tensor, variance: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """The paper's r and d. During the warm-up they leave plain batch normalisation."""
        is_warm, spread = (self.steps.double() - self.warmup_steps).float() > 0, (self.ra_var + self.eps).sqrt()
        ratio = ((variance + self.eps).sqrt() / spread).clamp(1 / self.rmax, self.rmax)
        shift = ((mean - self.ra_mean) / spread).clamp(-self.dmax, self.dmax)
        return torch.where(is_warm, ratio, 1.0), torch.where(is_warm, shift, 0.0)
