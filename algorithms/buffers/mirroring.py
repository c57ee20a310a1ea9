"""Batches with the mirror image of each transition added."""

from typing import Any

import gymnasium as gym
import numpy as np
import torch
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from rlathlon.common.symmetry import Mirror, Symmetry


class Reflection:
    def __init__(self, mirror: Mirror) -> None:
        self._order, self._signs = torch.tensor(mirror.order), torch.tensor(mirror.signs, dtype=torch.float32)

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(rows.take(self._order.numpy(), axis=-1) * self._signs.numpy())

    def added_to(self, rows: torch.Tensor) -> torch.Tensor:
        return torch.cat([rows, rows.index_select(1, self._order.to(rows.device)) * self._signs.to(rows.device)])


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


def with_mirror_images(batch: Any, mirrors: tuple[Reflection, Reflection]) -> Any:
    """Observations are mirrored as the task gave them, before the policy scales them."""
    seen, done = mirrors
    by_field = {"observations": seen, "next_observations": seen, "actions": done}
    parts = {name: part for name, part in batch._asdict().items() if part is not None}
    doubled = {name: by_field[name].added_to(x) if name in by_field else torch.cat([x, x]) for name, x in parts.items()}
    return batch._replace(**doubled)
