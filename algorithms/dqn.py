"""Deep Q-learning, with optional extensions."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.torch_layers import create_mlp
from stable_baselines3.common.utils import obs_as_tensor
from torch import nn
from torch.nn import functional

from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.base.off_policy import CompiledOffPolicy
from rlathlon.algorithms.base.state import separate_randomness
from rlathlon.algorithms.binding.q_networks import CompiledQNetworks
from rlathlon.algorithms.buffers.frame_replay import shift_samples
from rlathlon.algorithms.buffers.priorities import Priorities
from rlathlon.algorithms.buffers.replay import torch_batch, uniform_slots
from rlathlon.algorithms.kernels import dqn as kernels
from rlathlon.algorithms.kernels.acting import FORBIDDEN, NO_MASKS
from rlathlon.algorithms.kernels.optimizers import polyak
from rlathlon.algorithms.kernels.replay import EMPTY_BATCH
from rlathlon.algorithms.layers import Duelling
from rlathlon.algorithms.masking.masks import Masking, mask_reader
from rlathlon.algorithms.masking.replay_masks import next_masks, store_next_masks
from rlathlon.common.jit import pinned

PROBE_STATES = 100  # as many as SB3 collects before it starts learning, by default
_UNWEIGHTED = np.empty(0, np.float32)


class DQN(Masking, CompiledOffPolicy[CompiledQNetworks], stable_baselines3.DQN):
    """`stable_baselines3.DQN`, with the same arguments and files, compiled for MLP policies on a CPU.

    :param double_q: The online network chooses the next action, and the target network values it.
    :param dueling: A value stream beside the advantages, each with `net_arch`'s layers.
    :param prioritized_replay: Draw transitions in proportion to |TD error| ** priority_alpha.
    :param priority_beta: The importance weights' exponent. It rises from this to 1 over the budget.
    :param exploration_decay: "linear" or "exponential". Both reach `exploration_final_eps` after
        `exploration_fraction` of the budget, and stay there.
    :param random_shift: Shift sampled images by up to this many pixels. 4 is usual for 84x84.
    :param use_masking: In an environment that has `action_masks()`, act, explore and bootstrap among the legal actions.
    """

    _advise: Callable[[np.ndarray], np.ndarray] | None = None  # set by `Advising`, which may replace the actions
    _explores_from = 0.0  # the share of the budget at which epsilon last began its fall
    _td_errors: np.ndarray | None = None  # of the latest batch

    @extending(stable_baselines3.DQN)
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
        **kwargs: Any,
    ) -> None:
        self.double_q, self.dueling, self.prioritized_replay = double_q, dueling, prioritized_replay
        self.priority_alpha, self.priority_beta = priority_alpha, priority_beta
        self.exploration_decay, self.random_shift, self.use_masking = exploration_decay, random_shift, use_masking
        self._probe_states: Any = None
        super().__init__(*args, **kwargs)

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
            online, policy = self.q_net, self.policy
            value = nn.Sequential(*create_mlp(online.features_dim, 1, online.net_arch, online.activation_fn))
            for network in (online, self.q_net_target):
                network.add_module("q_net", Duelling(network.q_net, copy.deepcopy(value).to(self.device)))
            policy.optimizer = self._new_optimizer(online)

    def _compile_networks(self) -> CompiledQNetworks:
        return CompiledQNetworks(self.policy)

    def _bound_objects(self) -> tuple[object, ...]:
        return *super()._bound_objects(), self.policy.optimizer

    def _example_calls(self, compiled: CompiledQNetworks) -> "list[partial[Any]]":
        weights, rows = compiled.weights.flat, EMPTY_BATCH.features
        return [
            *super()._example_calls(compiled),
            partial(kernels.act, weights, compiled.network, rows, NO_MASKS, np.empty(0), 0.0),
            partial(kernels.q_values, weights, compiled.network, compiled.value, rows),
            partial(self._update(compiled), EMPTY_BATCH, NO_MASKS, _UNWEIGHTED, False, 0.0),
            partial(polyak, weights, weights, 0.0),
        ]

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_probe_states", "_advise", "_td_errors", "_explores_from"]

    def restart_exploration(self) -> None:
        """Epsilon goes back to its first value, and falls as it did then."""
        self._explores_from, self.exploration_rate = 1 - self._current_progress_remaining, self.exploration_initial_eps

    def _act(
        self, networks: CompiledQNetworks, features: np.ndarray, noise: ActionNoise | None
    ) -> tuple[np.ndarray, np.ndarray]:
        uniform, epsilon = self._generator.random(len(features)), float(self.exploration_rate)
        legal = NO_MASKS if self._read_masks is None else self._read_masks()
        actions = kernels.act(networks.weights.flat, networks.network, features, legal, uniform, epsilon)
        actions = actions if self._advise is None else self._advise(actions)
        return actions, actions

    def _preferences(self, observations: Any, *, deterministic: bool) -> np.ndarray:
        q: np.ndarray = self.policy.q_net(observations).cpu().numpy()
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

    def _store_mid_episode(self, actions: np.ndarray, new_obs: Any, rewards: np.ndarray) -> None:
        super()._store_mid_episode(actions, new_obs, rewards)
        if self._read_masks is not None:
            store_next_masks(self.replay_buffer, self._read_masks())

    def _store_transition(
        self, replay_buffer: ReplayBuffer, buffer_action: Any, new_obs: Any, reward: Any, dones: Any, infos: list[Any]
    ) -> None:
        super()._store_transition(replay_buffer, buffer_action, new_obs, reward, dones, infos)
        if self._read_masks is not None:
            store_next_masks(replay_buffer, self._read_masks(), infos)

    def _on_step(self) -> None:
        networks = self._compiled
        if networks is None:
            super()._on_step()
        else:
            self._n_calls += 1
            if self._n_calls % max(self.target_update_interval // self.n_envs, 1) == 0:
                polyak(networks.weights.flat, networks.target.flat, float(self.tau))
        self.exploration_rate = self._epsilon(min(1.0, self._current_progress_remaining + self._explores_from))
        self.logger.record("rollout/exploration_rate", self.exploration_rate)
        if self.prioritized_replay and not self.offline:
            newest = (self.replay_buffer.pos - 1) % self.replay_buffer.buffer_size
            Priorities.of(self.replay_buffer).renew(np.arange(newest * self.n_envs, (newest + 1) * self.n_envs))

    def _epsilon(self, remaining: float) -> float:
        if self.exploration_decay == "linear":
            return self.exploration_schedule(remaining)
        start, end, fraction = self.exploration_initial_eps, self.exploration_final_eps, self.exploration_fraction
        return start * (end / start) ** ((1 - remaining) / fraction) if 1 - remaining < fraction else end

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        has_enough = self.replay_buffer.full or self.replay_buffer.pos * self.n_envs >= PROBE_STATES
        if self._probe_states is None and has_enough:
            with separate_randomness(self, 0):
                self._probe_states = self.replay_buffer.sample(PROBE_STATES).observations
        networks = self._kernels()
        is_stock = not (self.double_q or self.prioritized_replay or self.trained_with_masks or self._advise)
        if networks is None and is_stock:
            with self._shifting_samples():
                super().train(gradient_steps, batch_size)
            return
        self._update_learning_rate(self.policy.optimizer)
        if networks is None:
            self.policy.set_training_mode(True)
            step = partial(self._torch_step, batch_size)
        else:
            step = partial(self._compiled_step, self._update(networks), self._batch_sampler(networks))
        total_loss = 0.0
        for _ in range(gradient_steps):
            slots, importance = self._draw_slots(batch_size, by_buffer=networks is None)
            legal = next_masks(self.replay_buffer, slots) if slots is not None and self.trained_with_masks else None
            loss, errors = step(slots, legal, importance)
            if slots is not None and self.prioritized_replay:
                Priorities.of(self.replay_buffer).update(slots, errors, self.priority_alpha)
            total_loss, self._td_errors = total_loss + loss, errors
        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.record("train/loss", total_loss / gradient_steps)

    def _draw_slots(self, batch_size: int, *, by_buffer: bool) -> tuple[np.ndarray | None, np.ndarray]:
        """The slots and their weights. With `by_buffer` there are none, unless something else must know them."""
        if self.prioritized_replay:
            beta = 1.0 - (1 - self.priority_beta) * self._current_progress_remaining
            return Priorities.of(self.replay_buffer).draw(self._generator, batch_size, beta)
        if by_buffer and not self.trained_with_masks:
            return None, _UNWEIGHTED
        return uniform_slots(self.replay_buffer, self._generator, batch_size), _UNWEIGHTED

    def _update(self, networks: CompiledQNetworks) -> "partial[Any]":
        optimizer = networks.optimizer.for_kernels()
        return partial(pinned(kernels.update), optimizer, networks.target.flat, networks.network, networks.value)

    def _compiled_step(
        self, update: Any, sample: Any, slots: np.ndarray | None, legal: np.ndarray | None, importance: np.ndarray
    ) -> tuple[float, np.ndarray]:
        legal = NO_MASKS if legal is None else legal
        return update(sample(slots), legal, importance, bool(self.double_q), float(self.max_grad_norm))  # type: ignore[no-any-return]

    def _torch_step(
        self, batch_size: int, slots: np.ndarray | None, legal: np.ndarray | None, importance: np.ndarray
    ) -> tuple[float, np.ndarray]:
        buffer, normalizer = self.replay_buffer, self._vec_normalize_env
        if slots is None:
            batch = buffer.sample(batch_size, normalizer)
        else:
            batch = torch_batch(buffer, self.gamma, normalizer, slots)
        if self.random_shift:
            batch = shift_samples(batch, self.observation_space, self.random_shift, self._generator)
        with torch.no_grad():
            next_q = self.q_net_target(batch.next_observations)
            choosing = self.q_net(batch.next_observations) if self.double_q else next_q
            if legal is not None:
                choosing = choosing.masked_fill(buffer.to_torch(~legal), FORBIDDEN)
            best = choosing.argmax(dim=1, keepdim=True)
            discounts = (1 - batch.dones) * (self.gamma if batch.discounts is None else batch.discounts)
            targets = (batch.rewards + discounts * next_q.gather(1, best)).flatten()
        q = self.q_net(batch.observations).gather(1, batch.actions.long()).flatten()
        losses = functional.smooth_l1_loss(q, targets, reduction="none")
        loss = (losses * buffer.to_torch(importance) if len(importance) else losses).mean()
        self.policy.optimizer.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(self.policy.parameters(), self.max_grad_norm)
        self.policy.optimizer.step()
        return loss.item(), (q.detach() - targets).cpu().numpy()

    def dump_logs(self) -> None:
        if self._td_errors is not None:
            self.logger.record("train/td_error", float(np.abs(self._td_errors).mean()))
        if self._probe_states is not None:
            self.logger.record("train/mean_max_q", self._mean_max_q())
        super().dump_logs()

    def _mean_max_q(self) -> float:
        """Over states drawn once, as soon as an update finds enough in replay (Mnih et al. 2013, section 5.1)."""
        states = self._probe_states
        if isinstance(states, dict):
            states = {key: part.cpu().numpy() for key, part in states.items()}
        else:
            states = states.cpu().numpy()
        if self._vec_normalize_env is not None:
            states = self._vec_normalize_env.normalize_obs(states)
        if (networks := self._compiled) is not None:
            q = kernels.q_values(networks.weights.flat, networks.network, networks.value, networks.encode(states))[0]
            return float(q.max(axis=0).mean())
        with torch.no_grad():
            return float(self.q_net(obs_as_tensor(states, self.device)).max(dim=1).values.mean())
