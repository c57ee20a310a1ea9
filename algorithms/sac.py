"""Soft actor-critic."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import stable_baselines3
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.sac import policies

from rlathlon.algorithms.base.constructors import extending
from rlathlon.algorithms.base.continuous import ActorAndCritics
from rlathlon.algorithms.base.off_policy import CompiledOffPolicy
from rlathlon.algorithms.binding.features import feature_encoder
from rlathlon.algorithms.binding.flat_weights import FlatWeights
from rlathlon.algorithms.binding.limits import UnsupportedError, layers_of, require_stock
from rlathlon.algorithms.binding.shared_optimizer import SharedOptimizer
from rlathlon.algorithms.buffers.replay import uniform_slots
from rlathlon.algorithms.kernels import mlp
from rlathlon.algorithms.kernels import sac as kernels
from rlathlon.algorithms.kernels.optimizers import Optimizer, take_step
from rlathlon.algorithms.kernels.replay import EMPTY_BATCH, Batch
from rlathlon.common.jit import pinned


class SoftActorAndCritics(ActorAndCritics):
    def __init__(self, model: stable_baselines3.SAC) -> None:
        actor: Any = model.policy.actor
        feature_encoder(model.policy, actor.features_extractor)  # the likeliest obstacle, so it is named first
        require_stock(model.policy, policies.SACPolicy, "policy")
        require_stock(actor, policies.Actor, "actor")
        if actor.use_sde:
            raise UnsupportedError("use_sde is set")
        if (policies.LOG_STD_MIN, policies.LOG_STD_MAX) != (kernels.LOG_STD_MIN, kernels.LOG_STD_MAX):
            raise UnsupportedError("SB3's limits on log_std have been changed")
        # The two heads run as one layer of twice the width.
        heads = dict(zip(actor.mu.parameters(), actor.log_std.parameters(), strict=True))
        super().__init__(model.policy, [*layers_of(actor.latent_pi), actor.mu], heads)
        self.actor[-1, mlp.OUTPUTS] *= 2
        self.temperature = None
        if model.ent_coef_optimizer is not None and model.log_ent_coef is not None:
            self.temperature = SharedOptimizer(model.ent_coef_optimizer, FlatWeights([model.log_ent_coef]).share())

    def is_intact(self) -> bool:
        return super().is_intact() and (self.temperature is None or self.temperature.is_intact())


class SAC(CompiledOffPolicy[SoftActorAndCritics], stable_baselines3.SAC):
    """`stable_baselines3.SAC`, with the same arguments and files, compiled for MLP policies on a CPU."""

    @extending(stable_baselines3.SAC)
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)

    def _compile_networks(self) -> SoftActorAndCritics:
        return SoftActorAndCritics(self)

    def _bound_objects(self) -> tuple[object, ...]:
        return *super()._bound_objects(), self.actor.optimizer, self.critic.optimizer, self.ent_coef_optimizer

    def _example_calls(self, compiled: SoftActorAndCritics) -> "list[partial[Any]]":
        rows = EMPTY_BATCH.features
        return [
            *super()._example_calls(compiled),
            *compiled.example_calls(),
            partial(kernels.act, compiled.actor_weights.flat, compiled.actor, rows, rows),
            partial(compiled.actor_update(kernels.update_actor), rows, rows, 0.0),
            partial(take_step, compiled.actor_optimizer.for_kernels()),
        ]

    def _act(
        self, networks: SoftActorAndCritics, features: np.ndarray, noise: ActionNoise | None
    ) -> tuple[np.ndarray, np.ndarray]:
        normal = self._generator.standard_normal((len(features), networks.action_size), np.float32)
        return networks.explore(kernels.act(networks.actor_weights.flat, networks.actor, features, normal)[0], noise)

    def _batch_source(self, networks: SoftActorAndCritics) -> Callable[[int], Batch]:
        """From a size to an update's batch."""
        sample = self._batch_sampler(networks)
        return lambda size: sample(uniform_slots(self.replay_buffer, self._generator, size))

    def _temperature(self, learnt: Optimizer | None) -> float:
        return float(self.ent_coef_tensor) if learnt is None else math.exp(learnt.weights[0])

    def _update_temperature(self, learnt: Optimizer, mean_log_prob: float) -> float:
        """Returns the loss."""
        learnt.gradient[0] = slope = -(mean_log_prob + float(self.target_entropy))
        loss = slope * float(learnt.weights[0])
        pinned(take_step)(learnt)
        return loss

    def train(self, gradient_steps: int, batch_size: int = 64) -> None:
        networks = self._kernels()
        if networks is None:
            super().train(gradient_steps, batch_size)
            return
        optimizers = [self.actor.optimizer, self.critic.optimizer, self.ent_coef_optimizer]
        self._update_learning_rate([optimizer for optimizer in optimizers if optimizer is not None])
        draw_batch, update_critics = self._batch_source(networks), networks.critic_update()
        update_actor = networks.actor_update(kernels.update_actor)
        temperature = None if networks.temperature is None else networks.temperature.for_kernels()
        names = ["ent_coef", "actor_loss", "critic_loss", *([] if temperature is None else ["ent_coef_loss"])]
        totals = dict.fromkeys(names, 0.0)

        for step in range(gradient_steps):
            batch = draw_batch(batch_size)
            normal = self._generator.standard_normal((2, batch_size, networks.action_size), np.float32)
            alpha = self._temperature(temperature)
            next_actions, next_log_probs = kernels.act(
                networks.actor_weights.flat, networks.actor, batch.next_features, normal[1]
            )
            totals["critic_loss"] += update_critics(batch, next_actions, -alpha * next_log_probs, 0.5)
            actor_loss, log_prob = update_actor(batch.features, normal[0], alpha)
            totals["actor_loss"] += actor_loss
            totals["ent_coef"] += alpha
            if temperature is not None:
                totals["ent_coef_loss"] += self._update_temperature(temperature, log_prob)
            if step % self.target_update_interval == 0:  # counted within this call, as in SB3
                networks.follow_critics(self.tau)

        self._n_updates += gradient_steps
        self.logger.record("train/n_updates", self._n_updates, exclude="tensorboard")
        for name, total in totals.items():
            self.logger.record(f"train/{name}", total / gradient_steps)
