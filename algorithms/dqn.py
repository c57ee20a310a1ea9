"""Deep Q-learning (Mnih et al. 2015), with optional extensions."""

from typing import Any

import stable_baselines3
import torch
from torch.nn import functional

from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.base.losses import Terms, once_per_batch
from rlathlon.algorithms.base.q_learning import QLearning
from rlathlon.algorithms.buffers.replay import ReplayBatch


class DQN(QLearning, stable_baselines3.DQN):
    """A drop-in replacement for `stable_baselines3.DQN` that is compiled on a CPU.

    Override `target` or `loss` to change what it learns. `QLearning` lists its extra options.
    """

    _layers_name = "q_net"

    __init__ = extending(stable_baselines3.DQN)(QLearning.__init__)

    @once_per_batch
    def q_values(self, batch: ReplayBatch) -> torch.Tensor:
        """Return the value of every action in the batch's states. A second call costs nothing."""
        return self.q_net(batch.observations)  # type: ignore[no-any-return]

    @once_per_batch
    @torch.no_grad()
    def target(self, batch: ReplayBatch) -> torch.Tensor:
        """Return the column that the values of the batch's actions should have. No gradient flows through it."""
        next_q = self.q_net_target(batch.next_observations)
        best = next_q.gather(1, self._best_next_actions(batch, next_q))
        return batch.rewards + self._discounts(batch) * best  # type: ignore[no-any-return]

    @once_per_batch
    def td_errors(self, batch: ReplayBatch) -> torch.Tensor:
        """Return a column with the values of the batch's actions, less `target`. Prioritised replay follows them."""
        errors = self.q_values(batch).gather(1, batch.actions.long()) - self.target(batch).reshape(-1, 1)
        self._keep("_td_errors", errors)
        return errors

    def loss(self, batch: ReplayBatch) -> Terms:
        """Return named scalars, whose sum is minimised."""
        errors = self.td_errors(batch)
        losses = functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none")
        return {"loss": self._weighted_mean(batch, losses)}

    def _action_values(self, batch: ReplayBatch) -> torch.Tensor:
        return self.q_values(batch)

    def _networks(self) -> tuple[Any, Any]:
        return self.q_net, self.q_net_target
