"""What SAC, TD3 and DDPG share: an actor within bounds, and critics of a state and an action."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.policies import ContinuousCritic

from rlathlon.algorithms.binding import limits
from rlathlon.algorithms.binding.acting import action_bounds
from rlathlon.algorithms.binding.features import feature_encoder, input_scaling
from rlathlon.algorithms.binding.flat_weights import FlatWeights
from rlathlon.algorithms.binding.limits import UnsupportedError, layers_of
from rlathlon.algorithms.binding.shared_optimizer import SharedOptimizer
from rlathlon.algorithms.kernels.acting import add_noise_and_stretch
from rlathlon.algorithms.kernels.critics import update_critics
from rlathlon.algorithms.kernels.optimizers import polyak
from rlathlon.algorithms.kernels.replay import EMPTY_BATCH
from rlathlon.common.jit import pinned

_NO_NOISE = np.empty(0)


class ActorAndCritics:
    """Shares a policy's weights and optimiser states with the kernels, or raises UnsupportedError.

    `actor_layers` and `followed_by` describe the actor, as `FlatWeights` takes them.
    """

    def __init__(
        self, policy: Any, actor_layers: list[Any], followed_by: Mapping[torch.Tensor, torch.Tensor] | None = None
    ) -> None:
        networks = [network for network in policy.children() if hasattr(network, "features_extractor")]
        self.encode = feature_encoder(policy, *(network.features_extractor for network in networks))
        self.scaling = input_scaling(policy.actor.features_extractor)
        limits.require_plain_parameters(policy)
        self._bounds, self._action_shape = action_bounds(policy.action_space), (-1, *policy.action_space.shape)
        self.action_size = self._bounds.shape[1]

        self.actor_weights = FlatWeights(policy.actor.parameters(), followed_by).share()
        self.actor = self.actor_weights.network(actor_layers)
        self.critic_weights, self.critics = _share_critics(policy.critic)
        self.critic_target, target_tables = _share_critics(policy.critic_target)
        limits.require_same_layout(self.critics, target_tables)
        self.actor_weights.require_all_used()
        self.actor_optimizer = SharedOptimizer(policy.actor.optimizer, self.actor_weights)
        self.critic_optimizer = SharedOptimizer(policy.critic.optimizer, self.critic_weights)

    def is_intact(self) -> bool:
        return self.actor_optimizer.is_intact() and self.critic_optimizer.is_intact() and self.critic_target.is_intact()

    def can_act(self) -> bool:
        return self.actor_weights.is_intact()

    def explore(self, actions: np.ndarray, noise: ActionNoise | None) -> tuple[np.ndarray, np.ndarray]:
        """Actions for the environments and for replay, from rows within [-1, 1]."""
        drawn = _NO_NOISE
        if noise is not None:
            drawn = (np.zeros((len(actions), *self._action_shape[1:])) + noise()).reshape(-1)
        return add_noise_and_stretch(actions, drawn, self._bounds).reshape(self._action_shape), actions

    def critic_update(self) -> "partial[float]":
        """`update_critics`, with the optimiser's settings as they are now."""
        optimizer = self.critic_optimizer.for_kernels()
        return partial(pinned(update_critics), optimizer, self.critic_target.flat, self.critics)

    def actor_update(self, kernel: Callable[..., Any]) -> "partial[Any]":
        optimizer = self.actor_optimizer.for_kernels()
        return partial(pinned(kernel), optimizer, self.actor, self.critic_weights.flat, self.critics)

    def follow_critics(self, tau: float) -> None:
        polyak(self.critic_weights.flat, self.critic_target.flat, float(tau))

    def example_calls(self) -> "list[partial[Any]]":
        rows, flat = EMPTY_BATCH.features, self.critic_weights.flat
        return [
            partial(add_noise_and_stretch, rows, _NO_NOISE, self._bounds),
            partial(self.critic_update(), EMPTY_BATCH, rows, np.empty(0), 0.0),
            partial(polyak, flat, flat, 0.0),
        ]


def _share_critics(critic: ContinuousCritic) -> tuple[FlatWeights, np.ndarray]:
    limits.require_stock(critic, ContinuousCritic, "critic")
    weights = FlatWeights(critic.parameters()).share()
    tables = [weights.network(layers_of(network)) for network in critic.q_networks]
    if len({table.shape for table in tables}) != 1:
        raise UnsupportedError("the critics differ in depth")
    weights.require_all_used()
    return weights, np.stack(tables)
