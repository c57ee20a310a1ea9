"""Proximal policy optimisation (Schulman et al. 2017)."""

from collections.abc import Iterable
from typing import Any

import stable_baselines3
import torch
from torch.nn import functional

from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.base.losses import Terms
from rlathlon.algorithms.base.policy_gradient import PolicyGradient, standardised
from rlathlon.algorithms.base.rollout_updates import has_stopped
from rlathlon.algorithms.buffers.rollouts import RolloutBatch
from rlathlon.tape.lowering.program import STOP
from rlathlon.tape.taped import Results, Taped, joined


class ClippedObjective(PolicyGradient):
    """What our PPO and RecurrentPPO share."""

    clip_range_now: float  # the schedules' values for the update under way
    clip_range_vf_now: float | None
    _can_retrace = True
    # The stock classes set these.
    batch_size: int
    clip_range: Any
    clip_range_vf: Any
    n_epochs: int
    normalize_advantage: bool
    target_kl: float | None

    def loss(self, batch: RolloutBatch) -> Terms:
        """Return named scalars, whose sum is minimised: the paper's equation 9, as SB3 computes it."""
        now, clip = self.forward_pass(batch), self.clip_range_now
        advantages = standardised(batch.advantages) if self.normalize_advantage else batch.advantages
        ratio = torch.exp(now.log_prob - batch.old_log_prob)
        policy_loss = -torch.min(advantages * ratio, advantages * ratio.clamp(1 - clip, 1 + clip)).mean()
        self.log_value("clip_fraction", (ratio - 1).abs() > clip)
        values = now.values
        if (limit := self.clip_range_vf_now) is not None:
            values = batch.old_values + (values - batch.old_values).clamp(-limit, limit)
        value_loss = functional.mse_loss(batch.returns, values)
        return {
            "policy_gradient_loss": policy_loss,
            **self._weighted("entropy_loss", self.ent_coef, -now.entropy.mean()),
            **self._weighted("value_loss", self.vf_coef, value_loss),
        }

    def _update(self, batch: RolloutBatch, indices: Any) -> None:
        terms = self.loss(batch)
        log_ratio = self.forward_pass(batch).log_prob.detach() - batch.old_log_prob
        self._keep("_divergence", divergence := (log_ratio.exp() - 1 - log_ratio).mean())
        has_gone_far = None if self.target_kl is None else divergence > 1.5 * self.target_kl
        if has_gone_far is not None:
            self._keep(STOP, has_gone_far)
        total = self._minimise(terms, self.policy.optimizer, max_norm=self.max_grad_norm, unless=has_gone_far)
        self._keep("_total", total)

    def _follow_schedules(self) -> None:
        self.clip_range_now = self._scheduled(self.clip_range)
        self.clip_range_vf_now = None if self.clip_range_vf is None else self._scheduled(self.clip_range_vf)

    def _extend_policy(self) -> None:
        self._follow_schedules()

    def _update_tapes(self) -> Iterable[Taped]:
        return self._tapes_for(self._update, self._tables().size, self.batch_size or self._tables().size)

    def _train(self) -> None:
        self._begin_update()
        self._follow_schedules()
        epochs: list[Results] = []
        for epoch in range(self.n_epochs):
            size = self.batch_size or self.rollout_buffer.buffer_size * self.n_envs
            epochs.append(self._epoch(self._update, size))
            self._n_updates += 1
            if has_stopped(epochs[-1]):
                if self.verbose >= 1:
                    divergence = epochs[-1]["_divergence"][-1]
                    print(f"Early stopping in epoch {epoch}: the KL divergence reached {divergence:.2f}")
                break
        # As in SB3, the KL is that of the last epoch, and the loss that of the last minibatch.
        last = {"approx_kl": float(epochs[-1]["_divergence"].mean()), "loss": float(epochs[-1]["_total"][-1])}
        clips = {"clip_range": self.clip_range_now, "clip_range_vf": self.clip_range_vf_now}
        self._record_update(joined(epochs), **last, **{name: clip for name, clip in clips.items() if clip is not None})


class PPO(ClippedObjective, stable_baselines3.PPO):
    """A drop-in replacement for `stable_baselines3.PPO` that is compiled on a CPU.

    Override `loss` to change what it learns.

    :param use_masking: Take only legal actions in an environment that has `action_masks()`.
    """

    __init__ = extending(stable_baselines3.PPO)(PolicyGradient.__init__)
