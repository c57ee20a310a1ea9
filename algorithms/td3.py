"""TD3, and DDPG as its special case."""

from functools import partial
from typing import Any

import numpy as np
import stable_baselines3
import torch
from gymnasium import spaces
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.common.utils import update_learning_rate
from stable_baselines3.td3 import policies

from rlathlon.algorithms.base.cloning import train_with_cloning, update_actor_with_cloning
from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.base.continuous import ActorAndCritics
from rlathlon.algorithms.base.off_policy import CompiledOffPolicy
from rlathlon.algorithms.base.warm_up import scaled_ranges
from rlathlon.algorithms.binding.flat_weights import FlatWeights
from rlathlon.algorithms.binding.limits import layers_of, require_same_layout, require_stock
from rlathlon.algorithms.buffers.replay import uniform_slots
from rlathlon.algorithms.kernels import td3 as kernels
from rlathlon.algorithms.kernels.optimizers import polyak
from rlathlon.algorithms.kernels.replay import EMPTY_BATCH
from rlathlon.algorithms.layers import RunningInputs, add_layer_norms


class DeterministicActorAndCritics(ActorAndCritics):
    def __init__(self, policy: policies.TD3Policy) -> None:
        super().__init__(policy, layers_of(policy.actor.mu))
        require_stock(policy, policies.TD3Policy, "policy")
        for actor in (policy.actor, policy.actor_target):
            require_stock(actor, policies.Actor, "actor")
        self.actor_target = FlatWeights(policy.actor_target.parameters()).share()
        require_same_layout([self.actor], [self.actor_target.network(layers_of(policy.actor_target.mu))])

    def is_intact(self) -> bool:
        return super().is_intact() and self.actor_target.is_intact()


class DeterministicPolicyGradient(CompiledOffPolicy[DeterministicActorAndCritics], stable_baselines3.TD3):
    """What our TD3 and DDPG share, with their options.

    :param layer_norm: Layer norm before each hidden activation, in the actor and the critics.
    :param normalize_inputs: Standardise observations by running moments that are saved with the policy.
    :param weight_decay: An L2 penalty on the critics, as in the DDPG paper.
    :param actor_learning_rate: In place of `learning_rate`, for the actor. So is `critic_learning_rate`.
    :param random_shift: Shift sampled images by up to this many pixels. 4 is usual for 84x84.
    :param bc_alpha: TD3+BC, for recorded data: the actor also imitates it. The larger, the less. 2.5 is usual.
    :param warm_up_ranges: [low, high] for each action. Until `learning_starts` they are drawn from there.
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
        bc_alpha: float | None = None,
        warm_up_ranges: list[list[float]] | None = None,
        **kwargs: Any,
    ) -> None:
        self.layer_norm, self.normalize_inputs, self.weight_decay = layer_norm, normalize_inputs, weight_decay
        self.actor_learning_rate, self.critic_learning_rate = actor_learning_rate, critic_learning_rate
        self.random_shift, self.bc_alpha, self.warm_up_ranges = random_shift, bc_alpha, warm_up_ranges
        super().__init__(*args, **kwargs)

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

    def _compile_networks(self) -> DeterministicActorAndCritics:
        return DeterministicActorAndCritics(self.policy)

    def _bound_objects(self) -> tuple[object, ...]:
        return *super()._bound_objects(), self.actor.optimizer, self.critic.optimizer

    def _example_calls(self, compiled: DeterministicActorAndCritics) -> "list[partial[Any]]":
        rows, weights = EMPTY_BATCH.features, compiled.actor_weights.flat
        return [
            *super()._example_calls(compiled),
            *compiled.example_calls(),
            partial(kernels.act, weights, compiled.actor, rows),
            partial(kernels.smoothed_actions, weights, compiled.actor, rows, rows, 0.0, 0.0),
            partial(compiled.actor_update(kernels.update_actor), rows),
        ]

    def _act(
        self, networks: DeterministicActorAndCritics, features: np.ndarray, noise: ActionNoise | None
    ) -> tuple[np.ndarray, np.ndarray]:
        return networks.explore(kernels.act(networks.actor_weights.flat, networks.actor, features), noise)

    def _on_step(self) -> None:
        super()._on_step()
        if not self.offline:
            self._observe_inputs(self._last_obs)

    def _observe_inputs(self, observations: Any) -> None:
        if self.normalize_inputs:
            inputs: Any = self.actor.features_extractor
            inputs.observe(observations)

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

    def train(self, gradient_steps: int, batch_size: int = 100) -> None:
        networks = self._kernels()
        if networks is None:
            with self._shifting_samples():
                train = super().train if self.bc_alpha is None else partial(train_with_cloning, self, self.bc_alpha)
                train(gradient_steps, batch_size)
            return
        self._update_learning_rate([self.actor.optimizer, self.critic.optimizer])
        sample, update_critics = self._batch_sampler(networks), networks.critic_update()
        smoothing = float(self.target_policy_noise), float(self.target_noise_clip)
        actor_losses, critic_loss = [], 0.0

        for _ in range(gradient_steps):
            self._n_updates += 1
            batch = sample(uniform_slots(self.replay_buffer, self._generator, batch_size))
            normal = self._generator.standard_normal(batch.actions.shape, np.float32)
            target = networks.actor_target.flat
            next_actions = kernels.smoothed_actions(target, networks.actor, batch.next_features, normal, *smoothing)
            critic_loss += update_critics(batch, next_actions, np.zeros(len(normal)), 1.0)
            if self._n_updates % self.policy_delay == 0:
                if self.bc_alpha is None:
                    actor_losses.append(networks.actor_update(kernels.update_actor)(batch.features))
                else:
                    actor_losses.append(update_actor_with_cloning(networks, batch, self.bc_alpha))
                networks.follow_critics(self.tau)
                polyak(networks.actor_weights.flat, networks.actor_target.flat, float(self.tau))

        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        if actor_losses:
            self.logger.record("train/actor_loss", sum(actor_losses) / len(actor_losses))
        self.logger.record("train/critic_loss", critic_loss / gradient_steps)


class TD3(DeterministicPolicyGradient):
    """`stable_baselines3.TD3`, compiled for MLP policies on a CPU. Its base class lists the extra options."""

    __init__ = extending(stable_baselines3.TD3)(DeterministicPolicyGradient.__init__)


class DDPG(DeterministicPolicyGradient, stable_baselines3.DDPG):
    """`stable_baselines3.DDPG`, compiled for MLP policies on a CPU. Its base class lists the extra options."""

    __init__ = extending(stable_baselines3.DDPG)(DeterministicPolicyGradient.__init__)
