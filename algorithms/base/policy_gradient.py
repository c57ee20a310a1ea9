"""What the updates of PPO, A2C and TRPO share: minibatches of the rollout, and the forward pass on one."""

import copy
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.type_aliases import DictRolloutBufferSamples, RolloutBufferSamples

from rlathlon.algorithms.base.losses import Terms, once_per_batch
from rlathlon.algorithms.base.masked_on_policy import MaskedOnPolicy
from rlathlon.algorithms.buffers.rollouts import RolloutBatch, RolloutTables, minibatch
from rlathlon.algorithms.kernels.advantages import explained_variance
from rlathlon.algorithms.masking.torch_masks import masked_logits
from rlathlon.tape.lowering.program import STOP
from rlathlon.tape.taped import Results, Taped, joined

Update = Callable[[RolloutBatch, torch.Tensor], None]  # of a minibatch, and its indices in the rollout


class ForwardPass(NamedTuple):
    """The policy on a batch. Each tensor has a row for each sample."""

    values: torch.Tensor
    log_prob: torch.Tensor  # of the actions that were taken
    entropy: torch.Tensor  # where it has no closed form, -log_prob, which is that on average
    distribution: Distribution
    actor_latent: torch.Tensor  # the last hidden layer
    critic_latent: torch.Tensor


class PolicyGradient(MaskedOnPolicy):
    @once_per_batch
    def forward_pass(self, batch: RolloutBatch) -> ForwardPass:
        """The one that the base's loss makes. Using it again costs nothing."""
        policy, latent = self.policy, dict[str, Any]()
        actions = batch.actions.long().flatten() if isinstance(self.action_space, spaces.Discrete) else batch.actions
        with (
            policy.action_net.register_forward_pre_hook(lambda _, inputs: latent.update(actor=inputs[0])),
            policy.value_net.register_forward_pre_hook(lambda _, inputs: latent.update(critic=inputs[0])),
        ):
            values, log_prob, entropy = policy.evaluate_actions(batch.observations, actions)
        entropy, distribution = -log_prob if entropy is None else entropy, copy.copy(policy.action_dist)
        return ForwardPass(values.flatten(), log_prob, entropy, distribution, latent.get("actor"), latent.get("critic"))  # type: ignore[arg-type]

    def _tables(self) -> RolloutTables:
        buffer, width = self.rollout_buffer, self._mask_width()
        return self._kept(("tables", buffer.buffer_size, width), lambda: RolloutTables(buffer, width))

    def _on_minibatch(
        self, update: Update, take: Callable[[torch.Tensor], RolloutBatch], indices: torch.Tensor
    ) -> Terms:
        batch = take(indices)
        with masked_logits(self.policy, batch.action_masks):
            return self._logged(update, batch, indices)

    def _minibatch_tape(self, update: Update, size: int) -> tuple[Taped, np.ndarray]:
        """With the indices that it reads."""

        def make() -> tuple[Taped, np.ndarray]:
            indices, take = torch.zeros(size, dtype=torch.int64), partial(minibatch, tables.whole, tables.whole_numbers)
            return self._new_tape(partial(self._on_minibatch, update, take, indices), training=True), indices.numpy()

        return self._kept((update, size, tables := self._tables()), make)

    def _tapes_for(self, update: Update, samples: int, size: int) -> Iterator[Taped]:
        for rows in filter(None, (min(samples, size), samples % size if samples > size else 0)):
            yield self._minibatch_tape(update, rows)[0]

    def _over(self, update: Update, order: np.ndarray, size: int) -> Results:
        """`update` on each minibatch of `order`, until one says stop. The results have a row for each."""
        whole, parts = len(order) // size * size, list[Results]()
        for rows in (order[:whole].reshape(-1, size), order[None, whole:]):
            if rows.size and not (parts and has_stopped(parts[-1])):
                taped, indices = self._minibatch_tape(update, rows.shape[1])
                parts.append(taped.over(rows, indices, self._generator))
        return joined(parts)

    def _epoch(self, update: Update, size: int | None) -> Results:
        """A pass over the rollout in random minibatches, or with None, in one."""
        if not self._fits():
            return self._epoch_in_torch(update, size)
        samples = self._tables().size
        order = np.arange(samples) if size is None else self._generator.permutation(samples)
        return self._over(update, order, size or samples)

    def _epoch_in_torch(self, update: Update, size: int | None) -> Results:
        self._set_mode(training=True)
        parts: list[Results] = []
        for batch in self.rollout_buffer.get(size):
            if type(batch) in (RolloutBufferSamples, DictRolloutBufferSamples):  # a user's buffer may add fields
                legal = self._masked_update and self._masked_update.of_minibatch
                batch = RolloutBatch(*batch, None if legal is None else torch.as_tensor(legal, device=self.device))  # type: ignore[assignment]
            logs = self._logged(update, batch, None)
            parts.append({name: value.cpu().numpy()[None] for name, value in logs.items()})
            if has_stopped(parts[-1]):
                break
        return joined(parts)

    def _begin_update(self) -> None:
        self._update_learning_rate(self.policy.optimizer)
        if self._fits():
            self._tables().fill(self.rollout_buffer)

    def _record_update(self, logs: Results, **values: float) -> None:
        """The means of `logs` and then `values`, with the keys that all of SB3's on-policy algorithms have."""
        buffer, record = self.rollout_buffer, self.logger.record
        means = {name: sum(rows.tolist()) / len(rows) for name, rows in logs.items() if not name.startswith("_")}
        columns = (np.ravel(column).astype(np.float32, copy=False) for column in (buffer.values, buffer.returns))
        values["explained_variance"] = explained_variance(*columns)
        if (log_std := getattr(self.policy, "log_std", None)) is not None:
            values["std"] = float(np.exp(log_std.numpy(force=True)).mean())
        for name, value in (means | values).items():
            record(f"train/{name}", value)
        record("train/n_updates", self._n_updates, exclude="tensorboard")


def has_stopped(results: Results) -> bool:
    return STOP in results and bool(results[STOP][-1])


def standardised(advantages: torch.Tensor) -> torch.Tensor:
    return (advantages - advantages.mean()) / (advantages.std() + 1e-8) if len(advantages) > 1 else advantages
