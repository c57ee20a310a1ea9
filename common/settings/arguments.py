"""Checks settings against the constructor that will get them."""

import dataclasses
import inspect
import math
import types
import typing
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from functools import cache
from typing import Any

from rlathlon.common.errors import SettingsError, suggest
from rlathlon.common.settings.quantities import TRUTH_WORDS, parse_count

_WORDS = {bool: "true or false", int: "a whole number", float: "a number", str: "text", dict: "a mapping"}
_WORDS |= {list: "a list", tuple: "a list", type(None): "null"}


class Signature:
    """The keyword arguments of a class or function, following `**kwargs` up through base classes."""

    def __init__(self, target: Callable[..., Any], *, hidden: Collection[str] = ()) -> None:
        self.parameters: dict[str, inspect.Parameter] = {}
        # Only the first constructor's defaults are certain: it may pass other values on to its bases.
        self.defaults: dict[str, Any] = {}
        self.takes_anything = False
        self._hidden = hidden
        constructors = [target]
        if inspect.isclass(target):
            constructors = [*filter(None, map(own_constructor, target.__mro__[:-1]))]
        for constructor in constructors:
            parameters = _parameters(constructor)
            for parameter in parameters:
                named = parameter.kind in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY)
                if named and parameter.name not in ("self", *hidden) and not parameter.name.startswith("_"):
                    self.parameters.setdefault(parameter.name, parameter)
                    if not self.takes_anything and parameter.default is not parameter.empty:
                        self.defaults[parameter.name] = parameter.default
            if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters):
                break
            self.takes_anything = True

    def number_kinds(self) -> dict[str, str | None]:
        """For each parameter `float` or `int`, if that is the widest kind of number that it is known to take."""
        accepted = {name: _accepted_types(parameter) for name, parameter in self.parameters.items()}
        return {
            name: "float" if float in kinds else "int" if int in kinds else None for name, kinds in accepted.items()
        }

    def check(self, given: Mapping[str, Any], *, strict: bool = False) -> dict[str, Any]:
        """The values in the types asked for. Unless `strict`, `**kwargs` takes all but likely misspellings."""
        checked, problems = {}, {}
        for name, value in given.items():
            if name in self.parameters:
                try:
                    checked[name] = _convert(value, self.parameters[name])
                except ValueError as error:
                    problems[name] = str(error)
            elif name in self._hidden:
                problems[name] = "cannot be set here. Remove it."
            elif (hint := suggest(name, self.parameters)).startswith("Did") or strict or not self.takes_anything:
                problems[name] = f"no such setting. {hint}".strip()
            else:
                checked[name] = value
        if problems:
            raise SettingsError(problems)
        return checked


def without_defaults(values: Mapping[str, Any], defaults: Mapping[str, Any]) -> dict[str, Any]:
    """Spelling out a default changes nothing, so it must not change a run's id either."""

    def is_default(name: str, value: object) -> bool:
        return name in defaults and type(defaults[name]) in _WORDS and defaults[name] == value

    return {name: value for name, value in values.items() if not is_default(name, value)}


def takes_text(parameter: inspect.Parameter) -> bool:
    return isinstance(parameter.default, str) or str in _accepted_types(parameter)


def own_constructor(kind: type) -> Callable[..., Any] | None:
    """None if it only inherits one."""
    return vars(kind).get("__init__")


def names_kept(constructor: Callable[..., Any]) -> set[str]:
    """Its named arguments. It may pass them on, but nothing says that it does, or that it passes them unchanged."""
    return {parameter.name for parameter in _parameters(constructor)}


@cache
def _parameters(function: Callable[..., Any]) -> list[inspect.Parameter]:
    try:
        return list(inspect.signature(function, eval_str=True).parameters.values())
    except (NameError, AttributeError, TypeError):  # annotations that exist only for type checkers
        return list(inspect.signature(function).parameters.values())


def _accepted_types(parameter: inspect.Parameter) -> set[object]:
    """Empty when nothing is known."""
    annotation, default = parameter.annotation, parameter.default
    if annotation is parameter.empty or isinstance(annotation, str):
        return {bool} if isinstance(default, bool) else {float} if isinstance(default, float) else set()
    is_union = typing.get_origin(annotation) in (typing.Union, types.UnionType)
    accepted = {typing.get_origin(part) or part for part in (typing.get_args(annotation) if is_union else [annotation])}
    accepted = {dict if dataclasses.is_dataclass(kind) else kind for kind in accepted}  # the caller builds it
    # A type that YAML cannot spell (a schedule, a device) does not widen what it may say; a vague one does.
    if not accepted & (_WORDS.keys() - {type(None)}) or accepted & {Any, typing.Literal}:
        return set()
    return accepted | ({type(default)} if type(default) in _WORDS else set())


def _convert(value: Any, parameter: inspect.Parameter) -> Any:
    accepted = _accepted_types(parameter)
    if isinstance(value, float) and math.isnan(value):
        raise ValueError("is not a number.")
    if not accepted or type(value) in accepted or type(value) not in _WORDS:
        return value
    if type(value) is int and float in accepted:
        return float(value)
    if type(value) is str and bool in accepted and value.lower() in TRUTH_WORDS:
        return TRUTH_WORDS[value.lower()]
    if type(value) is str and float in accepted:
        with suppress(ValueError):
            return _convert(float(value), parameter)
    if type(value) is int and bool in accepted and value in (0, 1):
        return bool(value)
    if type(value) in (float, str) and int in accepted:
        return parse_count(value)
    if type(value) in (list, tuple) and accepted & {list, tuple}:
        return tuple(value) if tuple in accepted else list(value)
    if type(value) in (int, float) and list in accepted:
        return [value]
    wanted = dict.fromkeys(word for kind, word in _WORDS.items() if kind in accepted)
    raise ValueError(f"{value!r} does not fit. Give {' or '.join(wanted)}.")
