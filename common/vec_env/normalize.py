"""SB3's VecNormalize with its arithmetic compiled."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from rlathlon.common.jit import kernel


class LeanVecNormalize(VecNormalize):
    """Same arguments and statistics as VecNormalize. It is pickled as one too, so its files open in stock SB3."""

    def step(self, actions: np.ndarray) -> VecEnvStepReturn:
        if not has_flat_observations(self):
            return super().step(actions)
        return step_normalized(self, self.venv.step, actions)

    def step_wait(self) -> VecEnvStepReturn:
        if not has_flat_observations(self):
            return super().step_wait()
        return step_normalized(self, lambda _: self.venv.step_wait(), np.empty(0))

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (VecNormalize,), self.__getstate__()


def has_flat_observations(normalizer: VecNormalize) -> bool:
    """Whether `step_normalized` covers this normaliser: images and dictionaries are left to SB3."""
    shape = normalizer.observation_space.shape
    return not normalizer.norm_obs or (shape is not None and len(shape) == 1)


def step_normalized(
    normalizer: VecNormalize, inner_step: Callable[[np.ndarray], VecEnvStepReturn], actions: np.ndarray
) -> VecEnvStepReturn:
    """`VecNormalize.step`, updating the normaliser's statistics in place."""
    observations: Any
    observations, rewards, dones, infos = inner_step(actions)
    # VecEnvWrapper defines __getattr__, which makes every attribute slow to reach; its dictionary is not.
    fields = normalizer.__dict__
    fields["old_obs"], fields["old_reward"] = observations, rewards
    training, epsilon = fields["training"], float(fields["epsilon"])

    if fields["norm_obs"]:
        moments = fields["obs_rms"]
        raw, observations = observations, np.empty(observations.shape, np.float32)
        clip = float(fields["clip_obs"])
        moments.count = _normalize_observations(
            raw, moments.mean, moments.var, moments.count, training, epsilon, clip, observations
        )

    moments = fields["ret_rms"]
    scaled = np.empty(len(rewards), np.float32)
    moments.mean, moments.var, moments.count, any_done = _scale_rewards(
        rewards, dones, fields["returns"], float(moments.mean), float(moments.var), moments.count,
        float(fields["gamma"]), training, fields["norm_reward"], epsilon, float(fields["clip_reward"]), scaled,
    )  # fmt: skip
    # SB3 expects NumPy scalars here: RunningMeanStd.copy() calls their methods.
    moments.mean, moments.var = np.float64(moments.mean), np.float64(moments.var)

    if any_done:
        for done, info in zip(dones, infos, strict=True):
            if done and "terminal_observation" in info:
                info["terminal_observation"] = normalizer.normalize_obs(info["terminal_observation"])
    return observations, scaled, dones, infos


@kernel
def _merge_moments(mean: float, variance: float, count: float, batch: np.ndarray) -> tuple[float, float]:
    """Mean and variance after adding a batch, by Chan's parallel formula."""
    size = len(batch)
    batch_mean = 0.0
    for value in batch:
        batch_mean += value
    batch_mean /= size
    batch_squares = 0.0
    for value in batch:
        batch_squares += (value - batch_mean) ** 2
    total, shift = count + size, batch_mean - mean
    squares = variance * count + batch_squares + shift * shift * count * size / total
    return mean + shift * size / total, squares / total


@kernel
def _clip(value: float, limit: float) -> float:
    """Unlike min and max, this passes NaN on."""
    return limit if value > limit else -limit if value < -limit else value


@kernel
def _normalize_observations(
    raw: np.ndarray,
    mean: np.ndarray,
    variance: np.ndarray,
    count: float,
    training: bool,
    epsilon: float,
    clip: float,
    out: np.ndarray,
) -> float:
    """Fill `out` (envs, features) and return the new count."""
    for feature in range(raw.shape[1]):
        if training:
            mean[feature], variance[feature] = _merge_moments(mean[feature], variance[feature], count, raw[:, feature])
        deviation = math.sqrt(variance[feature] + epsilon)
        for env in range(raw.shape[0]):
            out[env, feature] = _clip((raw[env, feature] - mean[feature]) / deviation, clip)
    return count + raw.shape[0] if training else count


@kernel
def _scale_rewards(
    rewards: np.ndarray,
    dones: np.ndarray,
    returns: np.ndarray,
    mean: float,
    variance: float,
    count: float,
    gamma: float,
    training: bool,
    normalize: bool,
    epsilon: float,
    clip: float,
    out: np.ndarray,
) -> tuple[float, float, float, bool]:
    """Fill `out`; return the new moments of the discounted return, and whether an episode ended."""
    if training:
        for env in range(len(rewards)):
            returns[env] = returns[env] * gamma + rewards[env]
        mean, variance = _merge_moments(mean, variance, count, returns)
        count += len(rewards)
    any_done = False
    for env in range(len(rewards)):
        out[env] = _clip(rewards[env] / math.sqrt(variance + epsilon), clip) if normalize else rewards[env]
        if dones[env]:
            returns[env], any_done = 0.0, True
    return mean, variance, count, any_done
