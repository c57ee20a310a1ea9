"""Foresees whether a model will be compiled. That takes a trace, and a sweep has hundreds of models that are alike."""

from typing import Any

from gymnasium.spaces import Dict, Space
from stable_baselines3.common.base_class import BaseAlgorithm

from rlathlon.algorithms.base.compiled import CompiledAlgorithm
from rlathlon.algorithms.base.fitting_spaces import has_images
from rlathlon.common.debugging import is_debugging
from rlathlon.common.inputs.sources import is_library
from rlathlon.common.jit import without_compiling
from rlathlon.training.params.named_values import to_data
from rlathlon.training.params.settings import Settings

_reasons: dict[str, str | None] = {}


def foreseen_backend(model: BaseAlgorithm, settings: Settings) -> tuple[str, str | None]:
    """With the reason why one of our algorithms is not compiled."""
    if not isinstance(model, CompiledAlgorithm):
        return "torch", None
    # In a library's code, no rate, count or size decides it.
    choices = {key: value for key, value in settings.arguments.items() if type(value) not in (int, float)}
    classes = [type(part) for part in (model, *model.policy.modules(), *model._optimizers())]
    classes += [value for value in choices.values() if isinstance(value, type)]
    spaces = _form(model.observation_space), _form(model.action_space)
    key = repr((classes, spaces, to_data("", choices), is_debugging()))
    if key not in _reasons or not all(map(is_library, classes)):
        with without_compiling():
            _reasons[key] = model.backend_reason
    reason = _reasons[key]
    return "compiled" if reason is None else "torch", reason


def _form(space: Space[Any]) -> object:
    if isinstance(space, Dict):
        return [_form(part) for part in space.values()]
    return type(space), space.dtype, len(space.shape or ()), has_images(space)
