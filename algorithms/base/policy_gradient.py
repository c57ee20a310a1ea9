"""What the updates of PPO, A2C and TRPO share: the forward pass on a minibatch."""

import copy
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import Distribution

from rlathlon.algorithms.base.losses import once_per_batch
from rlathlon.algorithms.base.masked_on_policy import MaskedOnPolicy
from rlathlon.algorithms.base.rollout_updates import RolloutLearner
from rlathlon.algorithms.buffers.rollouts import RolloutBatch


class ForwardPass(NamedTuple):
    """The policy on a batch. Each tensor has a row for each sample."""

    values: torch.Tensor
    log_prob: torch.Tensor  # of the actions that were taken
    entropy: torch.Tensor  # where it has no closed form, -log_prob, which is that on average
    distribution: Distribution
    actor_latent: torch.Tensor  # the last hidden layer
    critic_latent: torch.Tensor


class PolicyGradient(MaskedOnPolicy, RolloutLearner):
    @once_per_batch
    def forward_pass(self, batch: RolloutBatch) -> ForwardPass:
        """Return the policy's values, log-probabilities and so on for the batch. A second call costs nothing."""
        policy, latent = self.policy, dict[str, Any]()
        actions = batch.actions.long().flatten() if isinstance(self.action_space, spaces.Discrete) else batch.actions
        with (
            policy.action_net.register_forward_pre_hook(lambda _, inputs: latent.update(actor=inputs[0])),
            policy.value_net.register_forward_pre_hook(lambda _, inputs: latent.update(critic=inputs[0])),
        ):
            values, log_prob, entropy = self._evaluate_actions(batch, actions)
        entropy, distribution = -log_prob if entropy is None else entropy, copy.copy(policy.action_dist)
        return ForwardPass(values.flatten(), log_prob, entropy, distribution, latent.get("actor"), latent.get("critic"))  # type: ignore[arg-type]

    def _evaluate_actions(self, batch: RolloutBatch, actions: torch.Tensor) -> tuple[Any, ...]:
        return self.policy.evaluate_actions(batch.observations, actions)

    def _batches_in_torch(self, size: int | None) -> Iterator[Any]:
        for batch in super()._batches_in_torch(size):
            if isinstance(batch, RolloutBatch) and (masking := self._masked_update):
                batch = batch._replace(action_masks=torch.as_tensor(masking.of_minibatch, device=self.device))
            yield batch


def standardised(advantages: torch.Tensor) -> torch.Tensor:
    return (advantages - advantages.mean()) / (advantages.std() + 1e-8) if len(advantages) > 1 else advantages
