"""What PPO, A2C and TRPO add for action masks, on both paths."""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, cast

import numpy as np
import torch
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from rlathlon.algorithms.base.on_policy import CompiledOnPolicy
from rlathlon.algorithms.binding.acting import preferences_of
from rlathlon.algorithms.binding.limits import passed_over
from rlathlon.algorithms.masking.masks import Masking
from rlathlon.algorithms.masking.torch_masks import MaskedUpdate, masked_collection


class MaskedOnPolicy(Masking, CompiledOnPolicy):
    _masked_update: MaskedUpdate | None = None

    def __init__(self, *args: Any, use_masking: bool = True, **kwargs: Any) -> None:
        self.use_masking = use_masking
        super().__init__(*args, **kwargs)

    def train(self) -> None:
        self._binding.has_updated = True
        if self._fits():
            with self._binding.lull, self._without_masking_hooks():
                self._train()
        elif self._leaves_training_to_sb3():
            with self._masking_samples(), self._in_its_precision():
                super().train()
        else:
            with self._masking_samples():
                self._train()

    def _train(self) -> None:
        raise NotImplementedError

    def _leaves_training_to_sb3(self) -> bool:
        return passed_over(self, ["train"]) is not None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        """A user's own `train` is masked too. Else its ratios would compare masked probabilities with plain ones."""
        super().__init_subclass__(**kwargs)
        if not cls.train.__module__.startswith(("rlathlon.", "stable_baselines3.", "sb3_contrib.")):
            cls.train = _with_masks(cls.train)  # type: ignore[method-assign]

    @contextmanager
    def _without_masking_hooks(self) -> Iterator[None]:
        """For when a user's `train` has called ours, which masks by itself."""
        if (update := self._masked_update) is None:
            yield
            return
        update.switch_off()
        try:
            yield
        finally:
            update.switch_on()
            update.was_used = True

    def _excluded_save_params(self) -> list[str]:
        return [*super()._excluded_save_params(), "_masked_update"]

    def _preferences(self, observations: Any, *, deterministic: bool) -> np.ndarray:
        logits = preferences_of(self.policy, observations)
        # The largest logit after Gumbel noise is a draw from the softmax, over whichever actions are left.
        return np.asarray(logits.cpu().numpy() + (0 if deterministic else np.random.gumbel(size=logits.shape)))

    def _collect_in_torch(self, env: VecEnv, callback: BaseCallback, buffer: RolloutBuffer, steps: int) -> bool:
        if self._read_masks is None:
            return super()._collect_in_torch(env, callback, buffer, steps)
        with masked_collection(self.policy, self._read_masks) as seen:
            goes_on = super()._collect_in_torch(env, callback, buffer, steps)
        cast(Any, buffer).action_masks = np.array(seen)
        return goes_on

    @contextmanager
    def _masking_samples(self) -> Iterator[None]:
        """For a `train` in torch."""
        if self._read_masks is None or self._masked_update is not None:
            yield
            return
        buffer, name = self.rollout_buffer, type(self).__name__
        if (legal := getattr(buffer, "action_masks", None)) is None:
            raise ValueError(
                f"{name}.collect_rollouts gathers no action masks. Call the base's, or set use_masking=False"
            )
        before = [weight.detach().clone() for weight in self.policy.action_net.parameters()]
        update = self._masked_update = MaskedUpdate(self.policy, buffer, legal, getattr(self, "sub_sampling_factor", 1))
        update.switch_on()
        try:
            yield
        finally:
            update.switch_off()
            del self._masked_update
        if not update.was_used and not all(map(torch.equal, before, self.policy.action_net.parameters())):
            raise ValueError(
                f"{name}.train has learnt without the action masks that the rollout was played with. "
                "Take its minibatches from rollout_buffer.get, or set use_masking=False"
            )


def _with_masks(train: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(train)
    def masked_train(self: MaskedOnPolicy, *args: Any, **kwargs: Any) -> Any:
        with self._masking_samples():
            return train(self, *args, **kwargs)

    return masked_train
