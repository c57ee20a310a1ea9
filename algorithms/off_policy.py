"""Compiled acting and storing for SB3's off-policy algorithms."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any, Protocol, TypeVar

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.vec_env import VecEnv

from rlathlon.algorithms.compiled import CompiledAlgorithm, CompiledPolicy, watches_steps
from rlathlon.algorithms.features import Encoder
from rlathlon.algorithms.frame_replay import ShiftingBuffer, frame_buffer, image_keys
from rlathlon.algorithms.kernels.replay import Batch, Scaling
from rlathlon.algorithms.replay import batch_sampler, require_plain_replay
from rlathlon.algorithms.support import UnsupportedError, require_not_overridden
from rlathlon.common.vec_env import fastest_step


class OffPolicyNetworks(CompiledPolicy, Protocol):
    @property
    def encode(self) -> Encoder: ...

    @property
    def scaling(self) -> Scaling: ...


Networks = TypeVar("Networks", bound=OffPolicyNetworks)


class CompiledOffPolicy(CompiledAlgorithm[Networks], OffPolicyAlgorithm):
    replay_buffer: ReplayBuffer
    random_shift = 0

    def _compile_networks(self) -> Networks:
        raise NotImplementedError

    def _act(
        self, networks: Networks, features: np.ndarray, noise: ActionNoise | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The actions for the environments, and the same as the replay buffer keeps them."""
        raise NotImplementedError

    def _compile(self) -> Networks:
        hooks = ["_sample_action", "_store_transition", "_update_info_buffer", "predict"]
        require_not_overridden(self, hooks, replaced=["collect_rollouts", "train", "_on_step"])
        networks = self._compile_networks()
        require_plain_replay(self.replay_buffer, self._vec_normalize_env)
        return networks

    def _bound_objects(self) -> tuple[object, ...]:
        return self.policy, self.replay_buffer, self._vec_normalize_env

    def _example_calls(self, compiled: Networks) -> "list[partial[Any]]":
        sample = batch_sampler(self.replay_buffer, self.gamma, self._vec_normalize_env, compiled.scaling)
        return [partial(sample, np.empty(0, np.int64))]

    def _batch_sampler(self, networks: Networks) -> Callable[[np.ndarray], Batch]:
        sample = batch_sampler(self.replay_buffer, self.gamma, self._vec_normalize_env, networks.scaling)
        return lambda slots: Batch._make(sample(slots))

    def _setup_model(self) -> None:
        space = self.observation_space
        if self.random_shift < 0 or (self.random_shift and not image_keys(space)):
            raise ValueError("random_shift takes a number of pixels, and needs images as observations")
        keeps_frames = (
            vars(self)["replay_buffer"] is None
            and is_image_space(space)
            and self.replay_buffer_class in (None, ReplayBuffer, NStepReplayBuffer)
            and not self.optimize_memory_usage
        )
        if keeps_frames:
            vars(self)["replay_buffer"] = ()  # SB3 then chooses the class, but reserves no room for whole stacks
        super()._setup_model()
        if keeps_frames:
            assert self.replay_buffer_class is not None
            assert isinstance(space, spaces.Box)
            self.replay_buffer = frame_buffer(
                self.replay_buffer_class, self.buffer_size, space, self.action_space,
                device=self.device, n_envs=self.n_envs, **self.replay_buffer_kwargs,
            )  # fmt: skip

    def _insist_on_plain_replay(self, feature: str) -> None:
        try:
            require_plain_replay(self.replay_buffer, self._vec_normalize_env)
        except UnsupportedError as obstacle:
            raise ValueError(f"{feature} needs SB3's plain replay buffer, but {obstacle}") from None

    @contextmanager
    def _sampling_from(self, stand_in: object) -> Iterator[None]:
        """For SB3's `train`, which calls the buffer's `sample` and nothing else."""
        buffer, vars(self)["replay_buffer"] = self.replay_buffer, stand_in
        try:
            yield
        finally:
            self.replay_buffer = buffer

    def _shifting_samples(self) -> AbstractContextManager[None]:
        buffer, pad = self.replay_buffer, self.random_shift
        return self._sampling_from(ShiftingBuffer(buffer, pad, self._generator) if pad else buffer)

    def collect_rollouts(
        self,
        env: VecEnv,
        callback: BaseCallback,
        train_freq: TrainFreq,
        replay_buffer: ReplayBuffer,
        action_noise: ActionNoise | None = None,
        learning_starts: int = 0,
        log_interval: int | None = None,
    ) -> RolloutReturn:
        by_episode, n_envs = train_freq.unit is TrainFrequencyUnit.EPISODE, env.num_envs
        is_valid = train_freq.frequency > 0 and not (by_episode and n_envs > 1)  # SB3 explains the others
        networks = self._start_rollout(callback) if is_valid and replay_buffer is self.replay_buffer else None
        if networks is None:
            return super().collect_rollouts(
                env, callback, train_freq, replay_buffer, action_noise, learning_starts, log_interval
            )

        step_env, watched, steps, episodes = fastest_step(env), watches_steps(callback), 0, 0
        while (episodes if by_episode else steps) < train_freq.frequency:
            if self.num_timesteps < learning_starts:
                actions, buffer_actions = self._sample_action(learning_starts, action_noise, n_envs)
            else:
                actions, buffer_actions = self._act(networks, networks.encode(self._last_obs), action_noise)
            new_obs, rewards, dones, infos = step_env(actions)
            self.num_timesteps += n_envs
            steps += 1
            if watched:
                callback.update_locals(locals() | {"num_collected_steps": steps, "num_collected_episodes": episodes})
                if not callback.on_step():
                    return RolloutReturn(steps * n_envs, episodes, continue_training=False)
            any_ended = any(dones.tolist())
            if any_ended:
                self._update_info_buffer(infos, dones)
                self._store_transition(replay_buffer, buffer_actions, new_obs, rewards, dones, infos)  # type: ignore[arg-type]
            else:
                self._store_mid_episode(buffer_actions, new_obs, rewards)
            self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
            self._on_step()
            if any_ended:
                episodes += self._close_episodes(dones, action_noise, log_interval)
        callback.on_rollout_end()
        return RolloutReturn(steps * n_envs, episodes, continue_training=True)

    def _store_mid_episode(self, actions: np.ndarray, new_obs: Any, rewards: np.ndarray) -> None:
        """SB3's `_store_transition` and `add`, for a step at which no episode ends. The buffer gets raw values."""
        buffer, normalizer = self.replay_buffer, self._vec_normalize_env
        before: Any
        if normalizer is None:
            before, after = self._last_obs, new_obs
            self._last_original_obs = before
        else:
            before, after, rewards = self._last_original_obs, normalizer.old_obs, normalizer.old_reward
            self._last_original_obs = after = after.copy()
        if before.ndim != buffer.observations.ndim - 1:  # Discrete observations are stored as vectors
            before, after = before[:, None], after[:, None]
        position = buffer.pos
        buffer.observations[position], buffer.next_observations[position] = before, after
        buffer.actions[position], buffer.rewards[position] = actions.reshape(len(rewards), -1), rewards
        buffer.dones[position] = buffer.timeouts[position] = 0
        buffer.pos = (position + 1) % buffer.buffer_size
        buffer.full = buffer.full or buffer.pos == 0
        self._last_obs = new_obs

    def _close_episodes(self, dones: np.ndarray, action_noise: ActionNoise | None, log_interval: int | None) -> int:
        ended = np.flatnonzero(dones).tolist()
        for index in ended:
            self._episode_num += 1
            if action_noise is not None:
                action_noise.reset(**({"indices": [index]} if len(dones) > 1 else {}))
            if log_interval is not None and self._episode_num % log_interval == 0:
                self.dump_logs()
        return len(ended)
