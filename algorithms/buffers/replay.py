"""Minibatches from SB3's replay buffers, for slots that we choose. See `kernels.replay`."""

import math
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.buffers import DictReplayBuffer, NStepReplayBuffer, ReplayBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from rlathlon.algorithms.binding.limits import UnsupportedError, require_stock
from rlathlon.algorithms.kernels import replay as kernels
from rlathlon.common.vec_env import LeanVecNormalize


def require_plain_replay(buffer: ReplayBuffer, normalizer: VecNormalize | None) -> None:
    stock = next((kind for kind in (NStepReplayBuffer, DictReplayBuffer) if isinstance(buffer, kind)), ReplayBuffer)
    require_stock(buffer, stock, "replay buffer")
    if buffer.optimize_memory_usage:
        raise UnsupportedError("optimize_memory_usage is set")
    if buffer.actions.dtype == np.float16:
        raise UnsupportedError("the actions are float16")
    if normalizer is not None and type(normalizer) not in (VecNormalize, LeanVecNormalize):
        raise UnsupportedError(f"the normaliser is {type(normalizer).__name__}")


def uniform_slots(buffer: ReplayBuffer, generator: np.random.Generator, size: int) -> np.ndarray:
    filled = buffer.size() * buffer.n_envs
    if not filled:
        raise ValueError("the replay buffer is empty")
    return (generator.random(size) * filled).astype(np.int64)  # a third of the time of `integers`


def batch_sampler(
    buffer: ReplayBuffer, gamma: float, normalizer: VecNormalize | None, scaling: kernels.Scaling
) -> "partial[tuple[np.ndarray, ...]]":
    """From slots to a batch's fields, until the next transition is stored. `scaling` is the policy's own."""
    if normalizer is not None and normalizer.norm_obs:
        moments: Any = normalizer.obs_rms
        mean, variance = moments.mean.ravel(), moments.var.ravel()
        scaling = kernels.Scaling(mean, variance, float(normalizer.epsilon), float(normalizer.clip_obs))
    space, slots = buffer.observation_space, buffer.buffer_size * buffer.n_envs
    seen, done, after = (t.reshape(slots, -1) for t in (buffer.observations, buffer.actions, buffer.next_observations))
    one_hot_width = int(space.n) if type(space) is spaces.Discrete else 0
    return partial(
        kernels.sample_batch, seen, done, after, _outcomes(buffer, gamma, normalizer), one_hot_width, scaling
    )


def torch_batch(
    buffer: ReplayBuffer, gamma: float, normalizer: VecNormalize | None, slots: np.ndarray
) -> ReplayBufferSamples:
    """What `buffer.sample` gives, for these slots. The ends of episodes are in `discounts`; `dones` is all zero."""
    rewards, discounts, last = kernels.look_ahead(_outcomes(buffer, gamma, normalizer), slots)

    def observations(stored: Any, at: np.ndarray) -> Any:
        index = divmod(at, buffer.n_envs)
        if isinstance(stored, dict):
            parts: Any = buffer._normalize_obs({key: part[index] for key, part in stored.items()}, normalizer)
            return {key: buffer.to_torch(part) for key, part in parts.items()}
        return buffer.to_torch(buffer._normalize_obs(stored[index], normalizer))  # type: ignore[arg-type]

    return ReplayBufferSamples(
        observations(buffer.observations, slots),
        buffer.to_torch(buffer.actions[divmod(slots, buffer.n_envs)]),
        observations(buffer.next_observations, last),
        *(buffer.to_torch(column[:, None]) for column in (np.zeros_like(rewards), rewards, discounts)),
    )


def last_slots(buffer: ReplayBuffer, slots: np.ndarray) -> np.ndarray:
    """Where each slot's n-step return ends."""
    return kernels.look_ahead(_outcomes(buffer, 1.0, None), slots)[2] if hasattr(buffer, "n_steps") else slots


def _outcomes(buffer: Any, gamma: float, normalizer: VecNormalize | None) -> kernels.Outcomes:
    scale, clip = 1.0, math.inf
    if normalizer is not None and normalizer.norm_reward:
        scale, clip = 1 / math.sqrt(normalizer.ret_rms.var + normalizer.epsilon), float(normalizer.clip_reward)
    n_steps, gamma = (buffer.n_steps, buffer.gamma) if hasattr(buffer, "n_steps") else (1, gamma)
    newest = (buffer.pos - 1) % buffer.buffer_size
    return kernels.Outcomes(
        buffer.rewards, buffer.dones, buffer.timeouts, newest, int(n_steps), float(gamma), scale, clip
    )
