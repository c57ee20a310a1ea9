"""Reads the lists of wrappers and callbacks in `params`, as RL Zoo writes them."""

import inspect
from typing import Any

import gymnasium as gym
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnvWrapper, VecNormalize

from rlathlon.adapters.wrappers import zoo as wrappers
from rlathlon.adapters.wrappers.wrapping import Part
from rlathlon.common.errors import SettingsError
from rlathlon.common.inputs.imports import import_object
from rlathlon.common.settings.arguments import Signature

PART_KINDS: dict[str, type] = {"env_wrapper": gym.Wrapper, "vec_env_wrapper": VecEnvWrapper, "callback": BaseCallback}
_IN_PLACE_OF: dict[str, type] = {
    "rl_zoo3.wrappers.FrameSkip": wrappers.FrameSkip,
    "rl_zoo3.wrappers.HistoryWrapper": wrappers.History,
    "rl_zoo3.wrappers.HistoryWrapperObsDict": wrappers.History,
    "rl_zoo3.wrappers.YAMLCompatResizeObservation": wrappers.Resize,
    "rl_zoo3.wrappers.TimeFeatureWrapper": TimeFeatureWrapper,
    "gymnasium.wrappers.time_limit.TimeLimit": gym.wrappers.TimeLimit,  # its path before Gymnasium 1.0
}
# Evaluation would get new ones, without the statistics that the model was trained on.
_LEARN_STATISTICS = (VecNormalize, gym.wrappers.NormalizeObservation)


def read_parts(key: str, value: Any) -> tuple[Part, ...]:
    """One entry or a list of them, each an import path or `{path: {arguments}}`. Raises ValueError."""
    entries = [] if value is None else value if isinstance(value, list) else [value]
    return tuple(_read_part(PART_KINDS[key], entry) for entry in entries)


def _read_part(base: type, entry: Any) -> Part:
    path, arguments = next(iter(entry.items())) if isinstance(entry, dict) and len(entry) == 1 else (entry, None)
    if not isinstance(path, str) or not isinstance(arguments, dict | None):
        raise ValueError(f"{entry!r} does not fit. Give module.Class, or {{module.Class: {{argument: value}}}}.")
    kind = _IN_PLACE_OF.get(path) or import_object(path)
    if not (inspect.isclass(kind) and issubclass(kind, base)):
        raise ValueError(f"'{path}' is not a subclass of {base.__name__}.")
    if issubclass(kind, _LEARN_STATISTICS):
        raise ValueError(f"'{path}' would be evaluated without its statistics. Use `normalize: true` instead.")
    try:
        return Part(kind, Signature(kind, hidden=["env", "venv"]).check(arguments or {}))
    except SettingsError as error:
        raise ValueError(f"{path}: {' '.join(error.problems)}") from None
