"""Replay for images: each frame is kept once, and can be shifted at random as it is sampled."""

import itertools
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.preprocessing import is_image_space
from torch.nn import functional

from rlathlon.algorithms.binding.inputs import parts_of
from rlathlon.common.stored_names import PUBLIC_MODULE


class FrameArray:
    """Stands in for a replay buffer's (positions, envs, channels, height, width) array of uint8.

    A channel is a `bytes` object, shared with the observation stored just before if that has the same one. So it
    needs no knowledge of how frames are stacked, and Python frees a frame when its last transition is overwritten.
    """

    __module__ = PUBLIC_MODULE

    def __init__(self, positions: int, shape: tuple[int, ...], latest: list[tuple[bytes, ...]]) -> None:
        self.shape = (positions, len(latest), *shape)
        self.channels = np.empty((positions, len(latest)), object)
        self._latest = latest  # per environment; the observations and the next observations share this list

    def __setitem__(self, position: int, observations: np.ndarray) -> None:
        for env, observation in enumerate(observations.astype(np.uint8, copy=False)):
            known = {channel: channel for channel in self._latest[env]}
            channels = tuple(known.setdefault(channel, channel) for channel in map(np.ndarray.tobytes, observation))
            self.channels[position, env] = self._latest[env] = channels

    def __getitem__(self, index: tuple[Any, ...]) -> np.ndarray:
        """For arrays of positions and of environments, which is how SB3 samples."""
        chosen = self.channels[index[0], index[1]]
        pixels = bytearray().join(channel for channels in chosen for channel in channels)
        return np.frombuffer(pixels, np.uint8).reshape(len(chosen), *self.shape[2:])

    def take(self, slots: np.ndarray, rows: np.ndarray) -> None:
        """Copy these observations into the first of the contiguous `rows`. A slot is `position * n_envs + env`."""
        pixels, size = rows.reshape(-1).data, self.shape[3] * self.shape[4]
        for index, channel in enumerate(itertools.chain.from_iterable(self.channels.ravel()[slots])):
            pixels[index * size : (index + 1) * size] = channel


def keeps_frames(buffer: object) -> bool:
    return isinstance(getattr(buffer, "observations", None), FrameArray)


def frame_buffer(
    kind: type[ReplayBuffer], size: int, observation_space: spaces.Box, *args: Any, **kwargs: Any
) -> ReplayBuffer:
    """One of SB3's own buffers, with FrameArrays for its observations."""
    buffer = kind(size, spaces.Box(0, 255, (1,), np.uint8), *args, **kwargs)
    buffer.observation_space, buffer.obs_shape = observation_space, observation_space.shape
    latest: list[tuple[bytes, ...]] = [()] * buffer.n_envs
    for name in ("observations", "next_observations"):
        setattr(buffer, name, FrameArray(buffer.buffer_size, observation_space.shape, latest))
    return buffer


def image_keys(space: spaces.Space[Any]) -> list[str | None]:
    """The parts of an observation that are images. None stands for the whole."""
    parts: dict[Any, spaces.Space[Any]] = dict(space.spaces) if isinstance(space, spaces.Dict) else {None: space}
    return [key for key, part in parts.items() if is_image_space(part, normalized_image=True)]


def shift_images(images: torch.Tensor, pad: int, generator: np.random.Generator) -> torch.Tensor:
    """Repeat the edge `pad` pixels out and crop back at random, with one offset per image (DrQ)."""
    height, width = images.shape[2:]
    padded = functional.pad(images, [pad] * 4, mode="replicate")
    corners = generator.integers(2 * pad + 1, size=(len(images), 2))
    return torch.stack([image[:, y : y + height, x : x + width] for image, (y, x) in zip(padded, corners, strict=True)])


def shift_samples(samples: Any, space: spaces.Space[Any], pad: int, generator: np.random.Generator) -> Any:
    """The observations and the next observations are shifted independently."""

    def shifted(observations: Any) -> Any:
        if isinstance(observations, dict):
            return observations | {key: shift_images(observations[key], pad, generator) for key in image_keys(space)}
        return shift_images(observations, pad, generator)

    before, after = shifted(samples.observations), shifted(samples.next_observations)
    return samples._replace(observations=before, next_observations=after)


def shift_in_place(samples: Any, space: spaces.Space[Any], pad: int, generator: np.random.Generator) -> None:
    shifted = shift_samples(samples, space, pad, generator)
    for name, key in itertools.product(("observations", "next_observations"), image_keys(space)):
        parts_of(getattr(samples, name))[key].copy_(parts_of(getattr(shifted, name))[key])
