"""How a study file chooses a sampler or a pruner. Each is a class in a file of its own, and nothing else lists them."""

import importlib
import inspect
import pkgutil
from functools import partial, reduce
from operator import or_
from typing import Any, ClassVar

from pydantic import BeforeValidator, ValidationError
from pydantic_core import InitErrorDetails

from rlathlon.common.errors import suggest
from rlathlon.suites.files.schema import Section
from rlathlon.suites.files.values import read_by, word_among, words


class Strategy(Section):
    """Its fields are its keys in a study file. `name` chooses it."""

    takes_two_objectives: ClassVar[bool] = True
    name: str

    def definition(self) -> dict[str, Any]:
        """Without defaults, so that a setting which a later release adds leaves stored studies as they are."""
        return self.model_dump(exclude_defaults=True) | {"name": self.name}


def one_of_the(base: type[Strategy], usual: str) -> BeforeValidator:
    """Reads a name, or a mapping with one, as the subclass of `base` in its package that has this name."""
    package = importlib.import_module(base.__module__)
    modules = (
        importlib.import_module(f"{package.__name__}.{file.name}") for file in pkgutil.iter_modules(package.__path__)
    )
    classes = [
        kind
        for module in modules
        for _, kind in inspect.getmembers(module, inspect.isclass)
        if issubclass(kind, base) and kind.__module__ == module.__name__
    ]
    by_name = {kind.model_fields["name"].default: kind for kind in classes}
    return read_by(partial(_read, base.__name__.lower(), by_name, usual), reduce(or_, classes, words(*by_name) | None))


def _read(noun: str, by_name: dict[str, type[Strategy]], usual: str, value: object) -> Strategy:
    given = dict(value) if isinstance(value, dict) else {"name": value}
    try:
        kind = by_name[name := word_among(*by_name)(given.pop("name", usual))]
    except ValueError as error:
        raise _refusal({"name": str(error)}) from None
    idle = f"has no effect on the {noun} '{name}'. Remove it, or change `name`."
    problems = {
        key: idle
        if any(key in other.model_fields for other in by_name.values())
        else f"no such key. {suggest(key, kind.model_fields)}"
        for key in given.keys() - kind.model_fields.keys()
    }
    if problems:
        raise _refusal(problems)
    return kind.model_validate(given)


def _refusal(problems: dict[str, str]) -> ValidationError:
    """By key, so that each is shown with its line."""
    details = [
        InitErrorDetails(type="value_error", loc=(key,), input=None, ctx={"error": text})
        for key, text in problems.items()
    ]
    return ValidationError.from_exception_data("", details)
