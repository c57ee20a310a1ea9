"""OMPO: occupancy-matching policy optimisation (Luo et al. 2024, arXiv 2405.19080).

The critics' and the actor's losses are AlgaeDICE's. With T the temperature, each critic has the residual

    delta = r + discount * (0.05 Q(s', a') + 0.95 min Q_target(s', a') - T log pi(a' | s')) - Q(s, a)
"""

from collections.abc import Iterable
from functools import partial
from operator import itemgetter
from typing import Any, ClassVar

import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, ReplayBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.type_aliases import GymEnv
from torch.nn import functional

from rlathlon.algorithms.base.actor_critics import lowest
from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.base.losses import Terms
from rlathlon.algorithms.binding.acting import action_bounds
from rlathlon.algorithms.binding.inputs import Observations, parts_of, whole_of
from rlathlon.algorithms.buffers.experience import each_part
from rlathlon.algorithms.buffers.hindsight import draw_rows, has_samples
from rlathlon.algorithms.buffers.replay import ReplayBatch, ReplayBatches, torch_batch
from rlathlon.algorithms.transfer import start_states
from rlathlon.algorithms.transfer.ompo_policy import OMPOPolicy
from rlathlon.algorithms.transfer.transition_rows import state_size, transition_rows
from rlathlon.algorithms.transfer.two_domains import TwoDomains
from rlathlon.tape.taped import Taped

_TABLES = ("observations", "next_observations", "actions", "rewards", "dones", "timeouts")
_ONLINE_SHARE = 0.05  # of the next state's value; the rest is the lowest target critic's
_LARGEST_RESIDUAL = 1e6


