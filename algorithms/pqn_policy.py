"""PQN's network, with the face of an actor-critic, so that SB3's on-policy loop and ours can play it."""

from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, CombinedExtractor, FlattenExtractor, NatureCNN
from stable_baselines3.common.type_aliases import PyTorchObs, Schedule
from stable_baselines3.dqn.policies import QNetwork
from torch import nn

from rlathlon.algorithms.layers import SmallCNN, add_layer_norms
from rlathlon.common.stored_names import PUBLIC_MODULE


class PQNPolicy(BasePolicy):
    """A Q-network with layer norm before each activation. It acts epsilon-greedily, and a state's value is its best Q.

    :param net_arch: Default: 128x128, or after a network for images, no more layers.
    :param features_extractor_class: Default: SB3's for the kind of observation.
    """

    __module__ = PUBLIC_MODULE
    epsilon: torch.Tensor

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Discrete,
        lr_schedule: Schedule,
        net_arch: list[int] | None = None,
        activation_fn: type[nn.Module] = nn.ReLU,
        features_extractor_class: type[BaseFeaturesExtractor] | None = None,
        features_extractor_kwargs: dict[str, Any] | None = None,
        normalize_images: bool = True,
        optimizer_class: type[torch.optim.Optimizer] = torch.optim.RAdam,
        optimizer_kwargs: dict[str, Any] | None = None,
        use_sde: bool = False,  # SB3 hands it to every on-policy policy
    ) -> None:
        has_image, is_dict = is_image_space(observation_space), isinstance(observation_space, spaces.Dict)
        usual = CombinedExtractor if is_dict else NatureCNN if has_image else FlattenExtractor
        super().__init__(
            observation_space,
            action_space,
            features_extractor_class or usual,
            features_extractor_kwargs,
            normalize_images=normalize_images,
            optimizer_class=optimizer_class,
            optimizer_kwargs=optimizer_kwargs,
        )
        self.net_arch = ([] if has_image else [128, 128]) if net_arch is None else net_arch
        self.activation_fn, extractor = activation_fn, self.make_features_extractor()
        self.q_net = QNetwork(
            observation_space,
            action_space,
            extractor,
            extractor.features_dim,
            self.net_arch,
            activation_fn,
            normalize_images,
        )
        add_layer_norms(self.q_net.q_net)
        for part in [part for part in extractor.modules() if type(part) in (NatureCNN, SmallCNN)]:
            for layers in part.children():
                _normalise_before_relus(layers)  # type: ignore[arg-type]
        self.register_buffer("epsilon", torch.ones(()), persistent=False)
        settings: dict[str, Any] = {"lr": lr_schedule(1)} | self.optimizer_kwargs
        self.optimizer = optimizer_class(self.parameters(), **settings)

    def forward(self, observations: PyTorchObs, deterministic: bool = False) -> tuple[torch.Tensor, ...]:
        """The actions, the states' values, and zeros in place of log-probabilities."""
        q = self.q_net(observations)
        values, actions = q.max(dim=1)
        if not deterministic:
            chance, choice = torch.rand(2, len(q), device=q.device)
            actions = torch.where(
                chance < self.epsilon, (choice * q.shape[1]).long().clamp(max=q.shape[1] - 1), actions
            )
        return actions, values[:, None], torch.zeros_like(values)

    def predict_values(self, observations: PyTorchObs) -> torch.Tensor:
        return self.q_net(observations).amax(dim=1, keepdim=True)  # type: ignore[no-any-return]

    def _predict(self, observation: PyTorchObs, deterministic: bool = False) -> torch.Tensor:
        return self.forward(observation, deterministic)[0]

    def _get_constructor_parameters(self) -> dict[str, Any]:
        names = (
            "net_arch activation_fn features_extractor_class features_extractor_kwargs optimizer_class optimizer_kwargs"
        )
        own = {name: getattr(self, name) for name in names.split()}
        return super()._get_constructor_parameters() | own | {"lr_schedule": self._dummy_schedule}


def _normalise_before_relus(layers: nn.Sequential) -> None:
    """A convolution is normalised over its channels and positions together, as CleanRL does it."""
    for index in reversed(range(1, len(layers))):
        if isinstance(layers[index], nn.ReLU) and isinstance(before := layers[index - 1], nn.Conv2d | nn.Linear):
            width = len(before.weight)
            layers.insert(index, nn.GroupNorm(1, width) if isinstance(before, nn.Conv2d) else nn.LayerNorm(width))
