"""Torch modules that our options add to SB3's policies.

This file must not move: stock SB3 imports it by name to load a zip that has a `SmallCNN` or a `LightCNN`.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, FlattenExtractor, NatureCNN
from torch import nn
from torch.nn import functional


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


class EdgeConvolution(nn.Conv2d):
    """Each filter sums to 0 over each channel, so it is blind to a plain background, whatever its colour."""

    GAIN = 4.0  # what is left of a picture is faint

    def forward(self, pictures: torch.Tensor) -> torch.Tensor:
        filters = (self.weight - self.weight.mean((2, 3), keepdim=True)) * self.GAIN
        return functional.conv2d(pictures, filters, self.bias, self.stride)


class LightCNN(BaseFeaturesExtractor):
    """For training on a CPU: on Atari, it takes 40% of NatureCNN's multiplications.

    Its first layer looks for edges in patches of 4x4 pixels. Two more convolutions follow, and then a linear
    layer with layer norm. `channels` has the width of each convolution.
    """

    SMALLEST_SIDE = 32

    def __init__(
        self, observation_space: spaces.Box, features_dim: int = 256, channels: Sequence[int] = (32, 32, 64)
    ) -> None:
        super().__init__(observation_space, features_dim)
        shape = observation_space.shape
        if len(shape) != 3 or min(shape[1:]) < self.SMALLEST_SIDE:
            raise ValueError(f"LightCNN needs images of at least 32x32 pixels, not {shape}. Use SmallCNN")
        if len(channels) != 3:
            raise ValueError(f"LightCNN has three convolutions, so channels needs three numbers, not {channels}")
        first, second, third = channels
        convolutions = (
            EdgeConvolution(shape[0], first, 4, 4),
            nn.Conv2d(first, second, 4, 2),
            nn.Conv2d(second, third, 3),
        )
        self.cnn = nn.Sequential(*(part for layer in convolutions for part in (layer, nn.ReLU())), nn.Flatten())
        with torch.no_grad():
            inputs = self.cnn(torch.zeros(1, *shape)).shape[1]
        self.linear = nn.Sequential(nn.Linear(inputs, features_dim), nn.LayerNorm(features_dim), nn.ReLU())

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
        if isinstance(module, NatureCNN | SmallCNN | LightCNN) and type(module) in (NatureCNN, SmallCNN, LightCNN):
            module.cnn.register_forward_pre_hook(_to_channels_last)


def _to_channels_last(module: nn.Module, inputs: tuple[Any, ...]) -> Any:
    images = inputs[0]
    return images.contiguous(memory_format=torch.channels_last) if images.dim() == 4 else images
