"""Torch modules that our options add to SB3's policies.

This file must not move: stock SB3 imports it by name to load a zip that has a `SmallCNN`.
"""

import math
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, FlattenExtractor, NatureCNN
from torch import nn


class SmallCNN(BaseFeaturesExtractor):
    """3x3 convolutions, then a linear layer with layer norm and tanh, as in DrQ (Kostrikov et al. 2021).

    Without `strides`, the convolutions halve the image until its sides are at most 12: three for 84x84. An image that
    small already gets one, with stride 1.
    """

    def __init__(
        self,
        observation_space: spaces.Box,
        features_dim: int = 128,
        channels: int = 32,
        strides: list[int] | None = None,
    ) -> None:
        super().__init__(observation_space, features_dim)
        if len(observation_space.shape) != 3:
            raise ValueError(f"SmallCNN needs (channels, height, width) images, not {observation_space.shape}")
        depth, height, width = observation_space.shape
        halvings = max(0, math.ceil(math.log2(min(height, width) / 12)))
        convolutions: list[nn.Module] = []
        for stride in strides or [2] * halvings or [1]:
            convolutions += [nn.Conv2d(depth, channels, 3, stride), nn.ReLU()]
            depth, height, width = channels, (height - 3) // stride + 1, (width - 3) // stride + 1
        self.cnn = nn.Sequential(*convolutions, nn.Flatten())
        inputs = depth * height * width
        self.linear = nn.Sequential(nn.Linear(inputs, features_dim), nn.LayerNorm(features_dim), nn.Tanh())

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        return self.linear(self.cnn(observations))  # type: ignore[no-any-return]


class RunningInputs(FlattenExtractor):
    """Standardises observations by the moments of all seen in training. They are buffers, so the zip holds them."""

    EPSILON, CLIP = 1e-8, 5.0
    mean: torch.Tensor
    variance: torch.Tensor
    count: torch.Tensor

    def __init__(self, observation_space: spaces.Box) -> None:
        super().__init__(observation_space)
        start = RunningMeanStd(shape=(self.features_dim,))
        for name, value in (("mean", start.mean), ("variance", start.var), ("count", start.count)):
            self.register_buffer(name, torch.tensor(value, dtype=torch.float64))

    def observe(self, observations: np.ndarray) -> None:
        moments = RunningMeanStd(float(self.count))
        moments.mean, moments.var = self.mean.cpu().numpy(), self.variance.cpu().numpy()
        moments.update(observations.reshape(len(observations), -1))
        self.mean.copy_(torch.from_numpy(moments.mean))
        self.variance.copy_(torch.from_numpy(moments.var))
        self.count.fill_(moments.count)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        standard = (self.flatten(observations) - self.mean) / torch.sqrt(self.variance + self.EPSILON)
        return standard.clamp(-self.CLIP, self.CLIP).float()  # type: ignore[no-any-return]


class Duelling(nn.Module):
    """Q = value + advantage - mean advantage (Wang et al. 2016, equation 9)."""

    def __init__(self, advantage: nn.Sequential, value: nn.Sequential) -> None:
        super().__init__()
        self.advantage, self.value = advantage, value

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        values = self.value(features).unsqueeze(2)  # there is one for each quantile, if there are quantiles
        advantages = self.advantage(features).reshape(*values.shape[:2], -1)
        return (values + advantages - advantages.mean(dim=2, keepdim=True)).flatten(1)  # type: ignore[no-any-return]


def add_layer_norms(network: nn.Sequential) -> None:
    """Between each hidden linear layer and its activation."""
    linear = [(index, module) for index, module in enumerate(network) if isinstance(module, nn.Linear)]
    for index, module in reversed(linear[:-1]):
        network.insert(index + 1, nn.LayerNorm(module.out_features, device=module.weight.device))


def use_channels_last(policy: nn.Module) -> None:
    """Convolutions follow their input's memory layout, and this one is faster. The weights keep theirs.

    Other extractors are left alone, because they may call `.view` on the result.
    """
    for module in policy.modules():
        if isinstance(module, NatureCNN | SmallCNN) and type(module) in (NatureCNN, SmallCNN):
            module.cnn.register_forward_pre_hook(_to_channels_last)


def _to_channels_last(module: nn.Module, inputs: tuple[Any, ...]) -> Any:
    images = inputs[0]
    return images.contiguous(memory_format=torch.channels_last) if images.dim() == 4 else images
