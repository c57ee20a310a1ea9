"""What SAC, TD3 and DDPG share: an actor, and critics of a state and an action, which follow targets."""

import functools
from collections.abc import Mapping
from typing import Any

import torch
from torch import nn

from rlathlon.algorithms.base.constraints import with_imitation
from rlathlon.algorithms.base.losses import Terms, once_per_batch
from rlathlon.algorithms.base.rounds import LearnerInRounds
from rlathlon.algorithms.buffers.replay import ReplayBatch

USUAL_BC_ALPHA = 2.5


class ActorAndCritics(LearnerInRounds):
    actor: Any
    critic: Any
    critic_target: Any

    def critic_loss(self, batch: ReplayBatch) -> Terms:
        """Return named scalars, whose sum the critics minimise."""
        raise NotImplementedError

    def actor_loss(self, batch: ReplayBatch) -> Terms:
        """Return named scalars, whose sum the actor minimises."""
        raise NotImplementedError

    def _actors_choice(self, batch: ReplayBatch) -> tuple[torch.Tensor, torch.Tensor]:
        """The actor's actions in the batch's states, and a column of their values."""
        raise NotImplementedError

    def own_actor_networks(self) -> Mapping[str, nn.Module]:
        """As `own_networks`, for those that `actor_loss` trains."""
        return {}

    @once_per_batch
    def q_values(self, batch: ReplayBatch) -> Any:
        """Return each critic's column for the batch's actions. In `critic_loss`, a second call costs nothing."""
        return self.critic(batch.observations, batch.actions)

    def _add_own_networks(self) -> None:
        self._add_networks(self.own_networks(), self.critic.optimizer)
        self._add_networks(self.own_actor_networks(), self.actor.optimizer)

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        return [self.actor.optimizer, self.critic.optimizer]

    def _critics_terms(self, batch: ReplayBatch) -> Terms:
        return self.critic_loss(batch)

    def _update_critics(self, batch: ReplayBatch) -> None:
        self._minimise(self._critics_terms(batch), self.critic.optimizer)
        self._forget(ActorAndCritics.q_values)

    def _update_actor(self, batch: ReplayBatch) -> None:
        """Imitation is added here, so that it also holds an `actor_loss` of the user's own."""
        terms = self.actor_loss(batch)
        alpha = {"usual": USUAL_BC_ALPHA, "cloning": 0.0}.get(self._constraint, self.bc_alpha)
        if alpha is not None:
            actions, q = self._actors_choice(batch)
            terms = with_imitation(terms, alpha, q, actions, batch.actions)
        self._minimise(terms, self.actor.optimizer)

    def _leaves_training_to_sb3(self) -> bool:
        return self.bc_alpha is None and self.cql_alpha is None and super()._leaves_training_to_sb3()


def lowest(q_values: tuple[torch.Tensor, ...]) -> torch.Tensor:
    """Of the critics' columns, for each sample."""
    return functools.reduce(torch.minimum, q_values)
