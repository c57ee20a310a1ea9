"""Rollouts on a tape, for SB3's on-policy algorithms."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import DictRolloutBuffer, RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.utils import obs_as_tensor
from stable_baselines3.common.vec_env import VecEnv

from rlathlon.algorithms.base.callbacks import watches_steps
from rlathlon.algorithms.base.compiled import CompiledAlgorithm
from rlathlon.algorithms.base.normalized_rollouts import store_rollouts_as_floats
from rlathlon.algorithms.binding.acting import NO_ROWS, action_choices, as_rows, bounds_fitter
from rlathlon.algorithms.binding.inputs import Observations, is_large, parts_of
from rlathlon.algorithms.binding.limits import require_not_overridden, require_stock
from rlathlon.algorithms.binding.sde import Exploration
from rlathlon.algorithms.kernels.advantages import explained_variance, generalized_advantages
from rlathlon.algorithms.loops.mirroring import mirrored
from rlathlon.algorithms.loops.rollouts import CutOff, compiled_rollout, cut_off_by_time_limit, prepare_rollouts
from rlathlon.algorithms.masking.masks import MaskReader
from rlathlon.algorithms.masking.torch_masks import masked_logits
from rlathlon.common.jit import precompile
from rlathlon.common.vec_env import fastest_step
from rlathlon.tape.taped import Results, Taped
from rlathlon.tape.tracing.trace import Function

_VALUE_BATCH = 128  # small enough for the activations to stay in the cache


class Player(NamedTuple):
    """Draws one step's actions, for what has been put into `seen` and `legal`."""

    seen: Observations
    legal: np.ndarray  # with no masks, it has no columns
    taped: Taped
    for_env: Callable[[np.ndarray], np.ndarray]  # from the tape's rows
    exploration: Exploration | None


@torch.no_grad()
def _draw_actions(
    policy: ActorCriticPolicy, observations: Any, legal: torch.Tensor | None, with_values: bool
) -> dict[str, torch.Tensor]:
    with masked_logits(policy, legal):
        actions, values, log_probs = policy(observations)
    drawn = {"actions": actions.reshape(len(actions), -1), "log_probs": log_probs}
    return drawn | {"values": values.flatten()} if with_values else drawn


def _predict_values(policy: ActorCriticPolicy, observations: Any) -> torch.Tensor:
    return policy.predict_values(observations)


