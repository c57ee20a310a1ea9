"""What OMPO and DARC share: SAC's actor, and a second environment whose steps are free."""

from dataclasses import replace
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common.base_class import maybe_make_env
from stable_baselines3.common.buffers import NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import RolloutReturn
from stable_baselines3.common.utils import check_for_correct_spaces
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from rlathlon.algorithms.binding.inputs import parts_of
from rlathlon.algorithms.buffers.experience import each_part
from rlathlon.algorithms.buffers.hindsight import cut_episodes
from rlathlon.algorithms.buffers.replay import ReplayBatch, require_plain_replay
from rlathlon.algorithms.sac import SAC
from rlathlon.common.info_keys import SOURCE_STEPS, TARGET_STEPS
from rlathlon.common.seeding import Role, derive_seed
from rlathlon.common.vec_env import fastest_step
from rlathlon.tape.errors import UnsupportedError

_UNITS = ("step", "episode")


class TwoDomains(SAC):
    """`env` is the target. Budgets, schedules, callbacks and episode statistics know its steps only."""

    abilities = replace(SAC.abilities, takes_recorded_data=False)
    source_env: Any = None
    source_ratio: int
    source_unit: str
    source_steps = 0
    source_buffer: ReplayBuffer | None = None  # without one, the source's transitions join the target's
    _source_obs: Any = None
    _companions: tuple[str, ...] = ("source_buffer",)  # saved with the replay buffer, and not in the zip

    def _keeps_source_apart(self) -> bool:
        raise NotImplementedError

    def _setup_model(self) -> None:
        name, space = type(self).__name__, self.observation_space
        if not all(isinstance(part, spaces.Box) and len(part.shape) == 1 for part in parts_of(space).values()):
            raise ValueError(f"{name} needs a vector of numbers as its observation, or a Dict of them, not {space}")
        if self.n_steps != 1 or self.use_sde:
            raise ValueError(f"{name} works on single steps of a Gaussian policy: leave n_steps and use_sde alone")
        if self.source_unit not in _UNITS or self.source_ratio < 1:
            raise ValueError("source_ratio is a count from 1, and source_unit is 'step' or 'episode'")
        super()._setup_model()
        self._check_replay()
        if self.source_env is not None:
            self.set_source_env(self.source_env)
        self._link_source_buffer()

    def _check_replay(self) -> None:
        name = type(self).__name__
        if isinstance(self.replay_buffer, NStepReplayBuffer):
            raise ValueError(f"{name} works on single steps: remove NStepReplayBuffer as the replay_buffer_class")
        try:
            require_plain_replay(self.replay_buffer, self._vec_normalize_env, or_hindsight=True)
        except UnsupportedError as obstacle:
            raise ValueError(f"{name} needs SB3's plain replay buffer or HerReplayBuffer, but {obstacle}") from None

    def _link_source_buffer(self) -> None:
        """It is of the same kind as the target's. In hindsight, its rewards are those that the source computes."""
        if self.source_buffer is None and self._keeps_source_apart():
            kind: Any = type(self.replay_buffer)
            arguments = self.replay_buffer_kwargs | ({"env": None} if issubclass(kind, HerReplayBuffer) else {})
            both_spaces = self.observation_space, self.action_space
            self.source_buffer = kind(
                self.buffer_size, *both_spaces, device=self.device, n_envs=self.n_envs, **arguments
            )
        if isinstance(self.source_buffer, HerReplayBuffer):
            self.source_buffer.env = self.source_env

    def set_source_env(self, source_env: Any) -> None:
        """Like `env`, it may be an id, a Gymnasium environment or a VecEnv. `load` takes it as `source_env=`."""
        source = self._wrap_env(maybe_make_env(source_env, self.verbose), self.verbose)
        check_for_correct_spaces(source, self.observation_space, self.action_space)
        if source.num_envs != self.n_envs:
            raise ValueError(f"source_env has {source.num_envs} environments and env {self.n_envs}; make them equal")
        if unwrap_vec_normalize(source) is not None:
            raise ValueError("source_env is scaled by env's VecNormalize, so give it without one of its own")
        if self.seed is not None:
            source.seed(derive_seed(self.seed, Role.SOURCE_ENV))
        self.source_env, self._source_obs = source, None
        self._link_source_buffer()

    def _setup_learn(
        self, total_timesteps: int, callback: Any = None, reset_num_timesteps: bool = True, *args: Any, **kwargs: Any
    ) -> tuple[int, BaseCallback]:
        if self.source_env is None and (self.abilities.needs_source or self.source_steps):
            raise ValueError(f"this {type(self).__name__} learns from a source too: give source_env=, as you give env=")
        resets_target = reset_num_timesteps or self._last_obs is None
        if self.source_env is not None and (resets_target or self._source_obs is None):
            cut_episodes(self.source_buffer)
            self._source_obs = _plain(self.source_env.reset())
        if reset_num_timesteps:
            self.source_steps = 0
        return super()._setup_learn(total_timesteps, callback, reset_num_timesteps, *args, **kwargs)

    def collect_rollouts(self, env: VecEnv, *args: Any, **kwargs: Any) -> RolloutReturn:
        collected = super().collect_rollouts(env, *args, **kwargs)
        if self.source_env is not None and collected.continue_training:
            by_episode = self.source_unit == "episode"
            in_target = collected.n_episodes if by_episode else collected.episode_timesteps
            with self._binding.lull:
                self._practise(self.source_ratio * in_target, by_episode=by_episode)
        self.logger.record(TARGET_STEPS, self.num_timesteps)
        self.logger.record(SOURCE_STEPS, self.source_steps)
        return collected

    def _practise(self, owed: int, *, by_episode: bool) -> None:
        """So many steps or episodes in the source, with no update."""
        if not owed:
            return
        step, before = fastest_step(self.source_env), self._source_obs
        buffer = self.replay_buffer if self.source_buffer is None else self.source_buffer
        while owed > 0:
            actions, scaled = self._source_actions(before)
            after, rewards, dones, infos = step(actions)
            ended, reached = np.flatnonzero(dones), each_part(np.copy, after)
            for index in ended:
                for key, last in parts_of(infos[index]["terminal_observation"]).items():
                    parts_of(reached)[key][index] = last
            buffer.add(before, reached, scaled, rewards, dones, infos)
            self._source_obs = before = _plain(after)
            self.source_steps += self.n_envs
            owed -= len(ended) if by_episode else self.n_envs

    def _source_actions(self, observations: Any) -> tuple[np.ndarray, np.ndarray]:
        """For the environments, and within [-1, 1]."""
        if self.num_timesteps <= self.learning_starts:
            scaled = self._generator.uniform(-1, 1, (self.n_envs, *(self.action_space.shape or ()))).astype(np.float32)
            return self.policy.unscale_action(scaled), scaled
        if self._binding.obstacle is None:
            return self._act(self._features(observations), None)
        actions = self.predict(self._features(observations))[0]
        return actions, self.policy.scale_action(actions)

    def _features(self, observations: Any) -> Any:
        normalizer = self._vec_normalize_env
        scaled = observations if normalizer is None else normalizer.normalize_obs(observations)
        return each_part(lambda part: np.ascontiguousarray(part, "f"), scaled)

    def _draws_own_batches(self) -> bool:
        """Also where SB3's loop collects, because its `sample` knows only one buffer."""
        self._fits()
        return True

    def _on_batch(self, batch: ReplayBatch, is_whole: bool) -> None:
        super()._on_batch(batch.each(lambda part: part.to(self.device)), is_whole)

    def _obstacle_to_preloading(self) -> str:
        return "two domains"

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "source_env", "_source_obs", *self._companions]

    def save_replay_buffer(self, path: Any) -> None:
        buffer: Any = self.replay_buffer
        buffer.companions = {name: getattr(self, name) for name in self._companions}
        try:
            super().save_replay_buffer(path)
        finally:
            del buffer.companions

    def load_replay_buffer(self, path: Any, truncate_last_traj: bool = True) -> None:
        super().load_replay_buffer(path, truncate_last_traj)
        vars(self).update(vars(self.replay_buffer).pop("companions", {}))
        self._link_source_buffer()
        if truncate_last_traj:
            cut_episodes(self.source_buffer)


def _plain(observations: Any) -> Any:
    """A VecEnv may give an OrderedDict, which a checkpoint does not take for data."""
    return dict(observations) if isinstance(observations, dict) else observations
