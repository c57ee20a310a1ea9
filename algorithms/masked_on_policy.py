"""What PPO and A2C add for action masks, on both paths."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.buffers import RolloutBuffer
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from rlathlon.algorithms.masks import Masking
from rlathlon.algorithms.on_policy import CompiledOnPolicy
from rlathlon.algorithms.torch_masks import masked_collection, masked_training


class MaskedOnPolicy(Masking, CompiledOnPolicy):
    def _preferences(self, observations: Any, *, deterministic: bool) -> np.ndarray:
        parts: Any = self.policy.get_distribution(observations).distribution
        logits = torch.cat([part.logits for part in (parts if isinstance(parts, list) else [parts])], dim=1)
        # The largest logit after Gumbel noise is a draw from the softmax, over whichever actions are left.
        return np.asarray(logits.cpu().numpy() + (0 if deterministic else np.random.gumbel(size=logits.shape)))

    def _collect_in_torch(self, env: VecEnv, callback: BaseCallback, buffer: RolloutBuffer, steps: int) -> bool:
        if self._read_masks is None:
            return super()._collect_in_torch(env, callback, buffer, steps)
        with masked_collection(self.policy, self._read_masks) as seen:
            goes_on = super()._collect_in_torch(env, callback, buffer, steps)
        vars(buffer)["action_masks"] = np.array(seen)
        return goes_on

    @contextmanager
    def _masking_samples(self) -> Iterator[None]:
        """For SB3's `train`."""
        buffer = self.rollout_buffer
        if self._read_masks is None:
            yield
        else:
            with masked_training(self.policy, buffer, buffer.swap_and_flatten(vars(buffer)["action_masks"])):
                yield
