"""PPO with an LSTM, and with action masks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import sb3_contrib
import torch
from sb3_contrib.common.recurrent.buffers import RecurrentDictRolloutBuffer, RecurrentRolloutBuffer
from sb3_contrib.common.recurrent.type_aliases import RNNStates

from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.base.losses import Terms
from rlathlon.algorithms.base.on_policy import Player
from rlathlon.algorithms.base.policy_gradient import PolicyGradient
from rlathlon.algorithms.base.stock import ON_POLICY
from rlathlon.algorithms.binding.inputs import Observations, parts_of, whole_of
from rlathlon.algorithms.binding.limits import require_not_overridden
from rlathlon.algorithms.binding.recurrent import our_sequences, require_traceable
from rlathlon.algorithms.buffers.rollouts import RolloutBatch, RolloutTables
from rlathlon.algorithms.buffers.sequences import STATES, SequenceTables, flat_states, with_states
from rlathlon.algorithms.masking.masks import legal_rows
from rlathlon.algorithms.masking.torch_masks import masked_logits
from rlathlon.algorithms.ppo import ClippedObjective
from rlathlon.tape.errors import UnsupportedError
from rlathlon.tape.taped import Results, Taped
from rlathlon.tape.tracing.trace import Function


class RecurrentPPO(ClippedObjective, sb3_contrib.RecurrentPPO):  # type: ignore[misc]
    """A drop-in replacement for `sb3_contrib.RecurrentPPO` that is compiled on a CPU.

    Override `loss` to change what it learns. A minibatch has no padding, so a loss needs no mask.

    :param use_masking: Take only legal actions in an environment that has `action_masks()`.
    """

    abilities = replace(ON_POLICY, rhythm=lambda model: ON_POLICY.rhythm(model)._replace(advantage_stride=0))
    policy: Any
    _last_lstm_states: Any
    _stock_buffers = RecurrentRolloutBuffer, RecurrentDictRolloutBuffer

    __init__ = extending(sb3_contrib.RecurrentPPO)(PolicyGradient.__init__)

    def _extend_policy(self) -> None:
        super()._extend_policy()
        try:
            require_not_overridden(self.policy, "_process_sequence")
        except UnsupportedError as obstacle:
            raise ValueError(f"{obstacle}, which our RecurrentPPO never calls. Use sb3-contrib's") from None

    def _require_fit(self) -> None:
        super()._require_fit()
        require_traceable(self.policy)

    # Acting.

    def _memory(self) -> tuple[torch.Tensor, torch.Tensor]:
        """What the acting tape works in: the four states, as in STATES, and where episodes start."""
        shape = len(STATES), *self._last_lstm_states.pi[0].shape
        return self._kept(("memory", shape), lambda: (torch.zeros(shape), torch.zeros(self.n_envs)))

    def _acting_function(self, observations: Any, legal: torch.Tensor | None) -> Function:
        return partial(_draw_actions, self.policy, observations, legal, *self._memory())

    def _stepper(self, player: Player, generator: np.random.Generator) -> Callable[[int], Results]:
        act, buffer, (states, starts) = super()._stepper(player, generator), self.rollout_buffer, self._memory()
        states.copy_(torch.stack([*self._last_lstm_states.pi, *self._last_lstm_states.vf]))
        self._last_lstm_states = _as_states(states)  # so they stay up to date
        live, is_start, stored = states.numpy(), starts.numpy(), [getattr(buffer, name) for name in STATES]

        def remembering(step: int) -> Results:
            is_start[:] = self._last_episode_starts
            for table, part in zip(stored, live, strict=True):
                table[step] = part
            return act(step)

        return remembering

    def _values_while_acting(self) -> bool:
        return True

    def _trace_values(self) -> None:
        for rows in (1, self.n_envs):
            self._valuer(rows)[-1].obstacle()

    def _valuer(self, rows: int) -> tuple[Observations, np.ndarray, Taped]:
        """With the observations and the critic's h and c that it reads."""

        def make() -> tuple[Observations, np.ndarray, Taped]:
            seen, states = Observations(self.observation_space, rows), self._memory()[0][2:, :, :rows].clone()
            function = partial(_predict_values, self.policy, seen.tensors, states)
            return seen, states.numpy(), self._new_tape(function, training=False)

        return self._kept(("valuer", rows), make)

    def _rollout_values(self, cut_off: list[tuple[int, int, Any]]) -> np.ndarray:
        """An episode that is cut off is valued with the critic's state after its last step."""
        buffer, live = self.rollout_buffer, self._memory()[0].numpy()[2:]

        def value(observations: Any, states: Any) -> np.ndarray:
            seen, given, taped = self._valuer(np.shape(states)[2])
            seen.put(observations)
            given[...] = states
            return taped(self._generator)["values"].copy()

        going_on = 1 - np.asarray(self._last_episode_starts, np.float32)[:, None]
        values = [buffer.values.ravel(), value(self._last_obs, live * going_on)]
        for step, env, final in cut_off:
            after = live if step + 1 == len(buffer.values) else [getattr(buffer, name)[step + 1] for name in STATES[2:]]
            values.append(value(final, np.asarray(after)[:, :, env : env + 1]))
        return np.concatenate(values)

    def _predict_legal(self, observation: Any, masks: Any, **others: Any) -> tuple[np.ndarray, Any]:
        legal = legal_rows(masks, (-1, self.policy.action_net.out_features))
        with masked_logits(self.policy, torch.as_tensor(legal, device=self.device)):
            return self.policy.predict(observation, **others)  # type: ignore[no-any-return]

    # Learning.

    def _new_tables(self) -> RolloutTables:
        return SequenceTables(self.rollout_buffer, self._mask_width())

    def _order(self, samples: int) -> np.ndarray:
        return np.roll(np.arange(samples), -self._generator.integers(samples))

    def _logged(self, update: Callable[..., None], *arguments: Any) -> Terms:
        with our_sequences(self.policy):
            return super()._logged(update, *arguments)

    def _evaluate_actions(self, batch: RolloutBatch, actions: torch.Tensor) -> Any:
        return self.policy.evaluate_actions(batch.observations, actions, batch.lstm_states, batch.episode_starts)

    @contextmanager
    def _masking_samples(self) -> Iterator[None]:
        """Our own minibatches bring their masks."""
        if self._read_masks is not None and self._leaves_training_to_sb3():
            raise ValueError("sb3-contrib's train knows no action masks. Override loss, or set use_masking=False")
        yield

    def _batches_in_torch(self, size: int | None) -> Iterator[Any]:
        buffer, samples = self.rollout_buffer, self.rollout_buffer.rewards.size
        states, flags = flat_states(buffer)
        order = np.roll(np.arange(samples), -np.random.randint(samples))  # as sb3-contrib draws it
        for rows in np.split(order, range(size or samples, samples, size or samples)):
            envs, steps = np.divmod(rows, buffer.buffer_size)
            seen = {key: buffer.to_torch(part[steps, envs]) for key, part in parts_of(buffer.observations).items()}
            tables = [buffer.actions, buffer.values, buffer.log_probs, buffer.advantages, buffer.returns]
            tables += [] if self._read_masks is None else [vars(buffer)["action_masks"]]
            batch = RolloutBatch(whole_of(seen), *(buffer.to_torch(table[steps, envs]) for table in tables))
            batch = batch._replace(actions=batch.actions.float())
            yield with_states(batch, buffer.to_torch(states[rows]), buffer.to_torch(flags[rows]))


def _as_states(states: torch.Tensor) -> RNNStates:
    return RNNStates((states[0], states[1]), (states[2], states[3]))


@torch.no_grad()
def _draw_actions(policy: Any, observations: Any, legal: Any, states: torch.Tensor, starts: torch.Tensor) -> Terms:
    with our_sequences(policy), masked_logits(policy, legal):
        actions, values, log_probs, after = policy(observations, _as_states(states), starts)
    states.copy_(torch.stack([*after.pi, *after.vf]))
    return {"actions": actions.reshape(len(actions), -1), "log_probs": log_probs, "values": values.flatten()}


@torch.no_grad()
def _predict_values(policy: Any, observations: Any, states: torch.Tensor) -> Terms:
    with our_sequences(policy):
        return {"values": policy.predict_values(observations, tuple(states), torch.zeros(states.shape[2])).flatten()}
