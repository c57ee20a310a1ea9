"""Our OMPO beside its authors' code, from the same weights, batches and noise.

Clone github.com/Roythuly/OMPO at commit 94f3b16, and run `python -m benchmarks.ompo_authors FOLDER`. It prints the
largest difference in each loss, and exits with 1 if any is more than rounding explains.
"""

import argparse
import importlib
import sys
from collections import defaultdict
from collections.abc import Iterable
from contextlib import AbstractContextManager
from types import SimpleNamespace
from typing import Any
from unittest import mock

import gymnasium as gym
import numpy as np
import torch
from torch import nn

from rlathlon.algorithms import OMPO
from rlathlon.algorithms.buffers.replay import ReplayBatch

UPDATES, BATCH_SIZE, TOLERANCE = 50, 256, 1e-3


def copy_weights(ours: Iterable[nn.Module], theirs: Iterable[nn.Module]) -> None:
    with_weights = (layer for layer in ours if list(layer.parameters()))
    for own, other in zip(with_weights, theirs, strict=True):
        other.load_state_dict(own.state_dict())


def their_learners(model: OMPO) -> tuple[Any, Any]:
    """Their agent and discriminator, with their default settings and the model's weights."""
    settings = SimpleNamespace(**importlib.import_module("utils.default_config").default_config)
    settings.cuda, settings.alpha = False, 1.0  # their first update has the temperature 0.2, and the next about 1
    states, actions = (gym.spaces.flatdim(space) for space in (model.observation_space, model.action_space))
    agent = importlib.import_module("model.algo").OMPO(states, model.action_space, settings)
    discriminator = importlib.import_module("model.discriminator").Discriminator_SAS(states, actions, settings)
    actor = agent.policy
    layers = actor.linear1, actor.LayerNorm, actor.linear2, actor.mean_linear, actor.log_std_linear
    copy_weights([*model.actor.latent_pi, model.actor.mu, model.actor.log_std], layers)
    for q in (agent.critic, agent.critic_target):
        copy_weights(model.critic.q_networks[0], (q.linear1, q.LayerNorm1, q.linear2, q.linear3))
        copy_weights(model.critic.q_networks[1], (q.linear4, q.LayerNorm2, q.linear5, q.linear6))
    copy_weights(model.policy.discriminator, discriminator.trunk[::2])
    return agent, discriminator


def memory_of(batch: ReplayBatch, *, starts: bool = False) -> SimpleNamespace:
    """Stands in for their replay, which holds rewards with the offset added."""
    states = batch.start_observations if starts else batch.observations
    fields = states, batch.actions, batch.rewards[:, 0] + 1, batch.next_observations, 1 - batch.dones[:, 0]
    return SimpleNamespace(sample=lambda batch_size: [np.asarray(field) for field in fields])


def with_noise(draws: Iterable[torch.Tensor]) -> AbstractContextManager[Any]:
    return mock.patch("torch.distributions.normal._standard_normal", side_effect=list(draws))


def compare(task: str) -> dict[str, float]:
    """The largest difference in each loss, relative to its size where that is above 1."""
    model = OMPO("MlpPolicy", task, reward_floor=1e-6, learning_starts=3000, seed=0).learn(3000)
    (agent, discriminator), replay, found = their_learners(model), model.replay_buffer, defaultdict[str, float](float)

    def draw() -> ReplayBatch:
        starts = replay.sample(BATCH_SIZE).observations
        return ReplayBatch(*replay.sample(BATCH_SIZE))._replace(start_observations=starts).each(torch.Tensor.float)

    def note(ours: dict[str, torch.Tensor], **theirs: float) -> None:
        for name in theirs.keys() & ours.keys():
            found[name] = max(found[name], abs(float(ours[name]) - theirs[name]) / max(1.0, abs(theirs[name])))

    for update in range(UPDATES):
        recent, batch = draw(), draw()
        rows = [torch.cat([each.observations, each.actions, each.next_observations], 1) for each in (recent, batch)]
        torch.manual_seed(update)
        theirs = discriminator.update(memory_of(recent), memory_of(batch), BATCH_SIZE)
        torch.manual_seed(update)
        note(model._logged(model._update_discriminator, *rows), discriminator_loss=theirs)

        # Both draw actions for the next states and for the start states, in opposite orders.
        noise = torch.randn(5, *batch.actions.shape)
        with with_noise(noise):
            memories = memory_of(batch, starts=True), memory_of(batch)
            critic, actor, temperature, _ = agent.update_parameters(*memories, discriminator, 0, update, mock.Mock())
        with with_noise(noise[[1, 0, 3, 2, 4]]):
            logs = model._logged(model._on_batch, batch, update % model.policy_delay == 0)
        note(logs, critic_loss=critic, actor_loss=actor, ent_coef_loss=temperature)
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    sys.path.insert(0, parser.parse_args().folder)
    differences = {task: compare(task) for task in ("Hopper-v5", "Ant-v5")}
    for task, found in differences.items():
        print(f"{task}, {UPDATES} updates: " + ", ".join(f"{name} {size:.1e}" for name, size in sorted(found.items())))
    raise SystemExit(any(size > TOLERANCE for found in differences.values() for size in found.values()))


if __name__ == "__main__":
    main()
