"""What DQN and QRDQN share: their options, exploration, masks and the target network."""

import copy
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.torch_layers import create_mlp
from stable_baselines3.common.utils import LinearSchedule, obs_as_tensor
from torch import nn

from rlathlon.algorithms.base.constraints import conservative_gap
from rlathlon.algorithms.base.losses import Terms
from rlathlon.algorithms.base.rounds import Epsilon, LearnerInRounds
from rlathlon.algorithms.base.state import separate_randomness
from rlathlon.algorithms.binding.acting import NO_ROWS, action_choices, as_rows, preferences_of
from rlathlon.algorithms.binding.inputs import Observations, parts_of, whole_of
from rlathlon.algorithms.binding.limits import require_not_overridden
from rlathlon.algorithms.buffers.priorities import Priorities
from rlathlon.algorithms.buffers.replay import ReplayBatch, ReplayBatches, torch_batch, uniform_slots
from rlathlon.algorithms.kernels.acting import NO_MASKS, epsilon_greedy
from rlathlon.algorithms.layers import Duelling
from rlathlon.algorithms.loops.mirroring import mirrored
from rlathlon.algorithms.loops.rollouts import SPARE_GENERATOR
from rlathlon.algorithms.masking.masks import Masking, mask_reader
from rlathlon.algorithms.masking.replay_masks import next_masks, store_next_masks
from rlathlon.algorithms.masking.torch_masks import FORBIDDEN
from rlathlon.common.inputs.sources import is_library
from rlathlon.common.jit import precompile
from rlathlon.tape.stepping import follow
from rlathlon.tape.taped import Results, Taped

PROBE_STATES = 100  # as many as SB3 collects before it starts learning, by default
USUAL_CQL_ALPHA = 5.0  # ours, from LunarLander: at 1, DQN fell short of the expert that made its data


