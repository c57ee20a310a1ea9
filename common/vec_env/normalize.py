"""SB3's VecNormalize with its arithmetic compiled."""

import copyreg
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from rlathlon.common.jit import flat_kernel

_FLOAT32 = np.dtype(np.float32)
_NO_OBSERVATIONS, _NO_MOMENTS = np.empty((0, 0), np.float32), RunningMeanStd(shape=(0,))


class LeanVecNormalize(VecNormalize):
    """Same arguments and statistics as VecNormalize. It is pickled as one too, so its files open in stock SB3."""

    def step(self, actions: np.ndarray) -> VecEnvStepReturn:
        if has_flat_observations(self):
            return step_normalized(self, vars(self)["venv"].step, actions)
        return super().step(actions)

    def step_wait(self) -> VecEnvStepReturn:
        if has_flat_observations(self):
            return step_normalized(self, lambda _: self.venv.step_wait(), _NO_OBSERVATIONS)
        return super().step_wait()

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg._reconstructor, (VecNormalize, object, None), self.__getstate__()  # type: ignore[attr-defined]


def has_flat_observations(normalizer: VecNormalize) -> bool:
    """Whether `step_normalized` covers this normaliser: images and dictionaries are left to SB3."""
    # VecEnvWrapper defines __getattr__, which makes every attribute slow to reach; its dictionary is not.
    fields = vars(normalizer)
    return not fields["norm_obs"] or (type(moments := fields["obs_rms"]) is RunningMeanStd and moments.mean.ndim == 1)


def step_normalized(
    normalizer: VecNormalize, inner_step: Callable[[np.ndarray], VecEnvStepReturn], actions: np.ndarray
) -> VecEnvStepReturn:
    """`VecNormalize.step`, updating the normaliser's statistics in place."""
    observations: Any
    observations, rewards, dones, infos = inner_step(actions)
    fields = vars(normalizer)
    fields["old_obs"], fields["old_reward"] = observations, rewards
    training, epsilon, clip = fields["training"], float(fields["epsilon"]), float(fields["clip_obs"])

    moments, raw, normalized = _NO_MOMENTS, _NO_OBSERVATIONS, _NO_OBSERVATIONS
    if fields["norm_obs"]:
        moments, raw = fields["obs_rms"], observations
        observations = normalized = np.empty(raw.shape, _FLOAT32)
    spread = fields["ret_rms"]
    if type(spread.var) is not np.ndarray:  # SB3's own update leaves scalars, which cannot be changed in place
        spread.mean, spread.var = np.array(spread.mean), np.array(spread.var)
    scaled = np.empty(len(rewards), _FLOAT32)
    any_done = _normalize_step(
        raw, moments.mean, moments.var, moments.count, clip, normalized,
        rewards, spread.mean, spread.var, spread.count, float(fields["clip_reward"]), scaled,
        dones, fields["returns"], float(fields["gamma"]), training, fields["norm_reward"], epsilon,
    )  # fmt: skip
    if training:
        moments.count += len(raw)
        spread.count += len(rewards)

    if any_done and len(raw):
        for info in infos:
            if "terminal_observation" in info:
                final = np.asarray(info["terminal_observation"], raw.dtype)[None]
                out = np.empty(final.shape, _FLOAT32)
                _normalize_observations(final, moments.mean, moments.var, epsilon, clip, out)
                info["terminal_observation"] = out[0]
    return observations, scaled, dones, infos


@flat_kernel
def _merge_moments(mean: Any, variance: Any, count: float, batch: np.ndarray) -> tuple[float, float]:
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


@flat_kernel
def _clip(value: float, limit: float) -> float:
    """Unlike min and max, this passes NaN on."""
    return limit if value > limit else -limit if value < -limit else value


@flat_kernel
def _normalize_observations(
    raw: np.ndarray, mean: np.ndarray, variance: np.ndarray, epsilon: float, clip: float, out: np.ndarray
) -> None:
    for feature in range(raw.shape[1]):
        deviation = math.sqrt(variance[feature] + epsilon)
        for env in range(raw.shape[0]):
            out[env, feature] = _clip((raw[env, feature] - mean[feature]) / deviation, clip)


@flat_kernel
def _normalize_step(
    raw: np.ndarray, mean: np.ndarray, variance: np.ndarray, count: float, clip: float, normalized: np.ndarray,
    rewards: np.ndarray, return_mean: np.ndarray, return_variance: np.ndarray, return_count: float,
    reward_clip: float, scaled: np.ndarray,
    dones: np.ndarray, returns: np.ndarray, gamma: float, training: bool, scale_rewards: bool, epsilon: float,
) -> bool:  # fmt: skip
    """Fill `normalized` and `scaled`, and say whether an episode ended. One kernel, because each call costs."""
    if training:
        for feature in range(raw.shape[1]):
            mean[feature], variance[feature] = _merge_moments(mean[feature], variance[feature], count, raw[:, feature])
        for env in range(len(rewards)):
            returns[env] = returns[env] * gamma + rewards[env]
        return_mean[()], return_variance[()] = _merge_moments(
            return_mean[()], return_variance[()], return_count, returns
        )
    _normalize_observations(raw, mean, variance, epsilon, clip, normalized)
    any_done, deviation = False, math.sqrt(return_variance[()] + epsilon)
    for env in range(len(rewards)):
        scaled[env] = _clip(rewards[env] / deviation, reward_clip) if scale_rewards else rewards[env]
        if dones[env]:
            returns[env], any_done = 0.0, True
    return any_done
