"""The keys of `params` that describe action noise, and SB3's object for them."""

import math
from typing import Any

import numpy as np
from stable_baselines3.common.noise import ActionNoise, NormalActionNoise, OrnsteinUhlenbeckActionNoise

from rlathlon.common.errors import SettingsError, suggest
from rlathlon.training.params.settings import RunnerSettings

NOISE_TYPES = ("normal", "ornstein-uhlenbeck")
_THETA, _DT = 0.15, 0.01  # SB3's


def noise_problems(runner: RunnerSettings) -> dict[str, str]:
    kind, problems = runner.noise_type, {}
    if kind is not None and kind not in NOISE_TYPES:
        return {"noise_type": f"there is no noise called '{kind}'. {suggest(kind, NOISE_TYPES)}"}
    if (kind is None) != (runner.noise_std is None):
        problems["noise_std" if kind is None else "noise_type"] = "noise_type and noise_std go together. Give both."
    for key, values in (("noise_std", runner.noise_std), ("noise_theta", runner.noise_theta)):
        if isinstance(values, list) and not all(type(each) in (int, float) and 0 <= each < math.inf for each in values):
            problems[key] = f"{values} does not fit. Give a number, or one for each action, none below 0."
    if not problems and np.max(runner.noise_theta or _THETA) * (runner.noise_dt or _DT) > 1:
        problems["noise_theta"] = "times noise_dt must be at most 1, where the noise is white. Lower one of them."
    return problems


def action_noise(runner: RunnerSettings, shape: tuple[int, ...]) -> ActionNoise:
    """Raises SettingsError. Normal noise passes over `noise_theta` and `noise_dt`, which a preset may have set."""

    def per_action(key: str, value: float | list[float] | None) -> Any:
        if isinstance(value, list) and len(value) != math.prod(shape):
            problem = f"has {len(value)} numbers. Give one, or {math.prod(shape)}: one for each action."
            raise SettingsError({key: problem})
        return np.reshape(value, shape).astype(float) if isinstance(value, list) else value

    mean, sigma = np.zeros(shape), np.full(shape, per_action("noise_std", runner.noise_std))
    if runner.noise_type == "normal":
        return NormalActionNoise(mean, sigma)
    theta = per_action("noise_theta", _THETA if runner.noise_theta is None else runner.noise_theta)
    return OrnsteinUhlenbeckActionNoise(mean, sigma, theta, runner.noise_dt or _DT)
