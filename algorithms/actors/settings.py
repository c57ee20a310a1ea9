"""The ranges of `ParallelDDPG`'s settings, and those that each actor draws."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from rlathlon.common.errors import SettingsError

Drawn = float | list[float] | tuple[float, float]

_DRAWN = ("ou_sigma", "ou_theta", "ou_dt", "param_noise_prob")
_OPTIONAL = ("max_updates_per_step", "ou_final_sigma", "rebuild_every")
_NOT_NEGATIVE = ("ou_sigma", "ou_final_sigma", "ou_theta", "max_updates_per_step", "test_episodes")
_RANGES = {
    **dict.fromkeys(_NOT_NEGATIVE, (0, math.inf, "0 or more")),
    **dict.fromkeys(("ou_dt", "reward_scale", "actor_timeout"), (math.ulp(0), math.inf, "above 0")),
    **dict.fromkeys(("n_actors", "test_every", "rebuild_every"), (1, math.inf, "at least 1")),
    **dict.fromkeys(("param_noise_prob", "ou_anneal_fraction"), (0, 1, "between 0 and 1")),
}


def draw(setting: Drawn, generator: np.random.Generator) -> float:
    """It always takes one number from `generator`, so that a range for one setting leaves the others' draws alone."""
    low, high = setting if isinstance(setting, list | tuple) else (setting, setting)
    return float(low + generator.random() * (high - low))


def check_settings(settings: Mapping[str, Any]) -> None:
    """Raises SettingsError."""
    problems = {}
    for name, (lowest, highest, words) in _RANGES.items():
        value = settings[name]
        if value is None and name in _OPTIONAL:
            continue
        ends = value if name in _DRAWN and isinstance(value, list | tuple) else (value, value)
        if len(ends) != 2 or not all(isinstance(end, Real) and math.isfinite(end) for end in ends):
            or_range = ", or [low, high]" if name in _DRAWN else ""
            problems[name] = f"{value} does not fit. Give a finite number{or_range}."
        elif not lowest <= ends[0] <= ends[1] <= highest:
            problems[name] = f"{value} is out of range. It must be {words}{', lowest first' if ends is value else ''}."
    if not problems and np.max(settings["ou_theta"]) * np.max(settings["ou_dt"]) > 1:
        problems["ou_theta"] = "times ou_dt must be at most 1, where the noise is white. Lower one of them."
    if not problems and settings["in_process"] and settings["n_actors"] > 1:
        problems["in_process"] = "works with one actor only. Remove it."
    if problems:
        raise SettingsError(problems)
