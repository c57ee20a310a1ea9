"""Action masks, by sb3-contrib's convention: an environment's `action_masks()` gives the legal actions."""

import inspect
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

MaskReader = Callable[[], np.ndarray]


def mask_reader(venv: VecEnv) -> MaskReader | None:
    """A function that gives the legal actions now, as (envs, actions). None where there are no masks."""
    if not isinstance(venv.action_space, spaces.Discrete | spaces.MultiDiscrete) or not venv.has_attr("action_masks"):
        return None
    space, inner = venv.action_space, venv.unwrapped
    shape = venv.num_envs, int(space.n if isinstance(space, spaces.Discrete) else space.nvec.sum())
    if not isinstance(inner, DummyVecEnv):
        return lambda: legal_rows(venv.env_method("action_masks"), shape)
    readers = [env.get_wrapper_attr("action_masks") for env in inner.envs]
    return lambda: legal_rows([read() for read in readers], shape)


def legal_rows(masks: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Where nothing is legal, as after a game's last move, anything is."""
    legal = np.array(masks, bool)
    if -1 not in shape and legal.size != shape[0] * shape[1]:
        raise ValueError(f"action masks must have a truth value for each of {shape[1]} actions, and not {legal.shape}")
    legal = legal.reshape(shape)
    legal[~legal.any(axis=-1)] = True
    return legal


class Masking(BaseAlgorithm):
    """Goes before the SB3 class in the list of bases."""

    use_masking = True
    trained_with_masks = False
    _read_masks: MaskReader | None = None

    def _preferences(self, observations: Any, *, deterministic: bool) -> np.ndarray:
        """A number for each action, (samples, actions). The legal action with the highest is taken."""
        raise NotImplementedError

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        self._read_masks = mask_reader(self.env) if self.use_masking and self.env is not None else None
        self.trained_with_masks = self._read_masks is not None
        return super()._setup_learn(*args, **kwargs)

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_read_masks"]

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, tuple[np.ndarray, ...] | None]:
        """As SB3's. With `action_masks`, as MaskablePPO's: only legal actions are chosen."""
        if action_masks is None:
            if self.trained_with_masks:
                warnings.warn(
                    "this model was trained with action masks, and may act illegally without `action_masks`. "
                    "sb3_contrib.common.maskable has an evaluate_policy and an EvalCallback that give them.",
                    stacklevel=2,
                )
            return super().predict(observation, state, episode_start, deterministic)
        others = {"state": state, "episode_start": episode_start, "deterministic": deterministic}
        return self._predict_legal(observation, action_masks, **others)

    def _predict_legal(self, observation: Any, masks: Any, **others: Any) -> tuple[np.ndarray, Any]:
        self.policy.set_training_mode(False)
        observations, is_batch = self.policy.obs_to_tensor(observation)
        with torch.no_grad():
            preferences = self._preferences(observations, deterministic=others["deterministic"])
        preferences = np.where(legal_rows(masks, preferences.shape), preferences, -np.inf)
        ends = np.cumsum(getattr(self.action_space, "nvec", [0]))[:-1]
        actions = np.stack([part.argmax(axis=1) for part in np.split(preferences, ends, axis=1)], axis=1)
        actions = actions.reshape(-1, *self.action_space.shape or ())
        return actions if is_batch else actions.squeeze(axis=0), others["state"]


def heeds_masks(model: BaseAlgorithm) -> bool:
    """A model that learnt without masks is not helped with them."""
    return _takes_masks(model) and (not isinstance(model, Masking) or model.trained_with_masks)


def will_use_masks(model: BaseAlgorithm) -> bool:
    return _takes_masks(model) and (not isinstance(model, Masking) or model.use_masking)


def _takes_masks(model: BaseAlgorithm) -> bool:
    return "action_masks" in inspect.signature(model.predict).parameters
