"""What SAC, TD3 and DDPG share: an actor, and critics of a state and an action, which follow targets."""

import functools
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from rlathlon.algorithms.base.losses import Terms, once_per_batch
from rlathlon.algorithms.base.rounds import LearnerInRounds
from rlathlon.algorithms.buffers.replay import ReplayBatch


class ActorAndCritics(LearnerInRounds):
    actor: Any
    critic: Any
    critic_target: Any

    def critic_loss(self, batch: ReplayBatch) -> Terms:
        raise NotImplementedError

    def own_actor_networks(self) -> Mapping[str, nn.Module]:
        """As `own_networks`, for those that `actor_loss` trains."""
        return {}

    @once_per_batch
    def q_values(self, batch: ReplayBatch) -> Any:
        """Each critic's column for the batch's states and actions. In `critic_loss`, using them again costs nothing."""
        return self.critic(batch.observations, batch.actions)

    def _add_own_networks(self) -> None:
        self._add_networks(self.own_networks(), self.critic.optimizer)
        self._add_networks(self.own_actor_networks(), self.actor.optimizer)

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        return [self.actor.optimizer, self.critic.optimizer]

    def _update_critics(self, batch: ReplayBatch) -> None:
        self._minimise(self.critic_loss(batch), self.critic.optimizer)
        self._forget(ActorAndCritics.q_values)


def lowest(q_values: tuple[torch.Tensor, ...]) -> torch.Tensor:
    """Of the critics' columns, for each sample."""
    return functools.reduce(torch.minimum, q_values)
