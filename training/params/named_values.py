"""Settings that are objects to SB3 and text in a file: schedules, classes and wrappers. Nothing is evaluated."""

import inspect
import math
import re
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import torch
from stable_baselines3 import HerReplayBuffer
from stable_baselines3.common import buffers, torch_layers
from stable_baselines3.common.sb2_compat.rmsprop_tf_like import RMSpropTFLike
from stable_baselines3.common.utils import LinearSchedule

from rlathlon.adapters.wrappers.plain_spaces import PlainSpaces
from rlathlon.adapters.wrappers.wrapping import Part
from rlathlon.adapters.wrappers.zoo import FrameSkip
from rlathlon.algorithms.layers import LightCNN, SmallCNN
from rlathlon.common.errors import suggest
from rlathlon.common.inputs.fingerprints import without_addresses
from rlathlon.common.inputs.imports import import_object
from rlathlon.common.settings.quantities import LINEAR
from rlathlon.common.spaces import PLAIN_SPACES
from rlathlon.common.stored_names import WRAPPERS_IN_IDS
from rlathlon.training.params.parts import PART_KINDS, read_parts

_LEARNING_RATES = ("learning_rate", "actor_learning_rate", "critic_learning_rate")
_SCHEDULED = (*_LEARNING_RATES, "clip_range", "clip_range_vf", "delta_std")


def to_object(key: str, value: Any) -> Any:
    """What SB3 should get for the setting `key`. Raises ValueError."""
    if key in PART_KINDS:
        return read_parts(key, value)
    if not isinstance(value, str):
        return value
    if key in _SCHEDULED:
        return _schedule(value)
    return _class(key, value) if key == "activation_fn" or key.endswith("_class") else value


def to_data(key: str, value: Any) -> Any:
    """The one spelling of each value of `to_object`, so that `relu` and `nn.ReLU` make the same run."""
    if isinstance(value, LinearSchedule):
        return f"{LINEAR}{value.start!r}"
    if isinstance(value, Part):
        return {_import_path(value.kind): to_data("", value.arguments)}
    if inspect.isclass(value):
        is_known = _known_classes(key).get(value.__name__) is value
        return value.__name__ if is_known else _import_path(value)
    if isinstance(value, Mapping):
        return {name: to_data(name, item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_data(key, item) for item in value]
    return value if value is None or isinstance(value, bool | int | float | str) else without_addresses(repr(value))


def _import_path(kind: type) -> str:
    """Gymnasium's wrappers and ours may move between private modules, and that must not change a run's id."""
    if kind is PlainSpaces:
        return PLAIN_SPACES
    if kind.__module__ == FrameSkip.__module__:
        return f"{WRAPPERS_IN_IDS}:{kind.__name__}"
    is_exported = kind.__module__.startswith("gymnasium.") and getattr(gym.wrappers, kind.__name__, None) is kind
    return f"{gym.wrappers.__name__ if is_exported else kind.__module__}:{kind.__qualname__}"


def _schedule(text: str) -> float | LinearSchedule:
    try:
        start = float(text.removeprefix(LINEAR))
    except ValueError:
        start = math.nan
    if not 0 < start < math.inf:
        raise ValueError(f"'{text}' is not a number or a schedule. Write 3e-4, or lin_3e-4 for a fall to zero.")
    # SB3's own class keeps the saved file free of ours, and stays at zero when a run overshoots its budget.
    return LinearSchedule(start, 0.0, 1.0) if text.startswith(LINEAR) else start


def _class(key: str, text: str) -> type:
    known, name = _known_classes(key), re.sub(r"^((th|torch)\.)?(nn|optim)\.", "", text)
    by_lower = {known_name.lower(): found for known_name, found in known.items()}
    if name.lower() in by_lower:
        return by_lower[name.lower()]
    if "." not in name and ":" not in name:
        raise ValueError(f"no class is called '{text}'. {suggest(name, known)} Your own is written module:Class.")
    found = import_object(text)
    if not inspect.isclass(found):
        raise ValueError(f"'{text}' is not a class.")
    return found


def _known_classes(key: str) -> dict[str, type]:
    if key == "activation_fn":
        return _subclasses(torch.nn.modules.activation, torch.nn.Module) | {"Identity": torch.nn.Identity}
    if key == "optimizer_class":
        return _subclasses(torch.optim, torch.optim.Optimizer) | {"RMSpropTFLike": RMSpropTFLike}
    if key == "features_extractor_class":
        return _subclasses(torch_layers, torch_layers.BaseFeaturesExtractor) | {
            "SmallCNN": SmallCNN,
            "LightCNN": LightCNN,
        }
    return _subclasses(buffers, buffers.BaseBuffer) | {"HerReplayBuffer": HerReplayBuffer}


def _subclasses(module: object, base: type) -> dict[str, type]:
    classes = inspect.getmembers(module, inspect.isclass)
    return {name: value for name, value in classes if issubclass(value, base) and value is not base}
