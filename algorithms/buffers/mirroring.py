"""Batches with rewards scaled, and with the mirror image of each transition added."""

from dataclasses import dataclass
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.buffers import ReplayBuffer
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from rlathlon.algorithms.kernels.replay import Batch, Scaling, scale_rows
from rlathlon.common.symmetry import Mirror, Symmetry


class Reflection:
    def __init__(self, mirror: Mirror) -> None:
        self._order, self._signs = np.array(mirror.order), np.array(mirror.signs, np.float32)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(rows.take(self._order, axis=-1) * self._signs)

    def added_to(self, rows: np.ndarray) -> np.ndarray:
        return np.concatenate([rows, self(rows)])

    def added_to_tensor(self, rows: torch.Tensor) -> torch.Tensor:
        return torch.as_tensor(self.added_to(rows.cpu().numpy()), device=rows.device)


def reflections(venv: VecEnv) -> tuple[Reflection, Reflection]:
    """For observations and for actions, from the environment's `symmetry`. Raises ValueError."""
    symmetry = venv.get_attr("symmetry")[0] if venv.has_attr("symmetry") else None
    if not isinstance(symmetry, Symmetry):
        raise ValueError("mirror needs a task that declares a symmetry, and this one has none; set mirror to false")
    inner = venv.unwrapped
    layer = inner.envs[0] if isinstance(inner, DummyVecEnv) else None
    while isinstance(layer, gym.Wrapper) and not hasattr(layer, "symmetry"):
        if isinstance(layer, gym.ObservationWrapper | gym.ActionWrapper):
            raise ValueError(f"mirror cannot see through {type(layer).__name__}; give that a `symmetry` of its own")
        layer = layer.env
    observations, actions = Reflection(symmetry.observations), Reflection(symmetry.actions)
    for space, mirror in ((venv.observation_space, symmetry.observations), (venv.action_space, symmetry.actions)):
        if not isinstance(space, gym.spaces.Box) or space.shape != (len(mirror.order),):
            raise ValueError(
                f"the symmetry is for {len(mirror.order)} values, not {space.shape}; drop a wrapper or mirror"
            )
    # Replay keeps actions scaled to [-1, 1]. The same mirror serves there if it maps the bounds onto themselves.
    bounds: Any = venv.action_space
    ends = np.array([bounds.low, bounds.high])
    if not np.allclose(np.sort(actions(ends), axis=0), ends):
        raise ValueError("the mirror image of the action space is not that space; mend the symmetry")
    return observations, actions


@dataclass(frozen=True)
class Augmentation:
    reward_scale: float
    mirrors: tuple[Reflection, Reflection] | None

    def of_batch(self, raw: Batch, scaling: Scaling) -> Batch:
        """Observations are mirrored as the task gave them, and scaled afterwards."""
        features, actions, next_features, rewards, discounts = raw
        if self.mirrors is not None:
            seen, done = self.mirrors
            features, next_features = seen.added_to(features), seen.added_to(next_features)
            actions = done.added_to(actions)
            rewards, discounts = np.concatenate([rewards, rewards]), np.concatenate([discounts, discounts])
        if len(scaling.mean):
            features = scale_rows(features.astype(np.float64), scaling)
            next_features = scale_rows(next_features.astype(np.float64), scaling)
        return Batch(features, actions, next_features, rewards * np.float32(self.reward_scale), discounts)

    def of_samples(self, samples: Any) -> Any:
        samples = samples._replace(rewards=samples.rewards * self.reward_scale)
        if self.mirrors is None:
            return samples
        seen, done = self.mirrors
        by_field = {"observations": seen, "next_observations": seen, "actions": done}
        doubled = {
            name: by_field[name].added_to_tensor(part) if name in by_field else torch.cat([part, part])
            for name, part in samples._asdict().items()
            if part is not None
        }
        return samples._replace(**doubled)


@dataclass(frozen=True)
class AugmentedBuffer:
    """For the torch path."""

    buffer: ReplayBuffer
    augmentation: Augmentation

    def sample(self, batch_size: int, env: Any = None) -> Any:
        return self.augmentation.of_samples(self.buffer.sample(batch_size, env))
