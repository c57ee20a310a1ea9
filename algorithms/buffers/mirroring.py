"""Batches with the mirror image of each transition added."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecNormalize

from rlathlon.common.symmetry import Mirror, Symmetry


class Reflection:
    """Takes rows of observations, of actions or of action masks to their mirror images."""

    def __init__(self, mirror: Mirror) -> None:
        self._order, self._signs = torch.tensor(mirror.order), torch.tensor(mirror.signs, dtype=torch.float32)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(rows.take(self._order.numpy(), axis=-1) * self._signs.numpy())

    def swapped(self, rows: torch.Tensor) -> torch.Tensor:
        return rows.index_select(1, self._order.to(rows.device))

    def image(self, rows: torch.Tensor) -> torch.Tensor:
        return self.swapped(rows) * self._signs.to(rows.device)


class ReflectedChoices(Reflection):
    """For Discrete actions, which are one column of indices."""

    def image(self, rows: torch.Tensor) -> torch.Tensor:
        return self._order.to(rows.device).index_select(0, rows[:, 0].long())[:, None].to(rows.dtype)


class NormalizedReflection(Reflection):
    """For observations that VecNormalize has scaled. Its statistics of the two sides differ, so a value is taken back
    to the task's units before it changes sides."""

    def __init__(self, mirror: Mirror, normalizer: VecNormalize) -> None:
        super().__init__(mirror)
        self._gain, self._shift, self._limit = self._signs.clone(), torch.zeros_like(self._signs), normalizer.clip_obs
        self.follow(normalizer)

    def follow(self, normalizer: VecNormalize) -> None:
        """In place, because a tape reads these tensors."""
        moments: Any = normalizer.obs_rms
        spread = np.sqrt(moments.var + normalizer.epsilon)
        self._gain.numpy()[...] = self(spread) / spread
        self._shift.numpy()[...] = (self(moments.mean) - moments.mean) / spread

    def image(self, rows: torch.Tensor) -> torch.Tensor:
        scaled = self.swapped(rows) * self._gain.to(rows.device) + self._shift.to(rows.device)
        return scaled.clamp(-self._limit, self._limit)


def reflections(venv: VecEnv, normalizer: VecNormalize | None) -> tuple[Reflection, Reflection]:
    """For observations and for actions, from the environment's `symmetry`. Raises ValueError."""
    symmetry = _declared_symmetry(venv)
    _require_vector(venv.observation_space, symmetry.observations)
    observations = Reflection(symmetry.observations)
    if normalizer is not None and normalizer.norm_obs:
        observations = NormalizedReflection(symmetry.observations, normalizer)
    space: Any = venv.action_space
    if isinstance(space, gym.spaces.Discrete):
        if len(symmetry.actions.order) != space.n or -1 in symmetry.actions.signs:
            raise ValueError(f"the symmetry must list the mirror image of each of the {space.n} actions, with no signs")
        return observations, ReflectedChoices(symmetry.actions)
    _require_vector(space, symmetry.actions)
    # Replay keeps actions scaled to [-1, 1]. The same mirror serves there if it maps the bounds onto themselves.
    actions, ends = Reflection(symmetry.actions), np.array([space.low, space.high])
    if not np.allclose(np.sort(actions(ends), axis=0), ends):
        raise ValueError("the mirror image of the action space is not that space; mend the symmetry")
    return observations, actions


def _declared_symmetry(venv: VecEnv) -> Symmetry:
    symmetry = venv.get_attr("symmetry")[0] if venv.has_attr("symmetry") else None
    if not isinstance(symmetry, Symmetry):
        raise ValueError("mirror needs a task that declares a symmetry, and this one has none; set mirror to false")
    inner = venv.unwrapped
    layer = inner.envs[0] if isinstance(inner, DummyVecEnv) else None
    while isinstance(layer, gym.Wrapper) and not hasattr(layer, "symmetry"):
        if isinstance(layer, gym.ObservationWrapper | gym.ActionWrapper):
            raise ValueError(f"mirror cannot see through {type(layer).__name__}; give that a `symmetry` of its own")
        layer = layer.env
    return symmetry


def _require_vector(space: gym.Space[Any], mirror: Mirror) -> None:
    if not isinstance(space, gym.spaces.Box) or space.shape != (len(mirror.order),):
        raise ValueError(f"the symmetry is for {len(mirror.order)} values, not {space.shape}; drop a wrapper or mirror")


def with_mirror_images(batch: Any, mirrors: tuple[Reflection, Reflection]) -> Any:
    """The images follow the originals, so the batch is twice as long."""
    seen, done = mirrors
    by_field = dict.fromkeys(("observations", "next_observations", "start_observations"), seen.image)
    by_field |= {"actions": done.image, "next_action_masks": done.swapped}
    parts = {name: part for name, part in batch._asdict().items() if part is not None}
    doubled = {name: torch.cat([x, by_field[name](x) if name in by_field else x]) for name, x in parts.items()}
    return batch._replace(**doubled)
