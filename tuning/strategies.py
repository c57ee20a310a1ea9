"""How a study file chooses a sampler or a pruner. Each is a class in a file of its own, and nothing else lists them."""

import importlib
import pkgutil
from functools import partial, reduce
from operator import or_
from typing import Any, ClassVar

from pydantic import BeforeValidator, ConfigDict, ValidationError
from pydantic_core import InitErrorDetails

from rlathlon.common.errors import suggest
from rlathlon.suites.files.schema import Section
from rlathlon.suites.files.values import read_by, word_among, words


def _describe_name(schema: dict[str, Any]) -> None:
    schema["properties"]["name"]["description"] = "Chooses this one."


class Strategy(Section):
    """Its fields are its keys in a study file. `name` chooses it."""

    model_config = ConfigDict(json_schema_extra=_describe_name)
    takes_two_objectives: ClassVar[bool] = True
    name: str

    def definition(self) -> dict[str, Any]:
        """Without defaults, so that a setting which a later release adds leaves stored studies as they are."""
        return self.model_dump(exclude_defaults=True) | {"name": self.name}


def one_of_the(base: type[Strategy], usual: str) -> BeforeValidator:
    """Reads a name, or a mapping with one, as the subclass of `base` in its package that has this name."""
    package = importlib.import_module(base.__module__)
    for file in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f"{package.__name__}.{file.name}")
    classes = sorted(_descendants(base), key=lambda kind: kind.__module__)
    by_name: dict[str, type[Strategy]] = {}
    for kind in classes:
        if (first := by_name.setdefault(name := kind.model_fields["name"].default, kind)) is not kind:
            raise TypeError(f"{first.__module__} and {kind.__module__} both have the name '{name}'. Change one.")
    return read_by(partial(_read, base.__name__.lower(), by_name, usual), reduce(or_, classes, words(*by_name) | None))


def _descendants(base: type[Strategy]) -> list[type[Strategy]]:
    return [kind for child in base.__subclasses__() for kind in (child, *_descendants(child))]


def _read(noun: str, by_name: dict[str, type[Strategy]], usual: str, value: object) -> Strategy:
    given = dict(value) if isinstance(value, dict) else {"name": value}
    try:
        kind = by_name[name := word_among(*by_name)(given.pop("name", usual))]
    except ValueError as error:
        raise _refusal({"name": str(error)}) from None
    idle = f"has no effect on the {noun} '{name}'. Remove it, or change `name`."
    known = {key for other in by_name.values() for key in other.model_fields}
    unknown = given.keys() - kind.model_fields.keys()
    problems = {key: idle if key in known else f"no such key. {suggest(key, kind.model_fields)}" for key in unknown}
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
