"""DDPG for slow simulators: many actors and one learner (Pavlov et al. 2018, "Run, skeleton, run")."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, Self

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import MaybeCallback, TrainFreq, TrainFrequencyUnit
from stable_baselines3.common.vec_env import DummyVecEnv

from rlathlon.algorithms.actors.actor_copy import ActorCopy, load_weights, weights_of
from rlathlon.algorithms.actors.exploration import Explorer, Noise, Order
from rlathlon.algorithms.actors.playing import Candidate, EnvFactory, Player, Step, Summary, Tester, copier
from rlathlon.algorithms.actors.settings import Drawn, check_settings, draw
from rlathlon.algorithms.actors.teams import InProcess, InProcesses, Team
from rlathlon.algorithms.base.callbacks import watches_steps
from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.buffers.replay import ReplayBatch
from rlathlon.algorithms.td3 import DDPG
from rlathlon.common.seeding import Role, derive_seed

_WAIT_SECONDS = 0.05  # callbacks hear from a learner that waits this often
_SPARE_UPDATES = 16  # between two looks for new episodes


class ParallelDDPG(DDPG):
    """DDPG with several actor processes, for slow simulators (Pavlov et al. 2018).

    It takes `DDPG`'s arguments too. `gradient_steps` for each `train_freq` steps is the least that it learns, and the
    actors wait for a learner that is behind. `ou_sigma`, `ou_theta`, `ou_dt` and `param_noise_prob` may each be a range
    `[low, high]`, from which each actor draws once.

    :param n_actors: The number of actors. Each has its own simulator, and sends whole episodes.
    :param in_process: Whether the actor and the evaluator work in the learner's process, which makes a run repeatable.
        By default, a single actor does.
    :param max_updates_per_step: A learner that waits for episodes goes on updating, up to this ratio. By default there
        is no limit.
    :param ou_sigma: The size of the Ornstein-Uhlenbeck noise, where an action runs from -1 to 1. 0 switches all noise
        off.
    :param ou_final_sigma: What `ou_sigma` falls to. With None it stays.
    :param ou_anneal_fraction: The fraction of the budget over which it falls.
    :param ou_theta: How strongly the noise is drawn back to 0.
    :param ou_dt: The time step of the noise.
    :param param_noise_prob: The chance that an episode has noise on the weights instead, scaled to change the last
        episode's actions by `ou_sigma`.
    :param reward_scale: A factor on sampled rewards. The replay buffer and the scores keep the task's own.
    :param test_episodes: How many episodes the evaluator plays with each candidate. 0 switches it off.
    :param test_every: The steps between tests of the latest weights. The weights of a record episode are always tested.
    :param rebuild_every: The episodes after which an actor gets a new simulator. With None it never does.
    :param actor_timeout: The seconds for one step after which a process counts as hung.
    :param env_factory: In Python, a function that makes another environment like `env`. Without it, `env` is copied by
        pickling.
    """

    abilities = replace(DDPG.abilities, takes_recorded_data=False, follows_curriculum=False, has_actors=True)

    @extending(DDPG)
    def __init__(
        self,
        *args: Any,
        n_actors: int = 1,
        in_process: bool | None = None,
        max_updates_per_step: float | None = None,
        ou_sigma: Drawn = 0.2,
        ou_final_sigma: float | None = 0.05,
        ou_anneal_fraction: float = 1.0,
        ou_theta: Drawn = 0.1,
        ou_dt: Drawn = 0.01,
        param_noise_prob: Drawn = 0.0,
        reward_scale: float = 1.0,
        test_episodes: int = 5,
        test_every: int = 10_000,
        rebuild_every: int | None = 100,
        actor_timeout: float = 120.0,
        env_factory: EnvFactory | None = None,
        **kwargs: Any,
    ) -> None:
        self.n_actors, self.in_process, self.max_updates_per_step = n_actors, in_process, max_updates_per_step
        self.ou_sigma, self.ou_final_sigma, self.ou_anneal_fraction = ou_sigma, ou_final_sigma, ou_anneal_fraction
        self.ou_theta, self.ou_dt, self.param_noise_prob = ou_theta, ou_dt, param_noise_prob
        self.reward_scale, self.env_factory = reward_scale, env_factory
        self.test_episodes, self.test_every = test_episodes, test_every
        self.rebuild_every, self.actor_timeout = rebuild_every, actor_timeout
        check_settings(vars(self))
        self.best_weights: np.ndarray | None = None
        self.best_score: float | None = None  # the evaluator's, and flattered by having been chosen
        self.best_step = self.replaced_helpers = 0
        self.helper_cpu_seconds = 0.0
        self._actors_seed: int | None = None
        self._launches = self._learning_steps = self._own_updates = self._tested_at = 0
        self._explorer: Explorer | None = None
        super().__init__(*args, **kwargs)

    @property
    def helper_processes(self) -> int:
        """How many processes it starts beside the learner's own."""
        is_alone = self.n_actors == 1 and self.in_process is not False
        return 0 if is_alone else self.n_actors + (self.test_episodes > 0)

    @property
    def actor_noises(self) -> list[Noise]:
        """The noise settings that each actor has drawn."""
        noises = []
        for index in range(self.n_actors):
            generator = np.random.default_rng(derive_seed(self._actors_seed or 0, Role.ACTOR_NOISE, index))
            drawn = (self.ou_sigma, self.ou_theta, self.ou_dt, self.param_noise_prob)
            sigma, theta, dt, share = (draw(setting, generator) for setting in drawn)
            final = sigma if self.ou_final_sigma is None else min(sigma, self.ou_final_sigma)
            noises.append(Noise(sigma, final, theta, dt, share, self._warm_up_ends()))
        return noises

    @contextmanager
    def using_best(self) -> Iterator[Self]:
        """Within the block, `predict` and `save` have the actor that the evaluator found best."""
        if self.best_weights is None:
            raise ValueError("the evaluator has tested no weights yet")
        latest = self._weights()
        load_weights(self.actor, self.best_weights)
        try:
            yield self
        finally:
            load_weights(self.actor, latest)

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int = 4,
        tb_log_name: str = "ParallelDDPG",
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        self._check_fit()
        if reset_num_timesteps or self._last_obs is None or self.helper_processes:
            self._abandon_episode()
        if reset_num_timesteps:
            self._tested_at = 0
        factory = self._factory()
        total, callback = self._setup_learn(total_timesteps, callback, reset_num_timesteps, tb_log_name, progress_bar)
        callback.on_training_start(locals(), globals())
        with self._team(factory) as team:
            while self.num_timesteps < total and self._collect(team, callback, log_interval):
                pass
            team.finish_testing()
        callback.on_training_end()
        return self

    def state(self, *, copy_replay: bool = True) -> dict[str, Any]:
        return super().state(copy_replay=copy_replay) | {"explorer": self._own_explorer().state()}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self._own_explorer().restore(state["explorer"])

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "env_factory", "_explorer"]

    def _setup_model(self) -> None:
        super()._setup_model()
        if self._actors_seed is None:
            self._actors_seed = int(self._generator.integers(2**31))
        if self.env is not None:
            self._check_fit()

    def _obstacle_to_preloading(self) -> str:
        return "actors. Use DDPG"

    def _check_fit(self) -> None:
        """Raises ValueError."""
        check_settings(vars(self))
        if self.env is None:
            raise ValueError("it has no environment to learn in; call set_env")
        if self.env.num_envs != 1:
            raise ValueError(f"give it one environment, not {self.env.num_envs}; n_actors sets how many play")
        if self._vec_normalize_env is not None:
            raise ValueError("its actors cannot share VecNormalize's statistics; use normalize_inputs and reward_scale")
        if self.action_noise is not None:
            raise ValueError("its actors have their own noise; use ou_sigma in place of action_noise")
        if not isinstance(self.train_freq, TrainFreq) or self.train_freq.unit is not TrainFrequencyUnit.STEP:
            raise ValueError("give train_freq in steps")
        if self.rebuild_every and not isinstance(self.env.unwrapped, DummyVecEnv):
            raise ValueError("rebuild_every needs a plain environment or a DummyVecEnv")

    def _factory(self) -> EnvFactory | None:
        assert self.env is not None
        is_needed = self.helper_processes or self.test_episodes or self.rebuild_every
        return self.env_factory or (copier(self.env) if is_needed else None)

    def _own_explorer(self) -> Explorer:
        if self._explorer is None:
            seed = derive_seed(self._actors_seed or 0, Role.ACTOR, self._launches)
            self._explorer = Explorer(ActorCopy(self.actor), self.actor_noises[0], seed)
        return self._explorer

    def _abandon_episode(self) -> None:
        """Nothing may read across from its last step into another episode."""
        if self._explorer is not None:
            self._explorer.order = None
        buffer: Any = self.replay_buffer
        if hasattr(buffer, "truncate_last_trajectory"):
            buffer.truncate_last_trajectory()
        elif hasattr(buffer, "n_steps") and buffer.size() and not buffer.dones[buffer.pos - 1, 0]:
            buffer.dones[buffer.pos - 1] = buffer.timeouts[buffer.pos - 1] = 1

    @contextmanager
    def _team(self, factory: EnvFactory | None) -> Iterator[Team]:
        assert self.env is not None
        tester = None
        if self.test_episodes and factory is not None:
            tester = Tester(ActorCopy(self.actor), factory, self.test_episodes, self._actors_seed or 0)
        if self.helper_processes and factory is not None:
            with closing(InProcesses(self, ActorCopy(self.actor), self.actor_noises, factory, tester)) as team:
                team.start()
                yield team
        else:
            (explorer := self._own_explorer()).noise = self.actor_noises[0]
            player = Player(self.env, self._last_obs, explorer, self._begin, factory, self.rebuild_every)
            yield InProcess(self, player, tester)

    def _begin(self) -> tuple[Order, np.ndarray]:
        return self._order(), self._weights()

    def _order(self) -> Order:
        annealed = min(1.0, self.num_timesteps / max(1.0, self.ou_anneal_fraction * self._total_timesteps))
        return Order(annealed, self.num_timesteps < self.learning_starts, self._score_to_beat())

    def _score_to_beat(self) -> float:
        """Where luck matters, every other episode beats the best mean. So it must also beat the latest episodes."""
        best = -math.inf if self.best_score is None else self.best_score
        return max([best, *(episode["r"] for episode in self.ep_info_buffer or ())]) if self.test_episodes else math.inf

    def _weights(self) -> np.ndarray:
        return weights_of(self.actor)

    def _new_actor_seed(self) -> int:
        self._launches += 1
        return derive_seed(self._actors_seed or 0, Role.ACTOR, self._launches) // 2

    def _judge(self, candidate: Candidate, score: float) -> None:
        if math.isfinite(score) and (self.best_score is None or score >= self.best_score):
            self.best_weights, self.best_score, self.best_step = candidate.weights, score, candidate.step
        self.logger.record("test/score", score)
        self.logger.record("test/best_score", self.best_score)

    def _collect(self, team: Team, callback: BaseCallback, log_interval: int | None) -> bool:
        """A rollout of the steps that are at hand, which may be none, and its updates. False: a callback said stop."""
        assert isinstance(self.train_freq, TrainFreq)
        frequency, watched, steps = self.train_freq.frequency, watches_steps(callback), 0
        callback.on_rollout_start()
        while steps < frequency and (step := team.next_step(0 if steps or self._updates_due(0) else _WAIT_SECONDS)):
            self.num_timesteps, steps = self.num_timesteps + 1, steps + 1
            if watched:
                callback.update_locals(step._asdict() | {"num_collected_steps": steps})
                if not callback.on_step():
                    self._abandon_episode()
                    self._last_obs = step.new_obs
                    return False
            self._take_in(step, team, log_interval)
        callback.on_rollout_end()
        if updates := self._updates_due(steps):
            self.train(updates, self.batch_size)
            self._own_updates += updates
            self.logger.record("train/updates_per_step", self._own_updates / self._learning_steps)
        return True

    def _updates_due(self, new_steps: int) -> int:
        assert isinstance(self.train_freq, TrainFreq)
        steps, ceiling = self._learning_steps, self.max_updates_per_step
        least = steps if self.gradient_steps < 0 else steps * self.gradient_steps // self.train_freq.frequency
        wanted = least if new_steps else max(least, self._own_updates + (_SPARE_UPDATES if steps else 0))
        return max(0, (wanted if ceiling is None else min(wanted, int(ceiling * steps))) - self._own_updates)

    def _take_in(self, step: Step, team: Team, log_interval: int | None) -> None:
        self._last_obs, summary = step.observation, step.summary
        is_record = summary is not None and summary.score > self._score_to_beat()
        if summary is None and self._binding.obstacle is None:
            self._store_mid_episode(step.buffer_actions, step.new_obs, step.rewards, step.infos)
        else:
            self._update_info_buffer(step.infos, step.dones)
            self._store_transition(
                self.replay_buffer, step.buffer_actions, step.new_obs, step.rewards, step.dones, step.infos
            )
        self._learning_steps += self.num_timesteps > self.learning_starts
        self._update_current_progress_remaining(self.num_timesteps, self._total_timesteps)
        self._on_step()
        if summary is not None:
            self._log_episode(summary)
            self._close_episodes(step.dones, None, log_interval)
        if summary is not None and summary.weights is not None and is_record:
            team.test(Candidate(summary.weights, self.num_timesteps))
        elif self.test_episodes and self._learning_steps and self.num_timesteps >= self._tested_at + self.test_every:
            self._tested_at = self.num_timesteps
            team.test(Candidate(self._weights(), self.num_timesteps))

    def _log_episode(self, summary: Summary) -> None:
        self.logger.record("rollout/ou_sigma", summary.sigma)
        if summary.parameter_scale:
            self.logger.record("rollout/param_noise_scale", summary.parameter_scale)
        if self.helper_processes:
            self.logger.record("actors/replaced", self.replaced_helpers)

    def _prepared(self, batch: ReplayBatch) -> ReplayBatch:
        return batch._replace(rewards=batch.rewards * self.reward_scale)