class CompiledOnPolicy(CompiledAlgorithm, OnPolicyAlgorithm):
    _read_masks: MaskReader | None = None
    _stock_buffers: tuple[type, type] = RolloutBuffer, DictRolloutBuffer

    def _require_fit(self) -> None:
        super()._require_fit()
        require_not_overridden(self, "_update_info_buffer")
        require_not_overridden(self.policy, "obs_to_tensor", "unscale_action")
        is_dict = isinstance(self.observation_space, spaces.Dict)
        require_stock(self.rollout_buffer, self._stock_buffers[is_dict], "rollout buffer")

    def _bound_objects(self) -> tuple[object, ...]:
        return *super()._bound_objects(), self.policy.optimizer, self.rollout_buffer

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        store_rollouts_as_floats(self)
        return super()._setup_learn(*args, **kwargs)

    def _mask_width(self) -> int:
        return 0 if self._read_masks is None else int(action_choices(self.action_space).sum())

    def _acting_tape(self) -> Taped:
        self._trace_values()
        return self._player().taped

    def _prepare_loops(self, env: VecEnv) -> None:
        prepare_rollouts(env)

    def _values_while_acting(self) -> bool:
        """A small critic is quicker on the whole rollout at once. One for pictures shares the actor's costly layers."""
        return is_large(self.observation_space)

    def _values_at_once(self) -> int:
        return self.n_envs if self._values_while_acting() else min(_VALUE_BATCH, (self.n_steps + 1) * self.n_envs)

    def _trace_values(self) -> None:
        self._value_tape(self._values_at_once())[1].obstacle()

    def _acting_function(self, observations: Any, legal: torch.Tensor | None) -> Function:
        """It gives `actions` and `log_probs`, and with `_values_while_acting` the `values`."""
        return partial(_draw_actions, self.policy, observations, legal, self._values_while_acting())

    @mirrored
    def _stepper(self, player: Player, generator: np.random.Generator) -> Callable[[int], Results]:
        """For one rollout: what acts, given the step's number."""
        taped, exploration = player.taped, player.exploration
        values = self.rollout_buffer.values if self._values_while_acting() else None

        def act(step: int) -> Results:
            if exploration is not None:
                exploration.before_step(step, self.sde_sample_freq, self._generator)
            drawn = taped(generator)
            if values is not None:
                values[step] = drawn["values"]
            return drawn

        return act

    def _player(self) -> Player:
        def make() -> Player:
            seen, legal = Observations(self.observation_space, self.n_envs), np.ones((self.n_envs, width), bool)
            function = self._acting_function(seen.tensors, torch.from_numpy(legal) if width else None)
            if exploration := self._exploration(self.policy):
                function = exploration.acting(function)
            column = np.empty(0, np.float32)
            precompile(
                partial(generalized_advantages, NO_ROWS, NO_ROWS, NO_ROWS, column, np.empty(0, bool), 0.0, 0.0),
                partial(explained_variance, column, column),
            )
            return Player(seen, legal, self._new_tape(function, training=False), self._action_fitter(), exploration)

        return self._kept(("player", self.n_envs, width := self._mask_width()), make)

    def _action_fitter(self) -> Callable[[np.ndarray], np.ndarray]:
        space = self.action_space
        if isinstance(space, spaces.Box):
            return bounds_fitter(space, is_squashed=bool(self.policy.squash_output))
        if isinstance(space, spaces.Discrete):
            return lambda rows: rows.astype(np.int64).ravel()
        shape, dtype = (-1, *(space.shape or ())), np.float32 if isinstance(space, spaces.MultiBinary) else np.int64
        return lambda rows: rows.astype(dtype).reshape(shape)

    def _value_tape(self, rows: int) -> tuple[Observations, Taped]:
        def make() -> tuple[Observations, Taped]:
            seen = Observations(self.observation_space, rows)
            return seen, self._new_tape(partial(as_rows, _predict_values, self.policy, seen.tensors), training=False)

        return self._kept(("values", rows), make)

    def _values(self, batches: list[Any], rows: int) -> np.ndarray:
        """For these observations one after another, so many at a time. Each may have several leading axes."""
        seen, taped = self._value_tape(rows)
        tables = {
            key: np.concatenate([np.reshape(parts_of(batch)[key], (-1, *array.shape[1:])) for batch in batches])
            for key, array in seen.arrays.items()
        }
        values = np.empty(len(next(iter(tables.values()))), np.float32)
        for start in range(0, len(values), rows):
            count = min(rows, len(values) - start)
            for key, table in tables.items():
                seen.arrays[key][:count] = table[start : start + count]
            values[start : start + count] = taped(self._generator)["rows"][:count, 0]
        return values

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        rollout_buffer.reset()
        if rollout_buffer is self.rollout_buffer and env.num_envs == self.n_envs and self._start_rollout(callback):
            with nullcontext() if watches_steps(callback) else self._binding.lull:
                last_step = self._collect_on_a_tape(env, callback, rollout_buffer, n_rollout_steps)
            if last_step is not None:
                callback.update_locals(last_step)
                callback.on_rollout_end()
            return last_step is not None
        return self._collect_in_torch(env, callback, rollout_buffer, n_rollout_steps)

    def _collect_in_torch(self, env: VecEnv, callback: BaseCallback, buffer: RolloutBuffer, steps: int) -> bool:
        return super().collect_rollouts(env, callback, buffer, steps)

    def _collect_on_a_tape(
        self, env: VecEnv, callback: BaseCallback, buffer: RolloutBuffer, steps: int
    ) -> dict[str, Any] | None:
        """Returns the variables for the callback's `on_rollout_end`, or None if it has said stop."""
        buffer.episode_starts[0] = self._last_episode_starts
        collected, player = None, self._player()
        cast(Any, buffer).action_masks = np.empty((steps, *player.legal.shape), bool)
        callback.update_locals({"env": env, "rollout_buffer": buffer, "n_rollout_steps": steps})
        if self._read_masks is None and steps == buffer.buffer_size and not watches_steps(callback):
            collected = compiled_rollout(self, env, player, self._stepper(player, self._generator))
        if (collected := collected or self._step_by_step(env, callback, buffer, steps)) is None:
            return None
        last_step, cut_off = collected
        return last_step | {"n_steps": steps, "values": torch.from_numpy(self._estimate_returns(cut_off)[:, None])}

    def _step_by_step(
        self, env: VecEnv, callback: BaseCallback, buffer: RolloutBuffer, steps: int
    ) -> tuple[dict[str, Any], CutOff] | None:
        """What `compiled_rollout` does, with room for callbacks, masks and observations in parts."""
        n_envs, watched, read_masks = env.num_envs, watches_steps(callback), self._read_masks
        seen, legal, taped, for_env, exploration = player = self._player()
        generator = self._generator if watched or exploration else taped.drawing_ahead(self._generator, steps)
        act, step_env = self._stepper(player, generator), fastest_step(env)
        masks, cut_off = cast(Any, buffer).action_masks, CutOff()
        # SB3 stores a Discrete observation as a vector.
        stored = {key: part.reshape(-1, *seen.arrays[key].shape) for key, part in parts_of(buffer.observations).items()}
        only, all_actions, log_probs, all_rewards = stored.get(None), buffer.actions, buffer.log_probs, buffer.rewards

        for step in range(steps):
            seen.put(observations := self._last_obs)
            if only is not None:
                only[step] = observations
            else:
                for key, table in stored.items():
                    table[step] = observations[key]  # type: ignore[index]
            if read_masks is not None:
                masks[step] = legal[...] = read_masks()
            drawn = act(step)
            all_actions[step], log_probs[step] = drawn["actions"], drawn["log_probs"]
            new_obs, rewards, dones, infos = step_env(clipped_actions := for_env(drawn["actions"]))
            self.num_timesteps += n_envs
            if watched:
                callback.update_locals(self._acting_locals(step, clipped_actions))
                callback.update_locals({"new_obs": new_obs, "rewards": rewards, "dones": dones, "infos": infos})
                if not callback.on_step():
                    return None
            all_rewards[step] = rewards
            if any(dones.tolist()):
                self._update_info_buffer(infos, dones)
                buffer.episode_starts[step + 1 : step + 2] = dones
                cut_off += [(step, index, final) for index, final in cut_off_by_time_limit(dones, infos)]
            self._last_obs, self._last_episode_starts = new_obs, dones  # type: ignore[assignment]
        return {"new_obs": new_obs, "rewards": rewards, "dones": dones, "infos": infos}, cut_off

    def _acting_locals(self, step: int, clipped_actions: np.ndarray) -> dict[str, Any]:
        """The variables of SB3's own loop that callbacks read, with the buffer as far filled as it is there."""
        buffer, observations = self.rollout_buffer, cast(Any, self._last_obs)
        buffer.values[step], buffer.pos = (values := self._values_now(step)), step
        return {
            "n_steps": step,
            "obs_tensor": obs_as_tensor(observations, self.device),
            "actions": buffer.actions[step].reshape(clipped_actions.shape),
            "clipped_actions": clipped_actions,
            "values": torch.from_numpy(values[:, None]),
            "log_probs": torch.from_numpy(buffer.log_probs[step]),
        }

    def _values_now(self, step: int) -> np.ndarray:
        if self._values_while_acting():
            return np.array(self.rollout_buffer.values[step])
        return self._values([self._last_obs], self.n_envs)

    def _rollout_values(self, cut_off: CutOff) -> np.ndarray:
        """Of the buffer's observations, then of the latest, and then of those at which episodes were cut off."""
        buffer, later = self.rollout_buffer, [self._last_obs, *(final for _, _, final in cut_off)]
        if self._values_while_acting():
            return np.concatenate([buffer.values.ravel(), self._values(later, self._values_at_once())])
        return self._values([buffer.observations, *later], self._values_at_once())

    def _estimate_returns(self, cut_off: CutOff) -> np.ndarray:
        """Fill in the buffer's values, advantages and returns. Returns the values of the latest observations."""
        buffer = self.rollout_buffer
        size, values = buffer.rewards.size, self._rollout_values(cut_off)
        buffer.values, last_values = values[:size].reshape(buffer.rewards.shape), values[size : size + self.n_envs]
        if cut_off:
            steps, envs, _ = zip(*cut_off, strict=True)
            buffer.rewards[steps, envs] += self.gamma * values[size + self.n_envs :]
        starts, gamma = np.asarray(self._last_episode_starts, bool), float(buffer.gamma)
        buffer.advantages = generalized_advantages(
            buffer.rewards, buffer.values, buffer.episode_starts, last_values, starts, gamma, float(buffer.gae_lambda)
        )
        buffer.returns = buffer.advantages + buffer.values
        buffer.pos, buffer.full = buffer.buffer_size, True
        return last_values
