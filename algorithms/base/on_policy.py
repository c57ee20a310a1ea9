"""Compiled rollouts for SB3's on-policy algorithms."""

import math
from functools import partial
from typing import Any, cast

import numpy as np
import torch
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.on_policy_algorithm import OnPolicyAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from rlathlon.algorithms.base.compiled import CompiledAlgorithm, watches_steps
from rlathlon.algorithms.base.normalized_rollouts import store_rollouts_as_floats
from rlathlon.algorithms.binding.actor_critic import CompiledActorCritic, Sampler
from rlathlon.algorithms.binding.limits import require_not_overridden, require_stock
from rlathlon.algorithms.kernels import actor_critic as kernels
from rlathlon.algorithms.kernels.actor_critic import EMPTY_ROLLOUT, Rollout
from rlathlon.algorithms.masking.masks import MaskReader
from rlathlon.common.vec_env import fastest_step


class CompiledOnPolicy(CompiledAlgorithm[CompiledActorCritic], OnPolicyAlgorithm):
    _read_masks: MaskReader | None = None

    def _compile(self) -> CompiledActorCritic:
        return self._compile_policy(only_critic_is_optimized=False)

    def _compile_policy(self, *, only_critic_is_optimized: bool) -> CompiledActorCritic:
        require_not_overridden(self, ["_update_info_buffer"], replaced=["collect_rollouts", "train"])
        compiled = CompiledActorCritic(self.policy, only_critic_is_optimized=only_critic_is_optimized)
        require_stock(self.rollout_buffer, RolloutBuffer, "rollout buffer")
        return compiled

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        store_rollouts_as_floats(self)
        return super()._setup_learn(*args, **kwargs)

    def _bound_objects(self) -> tuple[object, ...]:
        return self.policy, self.policy.optimizer, self.rollout_buffer

    def _record_update(self, compiled: CompiledActorCritic, rollout: Rollout, **values: float) -> None:
        """Log `values` under train/, with the keys that all of SB3's on-policy algorithms have."""
        values["explained_variance"] = kernels.explained_variance(rollout.values, rollout.returns)
        if len(compiled.log_std):
            values["std"] = sum(map(math.exp, compiled.log_std.tolist())) / len(compiled.log_std)
        for name, value in values.items():
            self.logger.record(f"train/{name}", value)
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")

    def _example_calls(self, compiled: CompiledActorCritic) -> "list[partial[Any]]":
        rows, column = EMPTY_ROLLOUT.features, EMPTY_ROLLOUT.values
        return [
            partial(compiled.sampler(np.random.default_rng(0), 0, 0).act, rows, 0),
            partial(kernels.predict_values, compiled.weights.flat, compiled.networks.critic, rows),
            partial(kernels.generalized_advantages, rows, rows, rows, column, np.empty(0, bool), 0.0, 0.0),
            partial(kernels.explained_variance, column, column),
        ]

    def collect_rollouts(
        self, env: VecEnv, callback: BaseCallback, rollout_buffer: RolloutBuffer, n_rollout_steps: int
    ) -> bool:
        rollout_buffer.reset()
        compiled = self._start_rollout(callback) if rollout_buffer is self.rollout_buffer else None
        if compiled is None:
            return self._collect_in_torch(env, callback, rollout_buffer, n_rollout_steps)
        return self._collect_compiled(compiled, env, callback, rollout_buffer, n_rollout_steps)

    def _collect_in_torch(self, env: VecEnv, callback: BaseCallback, buffer: RolloutBuffer, steps: int) -> bool:
        return super().collect_rollouts(env, callback, buffer, steps)

    def _collect_compiled(
        self, compiled: CompiledActorCritic, env: VecEnv, callback: BaseCallback, buffer: RolloutBuffer, steps: int
    ) -> bool:
        n_envs, watched, read_masks = env.num_envs, watches_steps(callback), self._read_masks
        sampler = compiled.sampler(self._generator, steps, n_envs, masked=read_masks is not None)
        cast(Any, buffer).action_masks = sampler.legal
        act, env_actions, encode, step_env = sampler.act, sampler.env_actions, compiled.encode, fastest_step(env)
        observations, all_rewards, episode_starts = buffer.observations, buffer.rewards, buffer.episode_starts
        if observations.ndim == 3 and observations.shape[2:] != env.observation_space.shape:
            observations = observations.reshape(steps, n_envs)  # SB3 stores a Discrete observation as a vector
        buffer.log_probs = sampler.log_probs
        episode_starts[0] = self._last_episode_starts
        cut_off: list[tuple[int, int, np.ndarray]] = []
        callback.update_locals({"env": env, "rollout_buffer": buffer, "n_rollout_steps": steps})

        for step in range(steps):
            observations[step] = self._last_obs
            if read_masks is not None:
                sampler.legal[step] = read_masks()
            act(encode(observations[step]), step)
            new_obs, rewards, dones, infos = step_env(env_actions[step])
            self.num_timesteps += n_envs
            if watched:
                callback.update_locals(self._acting_locals(compiled, sampler, step))
                callback.update_locals({"new_obs": new_obs, "rewards": rewards, "dones": dones, "infos": infos})
                if not callback.on_step():
                    return False
            all_rewards[step] = rewards
            if any(dones.tolist()):
                self._update_info_buffer(infos, dones)
                episode_starts[step + 1 : step + 2] = dones
                cut_off += [(step, index, final) for index, final in _cut_off_by_time_limit(dones, infos)]
            self._last_obs, self._last_episode_starts = new_obs, dones  # type: ignore[assignment]

        buffer.actions[:] = sampler.actions
        last_values = self._estimate_returns(compiled, cut_off)
        last_step = {"new_obs": new_obs, "rewards": rewards, "dones": dones, "infos": infos}
        callback.update_locals(last_step | {"n_steps": steps, "values": torch.from_numpy(last_values[:, None])})
        callback.on_rollout_end()
        return True

    def _acting_locals(self, compiled: CompiledActorCritic, sampler: Sampler, step: int) -> dict[str, Any]:
        """The variables of SB3's own loop that callbacks read, with the buffer as far filled as it is there."""
        buffer, clipped_actions = self.rollout_buffer, sampler.env_actions[step]
        values = compiled.values(buffer.observations[step])
        buffer.values[step], buffer.actions[step], buffer.pos = values, sampler.actions[step], step
        return {
            "n_steps": step,
            "obs_tensor": torch.as_tensor(self._last_obs),
            "actions": sampler.actions[step].reshape(clipped_actions.shape),
            "clipped_actions": clipped_actions,
            "values": torch.from_numpy(values[:, None]),
            "log_probs": torch.from_numpy(sampler.log_probs[step]),
        }

    def _estimate_returns(
        self, compiled: CompiledActorCritic, cut_off: list[tuple[int, int, np.ndarray]]
    ) -> np.ndarray:
        """Fill in the buffer's values, advantages and returns. Gives the values of the states after the rollout."""
        buffer = self.rollout_buffer
        if cut_off:
            steps, envs, final_observations = zip(*cut_off, strict=True)
            buffer.rewards[steps, envs] += self.gamma * compiled.values(np.array(final_observations))
        buffer.values = compiled.values(buffer.observations).reshape(buffer.rewards.shape)
        last_values = compiled.values(np.asarray(self._last_obs))
        starts, gamma = np.asarray(self._last_episode_starts, bool), float(buffer.gamma)
        buffer.advantages = kernels.generalized_advantages(
            buffer.rewards, buffer.values, buffer.episode_starts, last_values, starts, gamma, float(buffer.gae_lambda)
        )
        buffer.returns = buffer.advantages + buffer.values
        buffer.pos, buffer.full = buffer.buffer_size, True
        return last_values


def _cut_off_by_time_limit(dones: np.ndarray, infos: list[dict[str, Any]]) -> list[tuple[int, np.ndarray]]:
    """The environments whose episode was truncated, with their final observations: their value is bootstrapped."""
    cut_off = (index for index, info in enumerate(infos) if dones[index] and info.get("TimeLimit.truncated"))
    return [(index, last) for index in cut_off if (last := infos[index].get("terminal_observation")) is not None]
