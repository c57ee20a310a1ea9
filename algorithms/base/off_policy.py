"""Acting on a tape, and storing, for SB3's off-policy algorithms."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple, cast, get_args

import numpy as np
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.preprocessing import get_action_dim, get_obs_shape, is_image_space
from stable_baselines3.common.type_aliases import RolloutReturn, TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.vec_env import VecEnv

from rlathlon.algorithms.base.callbacks import watches_steps
from rlathlon.algorithms.base.compiled import CompiledAlgorithm
from rlathlon.algorithms.base.constraints import Constraint
from rlathlon.algorithms.base.fitting_spaces import SpacesError
from rlathlon.algorithms.base.stock import OFF_POLICY
from rlathlon.algorithms.base.stored_files import read_replay
from rlathlon.algorithms.binding.acting import as_rows, bounds_fitter
from rlathlon.algorithms.binding.inputs import Observations, parts_of
from rlathlon.algorithms.binding.limits import passed_over, require_not_overridden
from rlathlon.algorithms.binding.sde import Exploration
from rlathlon.algorithms.buffers.experience import Transitions, as_observed_in, each_part, fill
from rlathlon.algorithms.buffers.frame_replay import frame_buffer, image_keys
from rlathlon.algorithms.buffers.hindsight import cut_episodes
from rlathlon.algorithms.buffers.priorities import Priorities
from rlathlon.algorithms.buffers.replay import require_plain_replay
from rlathlon.algorithms.loops.mirroring import mirrored
from rlathlon.common.vec_env import fastest_step
from rlathlon.tape.errors import UnsupportedError
from rlathlon.tape.taped import Taped
from rlathlon.tape.tracing.trace import Function

_FOR_FRAMES = object()  # with this as its buffer, SB3 chooses the class, but reserves no room for whole stacks


class _Player(NamedTuple):
    seen: Observations
    taped: Taped
    stretch: Any  # for continuous actions, from [-1, 1] to their bounds
    exploration: Exploration | None


def _shapes(space: spaces.Space[Any]) -> list[Any]:
    return [part.shape for part in parts_of(space).values()]


def _exploring_actions(policy: Any, observations: Any) -> Any:
    return policy._predict(observations, deterministic=False)


class CompiledOffPolicy(CompiledAlgorithm, OffPolicyAlgorithm):
    abilities = replace(OFF_POLICY, takes_recorded_data=True, can_start_over=True)
    replay_buffer: ReplayBuffer
    random_shift = 0
    offline = False  # see `preload`
    bc_alpha: float | None = None
    cql_alpha: float | None = None
    _constraint: Constraint = "none"
    _acting_output = staticmethod(_exploring_actions)

    def _require_fit(self) -> None:
        super()._require_fit()
        require_not_overridden(self, "_sample_action", "_store_transition", "_update_info_buffer", "predict")
        require_not_overridden(self.policy, "predict", "obs_to_tensor", "scale_action", "unscale_action")
        require_plain_replay(self.replay_buffer, self._vec_normalize_env, or_hindsight=True)

    def _bound_objects(self) -> tuple[object, ...]:
        return self.policy, self.eager, self.replay_buffer, self._vec_normalize_env, self.n_envs

    def _player(self) -> _Player:
        def make() -> _Player:
            seen, space = Observations(self.observation_space, self.n_envs), self.action_space
            function: Function = partial(as_rows, self._acting_output, self.policy, seen.tensors)
            if exploration := self._exploration(getattr(self.policy, "actor", None)):
                function = exploration.acting(function)
            stretch = bounds_fitter(space, is_squashed=True) if isinstance(space, spaces.Box) else None
            return _Player(seen, self._new_tape(function, training=False), stretch, exploration)

        return self._binding.kept.get("player") or self._kept("player", make)

    def _acting_tape(self) -> Taped:
        return self._player().taped

    @mirrored
    def _act(self, observations: Any, noise: ActionNoise | None) -> tuple[np.ndarray, np.ndarray]:
        """The actions for the environments, and the same as the replay buffer keeps them."""
        seen, taped, stretch, _ = self._player()
        seen.put(observations)
        rows = self._with_noise(taped(self._generator)["rows"], noise)
        return stretch(rows), rows

    def _with_noise(self, rows: np.ndarray, noise: ActionNoise | None) -> np.ndarray:
        """A new array."""
        if noise is None:
            return rows.copy()
        noisy = rows.reshape(-1, *self.action_space.shape or ()) + noise()
        return np.minimum(np.maximum(noisy, -1), 1).astype(np.float32).reshape(rows.shape)  # type: ignore[no-any-return]

    def _setup_model(self) -> None:
        space = self.observation_space
        if self.random_shift < 0 or (self.random_shift and not image_keys(space)):
            raise ValueError("random_shift takes a number of pixels, and needs images as observations")
        shapes = [(space if key is None else space[key]).shape for key in image_keys(space)]  # type: ignore[index]
        if self.random_shift and any(shape and shape[0] != min(shape) for shape in shapes):
            raise ValueError("random_shift needs images with their channels first")
        if (
            (normalizer := self._vec_normalize_env) is not None
            and _shapes(normalizer.observation_space) != _shapes(space)
            and image_keys(space)
        ):
            raise SpacesError("VecNormalize has these pictures in another shape than replay needs. Drop `normalize`.")
        n_step = {"n_steps": self.n_steps, "gamma": self.gamma}.items()
        if (
            self.n_steps > 1
            and self.replay_buffer_class is NStepReplayBuffer
            and n_step <= self.replay_buffer_kwargs.items()
        ):
            # A loaded model names the buffer that SB3 chose for it, and SB3 would warn that `n_steps` is ignored.
            self.replay_buffer_class = None
        is_stock = (
            self.replay_buffer_class in (None, ReplayBuffer, NStepReplayBuffer) and not self.optimize_memory_usage
        )
        if cast(object, self.replay_buffer) is None and is_image_space(space) and is_stock:
            self.replay_buffer = cast(Any, _FOR_FRAMES)
        super()._setup_model()

    def _complete_buffers(self) -> None:
        if cast(object, self.replay_buffer) is _FOR_FRAMES:
            assert self.replay_buffer_class is not None
            assert isinstance(self.observation_space, spaces.Box)
            self.replay_buffer = frame_buffer(
                self.replay_buffer_class, self.buffer_size, self.observation_space, self.action_space,
                device=self.device, n_envs=self.n_envs, **self.replay_buffer_kwargs,
            )  # fmt: skip

    def _setup_learn(
        self, total_timesteps: int, callback: Any = None, reset_num_timesteps: bool = True, *args: Any, **kwargs: Any
    ) -> tuple[int, BaseCallback]:
        if reset_num_timesteps or self._last_obs is None:
            cut_episodes(self.replay_buffer)
        return super()._setup_learn(total_timesteps, callback, reset_num_timesteps, *args, **kwargs)

    def preload(
        self, data: Transitions | Iterable[Any], *, offline: bool = False, constraint: Constraint = "usual"
    ) -> None:
        """Put recorded episodes into the replay buffer.

        :param data: A Minari dataset, or a list of `Episode`s.
        :param offline: Make `learn` use the data alone. It still counts steps, which drive the updates and the
            schedules.
        :param constraint: What holds an offline learner to the data's actions. "usual" sets `cql_alpha` or `bc_alpha`,
            unless the model has one of them. "none" adds nothing. "cloning" only imitates, and ignores the rewards.
        :raises ValueError: If the data does not fit the model.
        """
        constraint = self.constraint_in_effect(constraint, offline=offline)
        if obstacle := self._obstacle_to_preloading():
            raise ValueError(f"preload cannot be combined with {obstacle}")
        self._insist_on_plain_replay("preload")
        data = data if isinstance(data, Transitions) else Transitions.of(list(data))
        space, normalizer = self.action_space, self._vec_normalize_env
        seen = as_observed_in(self.observation_space, data.observations)
        after = as_observed_in(self.observation_space, data.next_observations)
        actions = data.actions.reshape(len(data.actions), -1)
        if isinstance(space, spaces.Box) and actions.shape[1] == space.low.size:
            actions = np.clip(self.policy.scale_action(actions.reshape(-1, *space.shape)), -1, 1)
        elif not (actions.shape[1] == 1 and all(map(space.contains, np.unique(actions)))):
            raise ValueError(f"the data's actions do not lie in {space}")
        if not np.isfinite(data.rewards).all():
            raise ValueError("the data has a reward that is NaN or infinite")
        if offline and normalizer is not None and (normalizer.norm_reward or isinstance(seen, dict)):
            raise ValueError("offline, VecNormalize can scale only arrays of observations; set norm_reward to false")
        fill(self.replay_buffer, data._replace(observations=seen, actions=actions, next_observations=after))
        Priorities.forget(self.replay_buffer)
        self._observe_inputs(seen)
        if normalizer is not None and normalizer.norm_obs and not isinstance(normalizer.obs_rms, dict):
            normalizer.obs_rms.update(seen)
        if offline:
            self.offline, self.learning_starts, self._constraint = True, 0, constraint

    def constraint_in_effect(self, asked: Constraint, *, offline: bool) -> Constraint:
        """What `preload` adds to the model's own settings. Raises ValueError."""
        if asked not in get_args(Constraint) or (asked != "usual" and not offline):
            raise ValueError("constraint is 'usual', 'none' or 'cloning', and is for offline learning only")
        has_own_weight = self.bc_alpha is not None or self.cql_alpha is not None
        if has_own_weight and asked != "usual":
            raise ValueError(f"the constraint '{asked}' contradicts bc_alpha or cql_alpha; remove one of the two")
        has_own_train = self._has_own_update() or passed_over(self, ["train"]) is not None
        if has_own_train and asked == "cloning":
            raise ValueError(f"cloning would have no effect on {type(self).__name__}'s own train")
        return asked if offline and not (has_own_weight or has_own_train) else "none"

    def load_replay_buffer(self, path: Any, truncate_last_traj: bool = True) -> None:
        """Raises ValueError for one from other spaces, whose rows the kernels would read past."""
        loaded, shapes = read_replay(path), (get_obs_shape(self.observation_space), get_action_dim(self.action_space))
        if not isinstance(loaded, ReplayBuffer) or (loaded.obs_shape, loaded.action_dim) != shapes:
            raise ValueError(f"{path} holds no replay with observations and actions of the same shape as this model's")
        if isinstance(loaded, HerReplayBuffer):
            if self.env is None:
                raise ValueError("hindsight replay needs the environment; give it to load, or call set_env")
            loaded.set_env(self.env)
            if truncate_last_traj:
                loaded.truncate_last_trajectory()
        self.replay_buffer, loaded.device = loaded, self.device

    def _obstacle_to_preloading(self) -> str | None:
        return None

    def forget_replay(self) -> None:
        """Empty the replay buffer, as a curriculum may between two phases."""
        self.replay_buffer.reset()
        if isinstance(buffer := self.replay_buffer, HerReplayBuffer):  # its `reset` leaves the episodes on record
            buffer.ep_length[:] = buffer.ep_start[:] = buffer._current_ep_start[:] = 0
        Priorities.forget(self.replay_buffer)

    def restart_exploration(self) -> None:
        """For those that explore in another way than by their first random steps."""

    def _observe_inputs(self, observations: Any) -> None:
        """For a policy that keeps their moments."""

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "offline", "_constraint"]

    def _pass_steps(self, callback: BaseCallback, train_freq: TrainFreq) -> RolloutReturn:
        callback.on_rollout_start()
        for _ in range(train_freq.frequency):
            self.num_timesteps += self.n_envs
            self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
            self._on_step()
            if watches_steps(callback) and not callback.on_step():
                return RolloutReturn(0, 0, continue_training=False)
        callback.on_rollout_end()
        return RolloutReturn(train_freq.frequency * self.n_envs, 0, continue_training=True)

    def _insist_on_plain_replay(self, feature: str) -> None:
        try:
            require_plain_replay(self.replay_buffer, self._vec_normalize_env)
        except UnsupportedError as obstacle:
            raise ValueError(f"{feature} needs SB3's plain replay buffer, but {obstacle}") from None

    def _compiled_rounds(
        self, env: VecEnv, callback: BaseCallback, frequency: int, noise: ActionNoise | None, log_interval: int | None
    ) -> int | None:
        """Take this rollout's steps, and perhaps whole rounds before them. Returns how many episodes have ended.

        None if it has done nothing.
        """
        return None

    @mirrored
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
        if self.offline:
            return self._pass_steps(callback, train_freq)
        by_episode, n_envs = train_freq.unit is TrainFrequencyUnit.EPISODE, env.num_envs
        is_valid = train_freq.frequency > 0 and not (by_episode and n_envs > 1)  # SB3 explains the others
        is_valid = is_valid and replay_buffer is self.replay_buffer and n_envs == self.n_envs
        if not (is_valid and self._start_rollout(callback)):
            return super().collect_rollouts(
                env, callback, train_freq, replay_buffer, action_noise, learning_starts, log_interval
            )

        step_env, watched, steps, episodes = fastest_step(env), watches_steps(callback), 0, 0
        exploration = self._player().exploration
        random_until = 0 if exploration and self.use_sde_at_warmup else learning_starts
        if not (watched or by_episode) and self.num_timesteps >= learning_starts:
            ended = self._compiled_rounds(env, callback, train_freq.frequency, action_noise, log_interval)
            steps, episodes = (0, 0) if ended is None else (train_freq.frequency, ended)
        while (episodes if by_episode else steps) < train_freq.frequency:
            if exploration:
                exploration.before_step(steps, self.sde_sample_freq, self._generator)
            if self.num_timesteps < random_until:
                actions, buffer_actions = self._sample_action(learning_starts, action_noise, n_envs)
            else:
                actions, buffer_actions = self._act(self._last_obs, action_noise)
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
                self._store_mid_episode(buffer_actions, new_obs, rewards, infos)
            self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
            self._on_step()
            if any_ended:
                episodes += self._close_episodes(dones, action_noise, log_interval)
        callback.on_rollout_end()
        return RolloutReturn(steps * n_envs, episodes, continue_training=True)

    @mirrored
    def _store_mid_episode(self, actions: np.ndarray, new_obs: Any, rewards: np.ndarray, infos: Any) -> None:
        """SB3's `_store_transition` and `add`, for a step at which no episode ends. The buffer gets raw values."""
        buffer, normalizer = self.replay_buffer, self._vec_normalize_env
        before: Any
        if normalizer is None:
            before, after = self._last_obs, new_obs
            self._last_original_obs = before
        else:
            before, after, rewards = self._last_original_obs, normalizer.old_obs, normalizer.old_reward
            self._last_original_obs = after = each_part(np.copy, after)
        self._last_obs = new_obs
        if isinstance(before, dict):
            cast(Any, buffer).add(before.copy(), after.copy(), actions, rewards, np.zeros(len(rewards), bool), infos)
            return
        if before.ndim != len(buffer.observations.shape) - 1:  # Discrete observations are stored as vectors
            before, after = before[:, None], after[:, None]
        position = buffer.pos
        buffer.observations[position], buffer.next_observations[position] = before, after
        buffer.actions[position], buffer.rewards[position] = actions.reshape(len(rewards), -1), rewards
        buffer.dones[position] = buffer.timeouts[position] = 0
        buffer.pos = (position + 1) % buffer.buffer_size
        buffer.full = buffer.full or buffer.pos == 0

    def _close_episodes(self, dones: np.ndarray, action_noise: ActionNoise | None, log_interval: int | None) -> int:
        ended = dones.nonzero()[0].tolist()
        for index in ended:
            self._episode_num += 1
            if action_noise is not None:
                action_noise.reset(**({"indices": [index]} if len(dones) > 1 else {}))
            if log_interval is not None and self._episode_num % log_interval == 0:
                self.dump_logs()
        return len(ended)
