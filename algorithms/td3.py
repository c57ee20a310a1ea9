"""TD3 (Fujimoto et al. 2018), and DDPG as its special case."""

from typing import Any

import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.utils import update_learning_rate
from torch.nn import functional

from rlathlon.algorithms.base.actor_critics import ActorAndCritics, lowest
from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.base.losses import Terms, once_per_batch
from rlathlon.algorithms.base.warm_up import scaled_ranges
from rlathlon.algorithms.buffers.replay import ReplayBatch
from rlathlon.algorithms.layers import RunningInputs, add_layer_norms
from rlathlon.algorithms.loops.mirroring import mirrored
from rlathlon.tape.stepping import follow


class DeterministicPolicyGradient(ActorAndCritics, stable_baselines3.TD3):
    """The options that our TD3 and DDPG add to SB3's.

    :param layer_norm: Put layer normalisation before each hidden activation, in the actor and the critics.
    :param normalize_inputs: Standardise observations by running moments, and clip them at 5. The moments are saved with
        the policy.
    :param weight_decay: An L2 penalty on the critics. To put one on the actor too, use
        `policy_kwargs.optimizer_kwargs`.
    :param actor_learning_rate: A number or a schedule that replaces `learning_rate` for the actor.
    :param critic_learning_rate: The same for the critics.
    :param random_shift: Shift sampled pictures by up to this many pixels. 4 is usual for 84x84.
    :param mirror: Add the mirror image of each sampled transition, by the environment's `symmetry`. That doubles the
        batch.
    :param bc_alpha: Makes the actor imitate the actions in the replay buffer, as in TD3+BC. A larger value imitates
        less. By default it does not, unless the model learns offline.
    :param warm_up_ranges: `[low, high]` for each action. Until `learning_starts`, actions are drawn from these ranges,
        with no noise.
    """

    def __init__(
        self,
        *args: Any,
        layer_norm: bool = False,
        normalize_inputs: bool = False,
        weight_decay: float = 0.0,
        actor_learning_rate: float | Schedule | None = None,
        critic_learning_rate: float | Schedule | None = None,
        random_shift: int = 0,
        mirror: bool = False,
        bc_alpha: float | None = None,
        warm_up_ranges: list[list[float]] | None = None,
        **kwargs: Any,
    ) -> None:
        self.layer_norm, self.normalize_inputs, self.weight_decay = layer_norm, normalize_inputs, weight_decay
        self.actor_learning_rate, self.critic_learning_rate = actor_learning_rate, critic_learning_rate
        self.random_shift, self.bc_alpha, self.warm_up_ranges = random_shift, bc_alpha, warm_up_ranges
        self.mirror = mirror
        super().__init__(*args, **kwargs)

    @once_per_batch
    @torch.no_grad()
    def target(self, batch: ReplayBatch) -> torch.Tensor:
        """Return the column that the critics should give. No gradient flows through it."""
        limit = self.target_noise_clip
        noise = (self.target_policy_noise * torch.randn_like(batch.actions)).clamp(-limit, limit)
        actions = (self.actor_target(batch.next_observations) + noise).clamp(-1, 1)
        return batch.rewards + self._discounts(batch) * lowest(self.critic_target(batch.next_observations, actions))

    def critic_loss(self, batch: ReplayBatch) -> Terms:
        """Return named scalars, whose sum the critics minimise."""
        target = self.target(batch)
        return {"critic_loss": sum(functional.mse_loss(q, target) for q in self.q_values(batch))}  # type: ignore[dict-item]

    @once_per_batch
    def chosen_actions(self, batch: ReplayBatch) -> torch.Tensor:
        """Return the actor's actions for the batch's states. A second call costs nothing."""
        return self.actor(batch.observations)  # type: ignore[no-any-return]

    def actor_loss(self, batch: ReplayBatch) -> Terms:
        """Return named scalars, whose sum the actor minimises, after every `policy_delay` steps of the critics."""
        return {"actor_loss": -self._actors_choice(batch)[1].mean()}

    @once_per_batch
    def _actors_choice(self, batch: ReplayBatch) -> tuple[torch.Tensor, torch.Tensor]:
        actions = self.chosen_actions(batch)
        return actions, self.critic.q1_forward(batch.observations, actions)

    def _update(self, batch: ReplayBatch, is_whole: bool) -> None:
        self._update_critics(batch)
        if is_whole:
            self._update_actor(batch)
            follow(self.critic.parameters(), self.critic_target.parameters(), self.tau)
            follow(self.actor.parameters(), self.actor_target.parameters(), self.tau)
            follow(self.critic_batch_norm_stats, self.critic_batch_norm_stats_target, 1.0)
            follow(self.actor_batch_norm_stats, self.actor_batch_norm_stats_target, 1.0)

    def _cadence(self) -> tuple[int, bool]:
        return self.policy_delay, True

    def _suits_rounds(self) -> bool:
        return not self.normalize_inputs and super()._suits_rounds()

    def _suits_compiled_training(self) -> bool:
        has_schedule = callable(self.actor_learning_rate) or callable(self.critic_learning_rate)
        return not has_schedule and super()._suits_compiled_training()

    def _warm_up_ends(self) -> tuple[Any, Any]:
        return (-1, 1) if self.warm_up_ranges is None else scaled_ranges(self.warm_up_ranges, self.action_space)

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        """Within `warm_up_ranges` there is no noise, which would lead out of them."""
        if self.warm_up_ranges is None or self.num_timesteps >= learning_starts:
            return super()._sample_action(learning_starts, action_noise, n_envs)
        low, high = self._warm_up_ends()
        scaled = self._generator.uniform(low, high, (n_envs, len(low))).astype(np.float32)
        scaled = scaled.reshape(n_envs, *self.action_space.shape or ())
        return self.policy.unscale_action(scaled), scaled

    def _extend_policy(self) -> None:
        self._warm_up_ends()  # a mistake shows now, and not at the first step
        actors, critics = (self.actor, self.actor_target), (self.critic, self.critic_target)
        if self.layer_norm:
            networks: list[Any] = [*(actor.mu for actor in actors), *critics[0].q_networks, *critics[1].q_networks]
            for network in networks:
                add_layer_norms(network)
            self.actor.optimizer, self.critic.optimizer = map(self._new_optimizer, (self.actor, self.critic))
        if self.weight_decay:
            self.critic.optimizer.param_groups[0]["weight_decay"] = self.weight_decay
        if self.normalize_inputs:
            space, normalizer = self.observation_space, self._vec_normalize_env
            is_flattened = type(self.actor.features_extractor) is FlattenExtractor
            if not (isinstance(space, spaces.Box) and len(space.shape) <= 2 and is_flattened):
                raise ValueError("normalize_inputs needs an MlpPolicy on a Box of numbers, not images")
            if normalizer is not None and normalizer.norm_obs:
                raise ValueError("normalize_inputs and VecNormalize would both scale the observations; use one")
            inputs = RunningInputs(space).to(self.device)
            for owner in (*actors, *critics):
                owner.features_extractor = inputs

    @mirrored
    def _on_step(self) -> None:
        super()._on_step()
        if not self.offline:
            self._observe_inputs(self._last_obs)

    def _observe_inputs(self, observations: Any) -> None:
        if self.normalize_inputs:
            inputs: Any = self.actor.features_extractor
            inputs.observe(observations)
            if self._mirrors is not None:
                inputs.observe(self._mirrors[0](np.asarray(observations)))

    @mirrored
    def _update_learning_rate(self, optimizers: list[torch.optim.Optimizer] | torch.optim.Optimizer) -> None:
        super()._update_learning_rate(optimizers)
        own_rates = {
            "actor": (self.actor_learning_rate, self.actor),
            "critic": (self.critic_learning_rate, self.critic),
        }
        for name, (rate, network) in own_rates.items():
            if rate is not None:
                now = self._scheduled(rate)
                update_learning_rate(network.optimizer, now)
                self.logger.record(f"train/{name}_learning_rate", now)


class TD3(DeterministicPolicyGradient):
    """A drop-in replacement for `stable_baselines3.TD3` that is compiled on a CPU.

    Override `target`, `critic_loss` or `actor_loss` to change what it learns. `DeterministicPolicyGradient` lists its
    extra options.
    """

    __init__ = extending(stable_baselines3.TD3)(DeterministicPolicyGradient.__init__)


class DDPG(DeterministicPolicyGradient, stable_baselines3.DDPG):
    """A drop-in replacement for `stable_baselines3.DDPG` that is compiled on a CPU.

    Override `target`, `critic_loss` or `actor_loss` to change what it learns. `DeterministicPolicyGradient` lists its
    extra options.
    """

    __init__ = extending(stable_baselines3.DDPG)(DeterministicPolicyGradient.__init__)
