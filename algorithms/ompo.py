"""OMPO: occupancy-matching policy optimisation (Luo et al. 2024, arXiv 2405.19080)."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from statistics import fmean
from typing import Any, ClassVar

import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv
from stable_baselines3.common.utils import polyak_update

from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.base.descent import descend
from rlathlon.algorithms.binding.acting import action_bounds
from rlathlon.algorithms.buffers.replay import uniform_slots
from rlathlon.algorithms.kernels import ompo as kernels
from rlathlon.algorithms.kernels import sac
from rlathlon.algorithms.kernels.replay import EMPTY_BATCH, Batch
from rlathlon.algorithms.sac import SoftActorAndCritics
from rlathlon.algorithms.transfer import ompo_losses as losses
from rlathlon.algorithms.transfer import start_states
from rlathlon.algorithms.transfer.ompo_policy import CompiledOMPO, OMPOPolicy
from rlathlon.algorithms.transfer.two_domains import TwoDomains, transition_rows
from rlathlon.common.jit import pinned

_TABLES = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")
Losses = Iterator[tuple[str, float]]


class OMPO(TwoDomains):
    """An actor-critic whose reward is lowered by a discriminator of recent transitions from all of them.

    With `source_env` it adapts from that domain to `env`. Without, `env` may be stationary or drift. The other
    arguments are SAC's, but `gradient_steps` is 3 and `learning_starts` 5,000, or with a source 30 and 1,000.

    :param source_ratio: Source episodes for each target episode, or with `source_unit="step"`, steps for each.
    :param exponent: Of the critics' residuals. It must be above 1.
    :param correction_weight: Of the discriminator's logit in the reward, and of the start states in the losses.
    :param correction: Off, there is no discriminator, and the losses stay as they are.
    :param reward_offset: Added to every reward in training. It pays for staying alive.
    :param reward_floor: The least that a reward is after that. The authors' 1e-6 flattens all rewards below -1.
    :param policy_delay: Updates of the critics for each of the actor, the temperature and the targets.
    :param local_buffer_size: Each time the target has given so many new transitions, the discriminator learns:
        `discriminator_rounds` times it meets as many of all transitions, for `discriminator_steps` steps.
    :param initial_resets: Start states that are drawn before training. Each target episode adds one.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MlpPolicy": OMPOPolicy}
    policy: OMPOPolicy
    _companions = ("local_buffer", "_starts", "_start_count")

    @extending(stable_baselines3.SAC, learning_starts=None, gradient_steps=None)
    def __init__(
        self,
        *args: Any,
        source_env: GymEnv | str | None = None,
        source_ratio: int = 10,
        source_unit: str = "episode",
        exponent: float = 1.5,
        correction_weight: float = 1e-3,
        correction: bool = True,
        reward_offset: float = 1.0,
        reward_floor: float | None = None,
        policy_delay: int = 2,
        local_buffer_size: int = 1000,
        discriminator_rounds: int = 10,
        discriminator_steps: int = 20,
        discriminator_batch_size: int = 256,
        gradient_penalty: float = 10.0,
        initial_resets: int = 256,
        **kwargs: Any,
    ) -> None:
        self.source_env, self.source_ratio, self.source_unit = source_env, source_ratio, source_unit
        self.exponent, self.correction_weight, self.correction = exponent, correction_weight, correction
        self.reward_offset, self.reward_floor, self.policy_delay = reward_offset, reward_floor, policy_delay
        self.local_buffer_size, self.initial_resets = local_buffer_size, initial_resets
        self.discriminator_rounds, self.discriminator_steps = discriminator_rounds, discriminator_steps
        self.discriminator_batch_size, self.gradient_penalty = discriminator_batch_size, gradient_penalty
        usual = (5000, 3) if source_env is None else (1000, 30)
        for name, value in zip(("learning_starts", "gradient_steps"), usual, strict=True):
            kwargs[name] = value if kwargs.get(name) is None else kwargs[name]
        super().__init__(*args, **kwargs)

    def _setup_model(self) -> None:
        if self.exponent <= 1:
            raise ValueError("exponent must be above 1")
        if self.target_update_interval != 1:
            raise ValueError("OMPO's targets move with its actor: set policy_delay, not target_update_interval")
        super()._setup_model()
        self.local_buffer = self._new_buffer(self.local_buffer_size)
        self._starts, self._start_count = np.empty((0, spaces.flatdim(self.observation_space))), 0

    def _source_buffer(self) -> ReplayBuffer:
        return self.replay_buffer

    def _compile_networks(self) -> CompiledOMPO:
        return CompiledOMPO(self)

    def _example_calls(self, compiled: SoftActorAndCritics) -> "list[partial[Any]]":
        assert isinstance(compiled, CompiledOMPO)
        rows, objective = EMPTY_BATCH.features, kernels.Objective(0.0, 0.0, 0.0, 0.0)
        return [
            *super()._example_calls(compiled),
            *(partial(step, objective, EMPTY_BATCH, rows, rows) for step in _kernel_steps(compiled)),
            partial(kernels.logits, compiled.discriminator_weights.flat, compiled.discriminator, rows),
        ]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        states, variables = super()._get_torch_save_params()
        return [*states, "policy.discriminator_optimizer"], variables

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        if not self._start_count and self.env is not None:
            spare_seed = int(self._generator.integers(2**31))
            self._add_starts(start_states.draw_resets(self.env, self.initial_resets, spare_seed))
            self._last_obs = None
        return super()._setup_learn(*args, **kwargs)

    def _add_starts(self, observations: np.ndarray) -> None:
        limit = max(self.buffer_size, len(observations))
        self._starts = start_states.remember(self._starts, self._start_count, observations, limit)
        self._start_count += len(observations)

    def _on_step(self) -> None:
        """The target's newest transitions are the last row of the replay buffer."""
        local, newest = self.local_buffer, (self.replay_buffer.pos - 1) % self.replay_buffer.buffer_size
        for table in _TABLES:
            getattr(local, table)[local.pos] = getattr(self.replay_buffer, table)[newest]
        local.pos = (local.pos + 1) % local.buffer_size
        local.full = local.full or local.pos == 0
        if (ended := self.replay_buffer.dones[newest] > 0).any():
            raw: Any = self._last_obs if self._vec_normalize_env is None else self._last_original_obs
            self._add_starts(raw[ended])

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        networks, policy, logged = self._kernels(), self.policy, defaultdict(list)
        of_sac = (self.actor.optimizer, self.critic.optimizer, self.ent_coef_optimizer)
        optimizers = (*of_sac, policy.discriminator_optimizer)
        self._update_learning_rate([optimizer for optimizer in optimizers if optimizer is not None])
        if self.correction and self.local_buffer.full:
            self.logger.record("train/discriminator_loss", self._train_discriminator())
            self.local_buffer.reset()
        sample = self._sampler(self.replay_buffer)
        update = self._torch_update if networks is None else partial(self._compiled_update, networks)
        for _ in range(gradient_steps):
            batch = sample(uniform_slots(self.replay_buffer, self._generator, batch_size))
            chosen = self._generator.integers(min(self._start_count, len(self._starts)), size=batch_size)
            batch, starts = batch._replace(rewards=self._training_rewards(batch)), self._features(self._starts[chosen])
            for name, value in update(batch, starts, with_actor=self._n_updates % self.policy_delay == 0):
                logged[name].append(value)
            self._n_updates += 1
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        for name, values in logged.items():
            self.logger.record(f"train/{name}", fmean(values))

    def _train_discriminator(self) -> float:
        """Returns the last loss."""
        buffer, generator, policy, loss = self.replay_buffer, self._generator, self.policy, np.nan
        filled, size = buffer.size() * self.n_envs, self.local_buffer.buffer_size * self.n_envs
        recent = self._tensor(transition_rows(self._sampler(self.local_buffer)(np.arange(size))))
        for _ in range(self.discriminator_rounds):
            slots = generator.choice(filled, min(size, filled), replace=False)
            past = self._tensor(transition_rows(self._sampler(buffer)(slots)))
            count = min(self.discriminator_batch_size, len(past))
            for _ in range(self.discriminator_steps):
                ours, others = (rows[generator.permutation(len(rows))[:count]] for rows in (recent, past))
                shares = self._tensor(generator.random(count, np.float32))
                penalised = losses.discriminator_loss(policy.discriminator, ours, others, shares, self.gradient_penalty)
                loss = descend(policy.discriminator_optimizer, penalised)
        return loss

    def _training_rewards(self, batch: Batch) -> np.ndarray:
        rewards: np.ndarray = batch.rewards + np.float32(self.reward_offset)
        if self.reward_floor is not None:
            rewards = np.maximum(rewards, np.float32(self.reward_floor))
        if not self.correction:
            return rewards
        rows = transition_rows(batch)
        if isinstance(networks := self._compiled, CompiledOMPO):
            logits = kernels.logits(networks.discriminator_weights.flat, networks.discriminator, rows)
        else:
            with torch.no_grad():
                logits = self.policy.discriminator(self._tensor(rows))[:, 0].cpu().numpy()
        return np.asarray(rewards - np.float32(self.correction_weight) * logits)

    def _objective(self, temperature: float) -> kernels.Objective:
        low, high = action_bounds(self.action_space)  # type: ignore[arg-type]
        start_weight, log_scale = (1 - self.gamma) * self.correction_weight, np.log((high - low) / 2).sum()
        return kernels.Objective(float(self.exponent), float(start_weight), temperature, float(log_scale))

    def _normal(self, rows: int) -> np.ndarray:
        return self._generator.standard_normal((rows, spaces.flatdim(self.action_space)), np.float32)

    def _compiled_update(self, networks: Any, batch: Batch, starts: np.ndarray, *, with_actor: bool) -> Losses:
        learnt = None if networks.temperature is None else networks.temperature.for_kernels()
        objective, (update_critics, update_actor) = self._objective(self._temperature(learnt)), _kernel_steps(networks)
        yield "ent_coef", objective.temperature
        yield "critic_loss", update_critics(objective, batch, starts, self._normal(2 * len(starts)))
        if with_actor:
            yield "actor_loss", update_actor(objective, batch, starts, self._normal(2 * len(starts)))
            if learnt is not None:
                noise = self._normal(len(starts))
                _, log_probs = sac.act(networks.actor_weights.flat, networks.actor, batch.features, noise)
                yield "ent_coef_loss", self._update_temperature(learnt, log_probs.mean() - objective.log_scale)
            networks.follow_critics(self.tau)

    def _torch_update(self, batch: Batch, starts: np.ndarray, *, with_actor: bool) -> Losses:
        states, actions, next_states, rewards, discounts, first = map(self._tensor, (*batch, starts))
        learnt, size = self.log_ent_coef, len(starts)
        objective = self._objective(float(self.ent_coef_tensor if learnt is None else learnt.detach().exp()))

        def act(observations: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
            mean, log_std, _ = self.actor.get_action_dist_params(observations)
            return losses.squashed(mean, log_std, self._tensor(self._normal(len(observations))))

        def values(critic: torch.nn.Module, observations: torch.Tensor, chosen: torch.Tensor) -> torch.Tensor:
            return torch.cat(critic(observations, chosen), dim=1).T

        def terms(*, for_actor: bool) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
            with torch.set_grad_enabled(for_actor):
                chosen, log_probs = act(torch.cat([next_states, first]))
                next_q = (values(critic, next_states, chosen[:size]) for critic in (self.critic, self.critic_target))
                goals = losses.targets(objective, rewards, discounts, *next_q, log_probs[:size])  # type: ignore[call-arg]
            with torch.set_grad_enabled(not for_actor):
                q = values(self.critic, states, actions)
            return goals, q, values(self.critic, first, chosen[size:])

        self.policy.set_training_mode(True)
        yield "ent_coef", objective.temperature
        critic_loss = losses.critic_loss(objective, *terms(for_actor=False))
        yield "critic_loss", descend(self.critic.optimizer, critic_loss)
        if with_actor:
            actor_loss = losses.actor_loss(objective, *terms(for_actor=True))
            yield "actor_loss", descend(self.actor.optimizer, actor_loss)
            if learnt is not None and self.ent_coef_optimizer is not None:
                with torch.no_grad():
                    excess = act(states)[1].mean() - objective.log_scale + float(self.target_entropy)
                yield "ent_coef_loss", descend(self.ent_coef_optimizer, -(learnt * excess).sum())
            polyak_update(self.critic.parameters(), self.critic_target.parameters(), self.tau)


def _kernel_steps(networks: CompiledOMPO) -> "tuple[partial[float], partial[float]]":
    """The critics' and the actor's, which both wait for an objective, a batch, start states and noise."""
    critics, actor = networks.critic_optimizer.for_kernels(), networks.actor_optimizer.for_kernels()
    target = networks.critic_target.flat
    return (
        partial(pinned(kernels.update_critics), critics, target, networks.critics, actor.weights, networks.actor),
        partial(pinned(kernels.update_actor), actor, networks.actor, critics.weights, target, networks.critics),
    )
