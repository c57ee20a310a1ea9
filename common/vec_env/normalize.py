"""SB3's VecNormalize with its arithmetic compiled."""

import copyreg
from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.running_mean_std import RunningMeanStd
from stable_baselines3.common.vec_env import VecNormalize
from stable_baselines3.common.vec_env.base_vec_env import VecEnvStepReturn

from rlathlon.common.kernels.normalizing import normalize_observations, normalize_step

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
    any_done = normalize_step(
        raw, moments.mean, moments.var, moments.count, clip, normalized,
        rewards, spread.mean, spread.var, spread.count, float(fields["clip_reward"]), scaled,
        dones, fields["returns"], float(fields["gamma"]), training, fields["norm_reward"], epsilon,
    )  # fmt: skip
    if training:
        moments.count += len(raw)
        spread.count += len(rewards)

    if any_done and len(raw):
        normalize_finals(normalizer, infos, raw.dtype)
    return observations, scaled, dones, infos


def normalize_finals(normalizer: VecNormalize, infos: list[dict[str, Any]], raw_type: Any) -> None:
    """The last observations of the episodes that have just ended."""
    fields = vars(normalizer)
    moments, epsilon, clip = fields["obs_rms"], float(fields["epsilon"]), float(fields["clip_obs"])
    for info in infos:
        if "terminal_observation" in info:
            final = np.asarray(info["terminal_observation"], raw_type)[None]
            out = np.empty(final.shape, _FLOAT32)
            normalize_observations(final, moments.mean, moments.var, epsilon, clip, out)
            info["terminal_observation"] = out[0]