class OMPO(TwoDomains):
    """An actor-critic whose reward is corrected by a discriminator between recent transitions and all of them.

    With `source_env` it adapts from that domain to `env`. Without, `env` may be stationary or drift. The other
    arguments are SAC's, but `gradient_steps` is 3 and `learning_starts` 5,000, or with a source 30 and 1,000. The
    networks are 256x256 with ELU, and their first layer has layer norm and tanh. `policy_kwargs` takes `net_arch` and
    `discriminator_arch`.

    :param source_env: The source domain. `env` is the target.
    :param source_ratio: How much is played in the source for each `source_unit` in the target.
    :param source_unit: `step` or `episode`.
    :param exponent: The exponent of the critics' residuals. It must be above 1.
    :param correction_weight: The weight of the discriminator's logit in the reward, and of the start states in the
        losses.
    :param correction: If false, there is no discriminator, and the losses stay as they are.
    :param reverse_correction: Add the logit to the reward, where the authors subtract it.
    :param reward_offset: Added to every reward in training. It pays for staying alive.
    :param reward_floor: The lowest that a reward can be after that.
    :param policy_delay: The critics' updates for each update of the actor, the temperature and the targets.
    :param local_buffer_size: The discriminator is trained each time that the target has given this many new
        transitions.
    :param discriminator_rounds: How often it then gets a fresh sample of all transitions.
    :param discriminator_steps: Its updates on each such sample.
    :param discriminator_batch_size: The size of its batches.
    :param gradient_penalty: The weight of the penalty that draws its slope towards 1.
    :param initial_resets: How many start states are drawn before training. Each target episode adds one.
    :param mirror: Add the mirror image of each sampled transition, by the environment's `symmetry`. That doubles the
        batch.
    """

    policy_aliases: ClassVar[dict[str, type[BasePolicy]]] = {"MlpPolicy": OMPOPolicy, "MultiInputPolicy": OMPOPolicy}
    policy: OMPOPolicy
    _has_target_of_one_column = False
    _companions = (*TwoDomains._companions, "local_buffer", "_starts", "_start_count")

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
        reverse_correction: bool = False,
        reward_offset: float = 1.0,
        reward_floor: float | None = None,
        policy_delay: int = 2,
        local_buffer_size: int = 1000,
        discriminator_rounds: int = 10,
        discriminator_steps: int = 20,
        discriminator_batch_size: int = 256,
        gradient_penalty: float = 10.0,
        initial_resets: int = 256,
        mirror: bool = False,
        **kwargs: Any,
    ) -> None:
        self.source_env, self.source_ratio, self.source_unit = source_env, source_ratio, source_unit
        self.exponent, self.correction_weight, self.correction = exponent, correction_weight, correction
        self.reverse_correction = reverse_correction
        self.reward_offset, self.reward_floor, self.policy_delay = reward_offset, reward_floor, policy_delay
        self.local_buffer_size, self.initial_resets = local_buffer_size, initial_resets
        self.discriminator_rounds, self.discriminator_steps = discriminator_rounds, discriminator_steps
        self.discriminator_batch_size, self.gradient_penalty = discriminator_batch_size, gradient_penalty
        usual = (5000, 3) if source_env is None else (1000, 30)
        for name, value in zip(("learning_starts", "gradient_steps"), usual, strict=True):
            kwargs[name] = value if kwargs.get(name) is None else kwargs[name]
        super().__init__(*args, mirror=mirror, **kwargs)

    def target(self, batch: ReplayBatch) -> torch.Tensor:
        """What the critics should give, with a column for each. No gradient flows through it."""
        return self._goals(batch)

    def critic_loss(self, batch: ReplayBatch) -> Terms:
        """The sum over the critics of mean(|delta|^p / p + w Q(s0, a0)), where p is the exponent."""
        errors = (self.target(batch) - torch.cat(self.q_values(batch), dim=1)).abs() ** self.exponent / self.exponent
        with torch.no_grad():
            first_actions = self.actor(batch.start_observations)
        return {"critic_loss": (errors + self._start_values(batch, first_actions)).mean(dim=0).sum()}

    def actor_loss(self, batch: ReplayBatch) -> Terms:
        """-mean(c delta + w Q(s0, a0)), with c = max(delta, 0)^(p - 1) held constant."""
        residuals = self._goals(batch) - torch.cat(self.q_values(batch), dim=1).detach()
        weights = residuals.detach().clamp(0, _LARGEST_RESIDUAL) ** (self.exponent - 1)
        starts = self._start_values(batch, self.actor(batch.start_observations))
        return {"actor_loss": -(weights * residuals + starts).mean()}

    def _goals(self, batch: ReplayBatch) -> torch.Tensor:
        actions, log_prob = self.actor.action_log_prob(batch.next_observations)
        online = torch.cat(self.critic(batch.next_observations, actions), dim=1)
        cautious = lowest(self.critic_target(batch.next_observations, actions))
        value = _ONLINE_SHARE * online + (1 - _ONLINE_SHARE) * cautious
        entropy: torch.Tensor = self._log_scale - log_prob.reshape(-1, 1)
        return batch.rewards + self._discounts(batch) * (value + self.entropy_coefficient() * entropy)

    def _start_values(self, batch: ReplayBatch, actions: torch.Tensor) -> torch.Tensor:
        """w Q(s0, a0)"""
        values = torch.cat(self.critic(batch.start_observations, actions), dim=1)
        return (1 - self.gamma) * self.correction_weight * values

    def _prepared(self, batch: ReplayBatch) -> ReplayBatch:
        rewards = batch.rewards + self.reward_offset
        if self.reward_floor is not None:
            rewards = rewards.clamp(min=self.reward_floor)
        if self.correction:
            weight = self.correction_weight if self.reverse_correction else -self.correction_weight
            rewards = rewards + weight * self.policy.discriminator(transition_rows(batch)).detach()
        return batch._replace(rewards=rewards)

    def _update(self, batch: ReplayBatch, is_whole: bool) -> None:
        self.log_value("ent_coef", self.entropy_coefficient())
        self._update_critics(batch)
        if is_whole:
            self._minimise(self.actor_loss(batch), self.actor.optimizer)
            if self.ent_coef_optimizer is not None:
                self._update_temperature(self.sampled_actions(batch)[1] - self._log_scale)
            self._follow_critics()

    def _update_discriminator(self, recent: torch.Tensor, past: torch.Tensor) -> None:
        """Cross-entropy, with recent rows as 1, and a penalty that draws the slope between the two towards 1."""
        discriminator, recent, past = self.policy.discriminator, recent.to(self.device), past.to(self.device)
        between = torch.lerp(past, recent, torch.rand_like(past[:, :1])).requires_grad_()
        [slopes] = torch.autograd.grad(discriminator(between).sum(), between, create_graph=True)
        entropy = functional.softplus(-discriminator(recent)).mean() + functional.softplus(discriminator(past)).mean()
        loss = entropy + self.gradient_penalty * ((slopes.norm(dim=1) - 1) ** 2).mean()
        self._minimise({"discriminator_loss": loss}, self.policy.discriminator_optimizer)

    def _extend_policy(self) -> None:
        low, high = action_bounds(self.action_space)  # type: ignore[arg-type]
        self._log_scale = float(np.log((high - low) / 2).sum())  # takes a log-probability to the task's own actions

    def _setup_model(self) -> None:
        if self.exponent <= 1:
            raise ValueError("exponent must be above 1")
        if self.reverse_correction and not self.correction:
            raise ValueError("reverse_correction has no effect with correction off; remove one of the two")
        if self.target_update_interval != 1:
            raise ValueError("OMPO's targets move with its actor: set policy_delay, not target_update_interval")
        super()._setup_model()
        space: Any = self.observation_space
        kind = DictReplayBuffer if isinstance(space, spaces.Dict) else ReplayBuffer
        self.local_buffer = kind(self.local_buffer_size, space, self.action_space, self.device, self.n_envs)
        self._starts = whole_of({key: np.empty((0, *part.shape)) for key, part in parts_of(space).items()})
        self._start_count = 0

    def _keeps_source_apart(self) -> bool:
        """Hindsight takes a buffer's consecutive rows for one episode, so the domains cannot take turns in it."""
        return self.source_env is not None and isinstance(self.replay_buffer, stable_baselines3.HerReplayBuffer)

    def _shares(self, size: int) -> list[tuple[ReplayBuffer, int]]:
        """How many of `size` samples each buffer gives: as many as if one buffer held the steps of both domains."""
        if self.source_buffer is None or not (self.source_steps and has_samples(self.source_buffer)):
            return [(self.replay_buffer, size)]
        from_source = self._generator.binomial(size, self.source_steps / (self.source_steps + self.num_timesteps))
        shares = (self.replay_buffer, size - from_source), (self.source_buffer, from_source)
        return [(buffer, count) for buffer, count in shares if count]

    def _optimizers(self) -> list[torch.optim.Optimizer]:
        return [*super()._optimizers(), self.policy.discriminator_optimizer]

    def _is_whole(self, step: int) -> bool:
        return self._n_updates % self.policy_delay == 0

    def _kinds_of_step(self) -> list[bool]:
        return [True] if self.policy_delay == 1 else [True, False]

    def _update_tapes(self) -> Iterable[Taped]:
        count = min(self.discriminator_batch_size, self.local_buffer_size)
        return [*super()._update_tapes(), *([self._discriminator_tape(count)[0]] if self.correction else [])]

    def _new_batches(self, size: int) -> ReplayBatches:
        starts = Observations(self.observation_space, size).tensors
        return ReplayBatches(self.replay_buffer, size, self._vec_normalize_env, start_observations=starts)

    def _draw(self, batches: ReplayBatches, size: int) -> None:
        """The start states keep the task's own goals, which are the ones that the policy is for."""
        filled = 0
        for buffer, count in self._shares(size):
            draw_rows(batches, buffer, self._generator, count, self._vec_normalize_env, filled)
            filled += count
        chosen = self._generator.integers(min(self._start_count, start_states.length(self._starts)), size=size)
        starts = parts_of(self._features(each_part(itemgetter(chosen), self._starts)))
        for key, tensor in parts_of(batches.tensors.start_observations).items():
            tensor.numpy()[...] = starts[key]

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        states, variables = super()._get_torch_save_params()
        return [*states, "policy.discriminator_optimizer"], variables

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        if not self._start_count and self.env is not None:
            spare_seed = int(self._generator.integers(2**31))
            self._add_starts(start_states.draw_resets(self.env, self.initial_resets, spare_seed))
            self._last_obs = None
        return super()._setup_learn(*args, **kwargs)

    def _add_starts(self, observations: Any) -> None:
        added = start_states.length(observations)
        remember = partial(start_states.remember, count=self._start_count, limit=max(self.buffer_size, added))
        self._starts = each_part(remember, self._starts, observations)
        self._start_count += added

    def _on_step(self) -> None:
        """The target's newest transitions are the last row of the replay buffer."""
        local, newest = self.local_buffer, (self.replay_buffer.pos - 1) % self.replay_buffer.buffer_size
        for table in _TABLES:
            stored = parts_of(getattr(self.replay_buffer, table))
            for key, part in parts_of(getattr(local, table)).items():
                part[local.pos] = stored[key][newest]
        local.pos = (local.pos + 1) % local.buffer_size
        local.full = local.full or local.pos == 0
        if (ended := self.replay_buffer.dones[newest] > 0).any():
            raw: Any = self._last_obs if self._vec_normalize_env is None else self._last_original_obs
            self._add_starts(each_part(itemgetter(ended), raw))

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        if self.correction and self.local_buffer.full:
            self._update_learning_rate(self.policy.discriminator_optimizer)
            with self._binding.lull:
                self.logger.record("train/discriminator_loss", self._train_discriminator())
            self.local_buffer.reset()
        super().train(gradient_steps, batch_size)

    def _train_discriminator(self) -> float:
        """Returns the last loss."""
        generator, loss = self._generator, np.nan
        filled, size = self.replay_buffer.size() * self.n_envs, self.local_buffer.buffer_size * self.n_envs
        recent = self._rows(self.local_buffer, np.arange(size))
        for _ in range(self.discriminator_rounds):
            past = np.concatenate([self._past_rows(*share) for share in self._shares(min(size, filled))])
            taped, inputs = self._discriminator_tape(count := min(self.discriminator_batch_size, len(past)))
            for _ in range(self.discriminator_steps):
                inputs[...] = [rows[generator.permutation(len(rows))[:count]] for rows in (recent, past)]
                loss = float(taped(generator)["discriminator_loss"])
        return loss

    def _past_rows(self, buffer: ReplayBuffer, count: int) -> np.ndarray:
        filled = buffer.size() * self.n_envs
        return self._rows(buffer, self._generator.choice(filled, count, replace=count > filled))

    def _rows(self, buffer: ReplayBuffer, slots: np.ndarray) -> np.ndarray:
        return transition_rows(torch_batch(buffer, self._vec_normalize_env, slots)).cpu().numpy()

    def _discriminator_tape(self, count: int) -> tuple[Taped, np.ndarray]:
        """With the recent and the past rows that it reads."""

        def make() -> tuple[Taped, np.ndarray]:
            inputs = torch.zeros(2, count, 2 * state_size(self.observation_space) + spaces.flatdim(self.action_space))
            update = partial(self._logged, self._update_discriminator, *inputs)
            return self._new_tape(update, training=True), inputs.numpy()

        return self._kept(("discriminator", count), make)
