"""Passes over a rollout in minibatches, for the on-policy learners."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.type_aliases import DictRolloutBufferSamples, RolloutBufferSamples

from rlathlon.algorithms.base.losses import Terms
from rlathlon.algorithms.base.on_policy import CompiledOnPolicy
from rlathlon.algorithms.buffers.rollouts import RolloutBatch, RolloutTables
from rlathlon.algorithms.kernels.advantages import explained_variance
from rlathlon.algorithms.masking.torch_masks import masked_logits
from rlathlon.tape.lowering.program import STOP
from rlathlon.tape.taped import Results, Taped, joined

Update = Callable[[RolloutBatch, torch.Tensor], None]  # of a minibatch, and its indices in the rollout


class RolloutLearner(CompiledOnPolicy):
    def _tables(self) -> RolloutTables:
        return self._kept(("tables", self.rollout_buffer.buffer_size, self._mask_width()), self._new_tables)

    def _new_tables(self) -> RolloutTables:
        return RolloutTables(self.rollout_buffer, self._mask_width())

    def _on_minibatch(
        self, update: Update, take: Callable[[torch.Tensor], RolloutBatch], indices: torch.Tensor
    ) -> Terms:
        return self._masked(update, take(indices), indices)

    def _masked(self, update: Update, batch: Any, indices: torch.Tensor | None) -> Terms:
        with masked_logits(self.policy, getattr(batch, "action_masks", None)):
            return self._logged(update, batch, indices)

    def _minibatch_tape(self, update: Update, size: int) -> tuple[Taped, np.ndarray]:
        """With the indices that it reads."""

        def make() -> tuple[Taped, np.ndarray]:
            indices, take = torch.zeros(size, dtype=torch.int64), tables.taking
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
        order = np.arange(samples) if size is None else self._order(samples)
        return self._over(update, order, size or samples)

    def _epoch_in_torch(self, update: Update, size: int | None) -> Results:
        self._set_mode(training=True)
        parts: list[Results] = []
        for batch in self._batches_in_torch(size):
            logs = self._masked(update, batch, None)
            parts.append({name: value.cpu().numpy()[None] for name, value in logs.items()})
            if has_stopped(parts[-1]):
                break
        return joined(parts)

    def _batches_in_torch(self, size: int | None) -> Iterator[Any]:
        for batch in self.rollout_buffer.get(size):
            is_stock = type(batch) in (RolloutBufferSamples, DictRolloutBufferSamples)  # a user's buffer may add fields
            yield RolloutBatch(*batch) if is_stock else batch

    def _order(self, samples: int) -> np.ndarray:
        return self._generator.permutation(samples)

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