class QLearning(Masking, LearnerInRounds):
    """The options that our DQN and QRDQN add to SB3's.

    :param double_q: Use double Q-learning: the online network chooses the next action, and the target network values
        it.
    :param dueling: Use a dueling network. The value and the advantages each get the layers of `net_arch`.
    :param prioritized_replay: Sample transitions by their TD error, with importance weights relative to the batch's
        largest.
    :param priority_alpha: The exponent of the priorities.
    :param priority_beta: The exponent of the importance weights. It rises from this value to 1 over the budget.
    :param exploration_decay: `linear` or `exponential`. Both reach `exploration_final_eps` after `exploration_fraction`
        of the budget, and stay there.
    :param random_shift: Shift sampled pictures by up to this many pixels. 4 is usual for 84x84.
    :param use_masking: Take only legal actions in an environment that has `action_masks()`.
    :param mirror: Add the mirror image of each sampled transition, by the environment's `symmetry`. That doubles the
        batch.
    :param cql_alpha: The weight of conservative Q-learning's penalty. By default there is none, unless the model learns
        offline.
    """

    _advise: Callable[[np.ndarray], np.ndarray] | None = None  # set by `Advising`, which may replace the actions
    _explores_from = 0.0  # the share of the budget at which epsilon last began its fall
    _td_errors: np.ndarray | None = None  # of the latest batch
    _slots: np.ndarray | None = None  # of the batch under way, where they are needed
    _acting_output = staticmethod(preferences_of)
    _layers_name: str  # of the attribute in which a network has its layers
    # The stock classes set these.
    batch_norm_stats: list[torch.Tensor]
    batch_norm_stats_target: list[torch.Tensor]
    exploration_final_eps: float
    exploration_fraction: float
    exploration_initial_eps: float
    exploration_schedule: Callable[[float], float]
    max_grad_norm: Any
    target_update_interval: int

    def __init__(
        self,
        *args: Any,
        double_q: bool = False,
        dueling: bool = False,
        prioritized_replay: bool = False,
        priority_alpha: float = 0.6,
        priority_beta: float = 0.4,
        exploration_decay: str = "linear",
        random_shift: int = 0,
        use_masking: bool = True,
        mirror: bool = False,
        cql_alpha: float | None = None,
        **kwargs: Any,
    ) -> None:
        self.double_q, self.dueling, self.prioritized_replay = double_q, dueling, prioritized_replay
        self.priority_alpha, self.priority_beta = priority_alpha, priority_beta
        self.exploration_decay, self.random_shift, self.use_masking = exploration_decay, random_shift, use_masking
        self.mirror, self.cql_alpha = mirror, cql_alpha
        self._probe_states: Any = None
        super().__init__(*args, **kwargs)

    def loss(self, batch: ReplayBatch) -> Terms:
        """Return named scalars, whose sum is minimised."""
        raise NotImplementedError

    def td_errors(self, batch: ReplayBatch) -> torch.Tensor:
        """Return the column of errors that prioritised replay follows."""
        raise NotImplementedError

    def _action_values(self, batch: ReplayBatch) -> torch.Tensor:
        """(samples, actions)"""
        raise NotImplementedError

    def _networks(self) -> tuple[Any, Any]:
        """The online one and its target."""
        raise NotImplementedError

    def _values_per_action(self) -> int:
        return 1

    def _best_next_actions(self, batch: ReplayBatch, by_target: torch.Tensor) -> torch.Tensor:
        """A column. `by_target` has the target network's values of the next actions."""
        # Double Q-learning is by van Hasselt et al. (2016).
        values = preferences_of(self.policy, batch.next_observations) if self.double_q else by_target
        if (legal := getattr(batch, "next_action_masks", None)) is not None:
            values = values.masked_fill(~legal, FORBIDDEN)
        return values.argmax(dim=1, keepdim=True)

    def _weighted_mean(self, batch: ReplayBatch, losses: torch.Tensor) -> torch.Tensor:
        weights = getattr(batch, "importance_weights", None)
        return (losses if weights is None else weights * losses).mean()

    def _update(self, batch: ReplayBatch, is_whole: bool) -> None:
        terms = {} if self._constraint == "cloning" else self.loss(batch)
        if weight := self.cql_alpha or (self._constraint != "none" and USUAL_CQL_ALPHA):
            values = self._action_values(batch)
            gaps = conservative_gap(values, values.gather(1, batch.actions.long()))  # alone, it is a cross-entropy
            terms = {**terms, **self._weighted("cql_loss", weight, self._weighted_mean(batch, gaps))}
        if self.prioritized_replay:
            self.td_errors(batch)
        self._minimise(terms, self.policy.optimizer, max_norm=self.max_grad_norm)

    def _setup_model(self) -> None:
        super()._setup_model()
        if self.exploration_decay not in ("linear", "exponential"):
            raise ValueError(f"exploration_decay is 'linear' or 'exponential', not {self.exploration_decay!r}")
        least_epsilon = min(self.exploration_initial_eps, self.exploration_final_eps)
        if self.exploration_decay == "exponential" and least_epsilon <= 0:
            raise ValueError("an exponential decay needs exploration_initial_eps and exploration_final_eps above 0")
        if self.prioritized_replay:
            self._insist_on_plain_replay("prioritized_replay")

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        prepared = super()._setup_learn(*args, **kwargs)
        if self.num_timesteps == 0:
            self._explores_from = 0.0
        if self._read_masks is not None:
            self._insist_on_plain_replay("use_masking")
        return prepared

    def _obstacle_to_preloading(self) -> str | None:
        is_masked = self.use_masking and self.env is not None and mask_reader(self.env) is not None
        return "action masks, which recorded steps lack" if is_masked else None

    def _extend_policy(self) -> None:
        if self.dueling:
            online, target = self._networks()
            layers = create_mlp(online.features_dim, self._values_per_action(), online.net_arch, online.activation_fn)
            for network in (online, target):
                name, value = self._layers_name, copy.deepcopy(nn.Sequential(*layers)).to(self.device)
                network.add_module(name, Duelling(getattr(network, name), value))
            self.policy.optimizer = self._new_optimizer(online)

    def _require_fit(self) -> None:
        super()._require_fit()
        require_not_overridden(self.policy, "_predict")
        require_not_overridden(self._networks()[0], "_predict")

    def _bound_objects(self) -> tuple[object, ...]:
        return *super()._bound_objects(), self.prioritized_replay, self.trained_with_masks

    def _update_tapes(self) -> Iterable[Taped]:
        precompile(partial(epsilon_greedy, NO_ROWS, NO_MASKS, np.empty(0), 0.0))
        return [*super()._update_tapes(), self._following_tape(), self._probing_tape()[1]]

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_probe_states", "_advise", "_td_errors", "_slots", "_explores_from"]

    def restart_exploration(self) -> None:
        """Epsilon goes back to its first value, and falls as it did then."""
        self._explores_from, self.exploration_rate = 1 - self._current_progress_remaining, self.exploration_initial_eps

    @mirrored
    def _act(self, observations: Any, noise: ActionNoise | None) -> tuple[np.ndarray, np.ndarray]:
        seen, taped, *_ = self._player()
        seen.put(observations)
        uniform = self._generator.random(self.n_envs)
        legal = NO_MASKS if self._read_masks is None else self._read_masks()
        q = taped(self._generator)["rows"]
        actions = epsilon_greedy(q, legal, uniform, float(self.exploration_rate))
        actions = actions if self._advise is None else self._advise(actions)
        return actions, actions

    def _preferences(self, observations: Any, *, deterministic: bool) -> np.ndarray:
        q: np.ndarray = preferences_of(self.policy, observations).cpu().numpy()
        if deterministic:
            return q
        return np.where(np.random.random((len(q), 1)) < self.exploration_rate, np.random.random(q.shape), q)

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        if self._read_masks is None:
            actions = super()._sample_action(learning_starts, action_noise, n_envs)[0]
        elif self.num_timesteps < learning_starts:
            actions = ((legal := self._read_masks()) * (1 + self._generator.random(legal.shape))).argmax(axis=1)
        else:
            actions = self.predict(self._last_obs, action_masks=self._read_masks())[0]
        actions = actions if self._advise is None else self._advise(actions)
        return actions, actions

    @mirrored
    def _store_mid_episode(self, actions: np.ndarray, new_obs: Any, rewards: np.ndarray, infos: Any) -> None:
        super()._store_mid_episode(actions, new_obs, rewards, infos)
        if self._read_masks is not None:
            store_next_masks(self.replay_buffer, self._read_masks())

    @mirrored
    def _store_transition(
        self, replay_buffer: ReplayBuffer, buffer_action: Any, new_obs: Any, reward: Any, dones: Any, infos: list[Any]
    ) -> None:
        super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
        if self._read_masks is not None:
            store_next_masks(replay_buffer, self._read_masks(), infos)

    @mirrored
    def _on_step(self) -> None:
        if self._binding.obstacle is not None:
            super()._on_step()
        else:
            self._n_calls += 1
            if self._n_calls % self._steps_between_targets() == 0:
                self._following_tape()(self._generator)
        self.exploration_rate = self._epsilon(min(1.0, self._current_progress_remaining + self._explores_from))
        self.logger.record("rollout/exploration_rate", self.exploration_rate)
        self._after_storing(1)

    def _after_storing(self, steps: int) -> None:
        if self.prioritized_replay and not self.offline:
            buffer, envs = self.replay_buffer, self.n_envs
            slots = np.arange((buffer.pos - steps) * envs, buffer.pos * envs) % (buffer.buffer_size * envs)
            Priorities.of(buffer).renew(slots)

    def _suits_rounds(self) -> bool:
        has_more_to_do = self.trained_with_masks or self._read_masks or self._advise
        is_known = self.exploration_decay != "linear" or type(self.exploration_schedule) is LinearSchedule
        return not has_more_to_do and is_known and super()._suits_rounds()

    def _suits_compiled_training(self) -> bool:
        return self._probe_states is not None and not self.prioritized_replay and super()._suits_compiled_training()

    def _epsilon_rules(self) -> Epsilon:
        line: Any = self.exploration_schedule
        ends = self.exploration_initial_eps, self.exploration_final_eps, self.exploration_fraction
        is_exponential = self.exploration_decay != "linear"
        start, end, fraction = map(float, ends if is_exponential else (line.start, line.end, line.end_fraction))
        schedule = start, end, fraction, float(self._explores_from), is_exponential
        return Epsilon(self._steps_between_targets(), self._following_tape(), schedule)

    def _steps_between_targets(self) -> int:
        return int(max(self.target_update_interval // self.n_envs, 1))

    def _follow(self) -> Terms:
        online, target = self._networks()
        follow(online.parameters(), target.parameters(), self.tau)
        follow(self.batch_norm_stats, self.batch_norm_stats_target, 1.0)
        return {}

    def _following_tape(self) -> Taped:
        return self._kept("following", lambda: self._new_tape(self._follow, training=False))

    def _epsilon(self, remaining: float) -> float:
        if self.exploration_decay == "linear":
            return self.exploration_schedule(remaining)
        start, end, fraction = self.exploration_initial_eps, self.exploration_final_eps, self.exploration_fraction
        return start * (end / start) ** ((1 - remaining) / fraction) if 1 - remaining < fraction else end

    @mirrored
    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        has_enough = self.replay_buffer.full or self.replay_buffer.pos * self.n_envs >= PROBE_STATES
        if self._probe_states is None and has_enough and self._can_sample():
            with separate_randomness(self, 0):
                self._probe_states = self.replay_buffer.sample(PROBE_STATES).observations
        super().train(gradient_steps, batch_size)

    def _leaves_training_to_sb3(self) -> bool:
        has_options = self.double_q or self.prioritized_replay or self.trained_with_masks or self._advise
        return not (has_options or self.cql_alpha) and super()._leaves_training_to_sb3()

    def _new_batches(self, size: int) -> ReplayBatches:
        weights = torch.ones(size, 1) if self.prioritized_replay else None
        shape = size, int(action_choices(self.action_space).sum())
        masks = torch.ones(shape, dtype=torch.bool) if self.trained_with_masks else None
        buffer, normalizer = self.replay_buffer, self._vec_normalize_env
        return ReplayBatches(buffer, size, normalizer, importance_weights=weights, next_action_masks=masks)

    def _draw_slots(self, size: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """With the batch's other fields."""
        buffer, more = self.replay_buffer, {}
        if self.prioritized_replay:
            beta = 1.0 - (1 - self.priority_beta) * self._current_progress_remaining
            slots, weights = Priorities.of(buffer).draw(self._generator, size, beta)
            self._slots, more["importance_weights"] = slots, weights[:, None]
        else:
            slots = uniform_slots(buffer, self._generator, size)
        if self.trained_with_masks and (legal := next_masks(buffer, slots)) is not None:
            more["next_action_masks"] = legal
        return slots, more

    @mirrored
    def _draw(self, batches: ReplayBatches, size: int) -> None:
        if not (self.prioritized_replay or self.trained_with_masks):
            super()._draw(batches, size)
            return
        slots, more = self._draw_slots(size)
        batches.fill(self.replay_buffer, slots, self._vec_normalize_env)
        for name, array in more.items():
            getattr(batches.tensors, name).numpy()[...] = array

    def _sample_in_torch(self, size: int) -> Any:
        if not (self.prioritized_replay or self.trained_with_masks):
            return super()._sample_in_torch(size)
        buffer, (slots, more) = self.replay_buffer, self._draw_slots(size)
        fields: dict[str, Any] = {name: buffer.to_torch(array) for name, array in more.items()}
        return torch_batch(buffer, self._vec_normalize_env, slots)._replace(**fields)

    @mirrored
    def _note(self, results: Results) -> None:
        self._td_errors = errors = results.get("_td_errors")
        if self._slots is not None and errors is not None:
            Priorities.of(self.replay_buffer).update(self._slots, errors[: len(self._slots), 0], self.priority_alpha)
        self._slots = None

    def dump_logs(self) -> None:
        if type(self.logger) is Logger and not self.logger.output_formats and is_library(super().dump_logs):
            self.logger.dump()  # nobody would see the statistics, which take as long as a short episode
            return
        if self._td_errors is not None:
            self.logger.record("train/td_error", float(np.abs(self._td_errors).mean()))
        if self._probe_states is not None:
            self.logger.record("train/mean_max_q", self._mean_max_q())
        super().dump_logs()

    def _mean_max_q(self) -> float:
        """Over states drawn once, as soon as an update finds enough in replay (Mnih et al. 2013, section 5.1)."""
        states = whole_of({key: part.cpu().numpy() for key, part in parts_of(self._probe_states).items()})
        if self._vec_normalize_env is not None:
            states = self._vec_normalize_env.normalize_obs(states)
        if self._fits():
            seen, taped = self._probing_tape()
            seen.put(states)
            return float(taped(SPARE_GENERATOR)["rows"].max(axis=1).mean())
        with torch.no_grad():
            return float(preferences_of(self.policy, obs_as_tensor(states, self.device)).max(dim=1).values.mean())

    def _probing_tape(self) -> tuple[Observations, Taped]:
        def make() -> tuple[Observations, Taped]:
            seen = Observations(self.observation_space, PROBE_STATES, as_stored=True)
            return seen, self._new_tape(partial(as_rows, preferences_of, self.policy, seen.tensors), training=False)

        return self._kept("probing", make)
