"""OMPO's networks."""

from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import CombinedExtractor, create_mlp
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.sac.policies import SACPolicy
from torch import nn

from rlathlon.algorithms.transfer.transition_rows import state_size
from rlathlon.common.stored_names import PUBLIC_MODULE


class OMPOPolicy(SACPolicy):
    """SAC's actor and critics, with layer norm and tanh on their first hidden layer, and Xavier's initial weights.

    :param activation_fn: Of the later layers.
    :param discriminator_arch: The widths of its tanh layers. Default: the critics'.
    """

    __module__ = PUBLIC_MODULE

    def __init__(
        self,
        observation_space: spaces.Box | spaces.Dict,
        action_space: spaces.Box,
        lr_schedule: Schedule,
        *,
        activation_fn: type[nn.Module] = nn.ELU,
        discriminator_arch: list[int] | None = None,
        **kwargs: Any,
    ) -> None:
        if isinstance(observation_space, spaces.Dict):
            kwargs.setdefault("features_extractor_class", CombinedExtractor)
        super().__init__(observation_space, action_space, lr_schedule, activation_fn=activation_fn, **kwargs)
        if not (self.actor_kwargs["net_arch"] and self.critic_kwargs["net_arch"]):
            raise ValueError("OMPO's actor and critics need a hidden layer in net_arch")
        networks: list[Any] = [self.actor.latent_pi, *self.critic.q_networks, *self.critic_target.q_networks]
        for network in networks:
            network[1] = nn.Tanh()
            network.insert(1, nn.LayerNorm(network[0].out_features))
        heads: list[Any] = [self.actor.mu, self.actor.log_std]
        for layer in (*heads, *(layer for network in networks for layer in network if isinstance(layer, nn.Linear))):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)
        self.critic_target.load_state_dict(self.critic.state_dict())

        self.discriminator_arch = discriminator_arch
        widths: Any = self.critic_kwargs["net_arch"] if discriminator_arch is None else discriminator_arch
        inputs = 2 * state_size(observation_space) + heads[0].out_features
        self.discriminator = nn.Sequential(*create_mlp(inputs, 1, widths, nn.Tanh))
        settings: dict[str, Any] = {"lr": lr_schedule(1)} | self.optimizer_kwargs
        actors_own = set(self.actor.parameters())  # a shared features extractor learns with the actor, as in SAC
        self.actor.optimizer = self.optimizer_class(self.actor.parameters(), **settings)
        critics_own = [weight for weight in self.critic.parameters() if weight not in actors_own]
        self.critic.optimizer = self.optimizer_class(critics_own, **settings)
        weights = self.discriminator.parameters()
        self.discriminator_optimizer: torch.optim.Optimizer = self.optimizer_class(weights, **settings)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return super()._get_constructor_parameters() | {"discriminator_arch": self.discriminator_arch}
