"""Quantile regression DQN (Dabney et al. 2018)."""

from typing import Any

import sb3_contrib
import torch

from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.base.losses import Terms, once_per_batch
from rlathlon.algorithms.base.q_learning import QLearning
from rlathlon.algorithms.buffers.replay import ReplayBatch
from rlathlon.tape.quantiles import quantile_huber


class QRDQN(QLearning, sb3_contrib.QRDQN):
    """A drop-in replacement for `sb3_contrib.QRDQN` that is compiled on a CPU.

    Override `target` or `loss` to change what it learns. `QLearning` lists its extra options.
    """

    _layers_name, _has_target_of_one_column = "quantile_net", False

    __init__ = extending(sb3_contrib.QRDQN)(QLearning.__init__)

    @once_per_batch
    def q_values(self, batch: ReplayBatch) -> torch.Tensor:
        """Return the values in the batch's states, as (samples, quantiles, actions). A second call costs nothing."""
        return self.quantile_net(batch.observations)  # type: ignore[no-any-return]

    @once_per_batch
    @torch.no_grad()
    def target(self, batch: ReplayBatch) -> torch.Tensor:
        """Return, for each sample, a row of returns. No gradient flows through it."""
        quantiles = self.quantile_net_target(batch.next_observations)
        best = _of_actions(quantiles, self._best_next_actions(batch, quantiles.mean(dim=1)))
        return batch.rewards + self._discounts(batch) * best

    @once_per_batch
    def td_errors(self, batch: ReplayBatch) -> torch.Tensor:
        """Return a column with the mean of the actions' quantiles, less that of `target`."""
        own = _of_actions(self.q_values(batch), batch.actions)
        self._keep("_td_errors", errors := own.mean(dim=1, keepdim=True) - self.target(batch).mean(dim=1, keepdim=True))
        return errors

    def loss(self, batch: ReplayBatch) -> Terms:
        """Return named scalars, whose sum is minimised."""
        losses = quantile_huber(_of_actions(self.q_values(batch), batch.actions), self.target(batch))
        return {"loss": self._weighted_mean(batch, losses.sum(dim=1, keepdim=True))}

    def _action_values(self, batch: ReplayBatch) -> torch.Tensor:
        return self.q_values(batch).mean(dim=1)

    def _networks(self) -> tuple[Any, Any]:
        return self.quantile_net, self.quantile_net_target

    def _values_per_action(self) -> int:
        return self.n_quantiles


def _of_actions(quantiles: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
    return quantiles.gather(2, actions.long()[:, None].expand(-1, quantiles.shape[1], 1))[:, :, 0]
