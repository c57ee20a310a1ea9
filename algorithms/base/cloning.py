"""TD3+BC (Fujimoto and Gu 2021): the actor's loss is -alpha Q / mean|Q| + (action - recorded action)^2."""

import numpy as np
import stable_baselines3
import torch
from stable_baselines3.common.utils import polyak_update
from torch.nn import functional

from rlathlon.algorithms.base.continuous import ActorAndCritics
from rlathlon.algorithms.base.descent import descend
from rlathlon.algorithms.kernels import critics, mlp
from rlathlon.algorithms.kernels.optimizers import take_step
from rlathlon.algorithms.kernels.replay import Batch

_SMALLEST_Q = 1e-8


def update_actor_with_cloning(networks: ActorAndCritics, batch: Batch, alpha: float) -> float:
    """On the compiled path. Returns the loss."""
    optimizer, actor, features = networks.actor_optimizer.for_kernels(), networks.actor, batch.features
    trace = mlp.forward(optimizer.weights, actor, features)
    first_critic = (networks.critic_weights.flat, networks.critics[:1])
    chosen = mlp.output(actor, trace)  # (parts, samples)
    rows, misses = np.ascontiguousarray(chosen.T), chosen - batch.actions.T
    usual_q = float(abs(critics.lowest_q(*first_critic, critics.join(features, rows))[0]).mean())
    weight = alpha / max(_SMALLEST_Q, usual_q)
    loss, by_action = critics.action_gradient(*first_critic, features, rows)
    by_action *= weight
    by_action += 2 / misses.size * misses
    mlp.backward(optimizer.weights, actor, features, trace, by_action, optimizer.gradient)
    take_step(optimizer)
    return weight * loss + float(np.square(misses).mean())


def train_with_cloning(model: stable_baselines3.TD3, alpha: float, gradient_steps: int, batch_size: int) -> None:
    """On the torch path."""
    assert model.replay_buffer is not None
    model.policy.set_training_mode(True)
    model._update_learning_rate([model.actor.optimizer, model.critic.optimizer])
    for _ in range(gradient_steps):
        model._n_updates += 1
        batch = model.replay_buffer.sample(batch_size, env=model._vec_normalize_env)
        with torch.no_grad():
            noise = model.target_policy_noise * torch.randn_like(batch.actions)
            clip = model.target_noise_clip
            ahead = (model.actor_target(batch.next_observations) + noise.clamp(-clip, clip)).clamp(-1, 1)
            next_q = torch.cat(model.critic_target(batch.next_observations, ahead), 1).amin(1, keepdim=True)
            discounts = model.gamma if batch.discounts is None else batch.discounts
            targets = batch.rewards + (1 - batch.dones) * discounts * next_q
        losses = [functional.mse_loss(q, targets) for q in model.critic(batch.observations, batch.actions)]
        model.logger.record("train/critic_loss", descend(model.critic.optimizer, torch.stack(losses).sum()))
        if model._n_updates % model.policy_delay == 0:
            q = model.critic.q1_forward(batch.observations, chosen := model.actor(batch.observations))
            usual_q = max(_SMALLEST_Q, q.abs().mean().item())
            loss = functional.mse_loss(chosen, batch.actions) - alpha * q.mean() / usual_q
            model.logger.record("train/actor_loss", descend(model.actor.optimizer, loss))
            for online, target in ((model.critic, model.critic_target), (model.actor, model.actor_target)):
                polyak_update(online.parameters(), target.parameters(), model.tau)
            polyak_update(model.critic_batch_norm_stats, model.critic_batch_norm_stats_target, 1.0)
            polyak_update(model.actor_batch_norm_stats, model.actor_batch_norm_stats_target, 1.0)
    model.logger.record("train/n_updates", model._n_updates, exclude="tensorboard")
