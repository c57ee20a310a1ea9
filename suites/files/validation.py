"""Checks a document against its schema, and keeps what is sound so that later checks can report their problems too."""

import copy
import itertools
import typing
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from rlathlon.common.errors import suggest
from rlathlon.common.settings.documents import Document, KeyPath

Schema = TypeVar("Schema", bound=BaseModel)

# Takes the place of an id that is missing or is no text. Such an entry is not looked at again.
UNUSABLE = "<unusable>"
# Top-level keys that only hold anchors, as in Docker Compose.
ANCHOR_PREFIXES = ("x-", ".", "_")
_EXAMPLES = {
    "tasks": "tasks: [classic/CartPole]",
    "algorithms": "algorithms: [ppo]",
    "algorithm": "algorithm: ppo",
    "id": "id: ppo",
}


def validate(
    schema: type[Schema], document: Document, defaults: Mapping[str, Any]
) -> tuple[Schema, dict[KeyPath, str]]:
    """The settings without their faulty keys, and the problem with each of those."""
    data = {key: value for key, value in document.data.items() if not key.startswith(ANCHOR_PREFIXES)}
    data = {key: value for key, value in data.items() if value is not None or key not in defaults}
    data = copy.deepcopy(data)
    problems: dict[KeyPath, str] = {}
    while True:
        try:
            return schema.model_validate({**defaults, **data}), problems
        except ValidationError as error:
            for detail in error.errors():
                problems.setdefault(detail["loc"], document.problem(detail["loc"], _explain(schema, detail)))
            if not any([_remove(data, detail["loc"]) for detail in error.errors()]):  # noqa: C419
                raise document.error((), " ".join(problems.values())) from None


def _remove(data: dict[str, Any], path: KeyPath) -> bool:
    """Whether anything has changed."""
    parent: Any = data
    for key, next_key in itertools.pairwise(path):
        if isinstance(parent, dict) and isinstance(key, int):  # one entry in place of a list
            continue
        child = parent.get(key) if isinstance(parent, dict) else parent[key]
        if not isinstance(child, dict | list if isinstance(next_key, int) else dict):
            if next_key != "id" and not isinstance(next_key, int):  # a word in place of a mapping
                return parent.pop(key, UNUSABLE) is not UNUSABLE
            parent[key] = UNUSABLE  # an id in place of a mapping
            return bool(child != UNUSABLE)
        parent = child
    if path[-1] in _EXAMPLES and parent.get(path[-1]) != UNUSABLE and (len(path) == 1 or path[-1] == "id"):
        parent[path[-1]] = UNUSABLE
        return True
    return isinstance(parent, dict) and parent.pop(path[-1], UNUSABLE) is not UNUSABLE


def _explain(schema: type[BaseModel], detail: ErrorDetails) -> str:
    path, kind = detail["loc"], detail["type"]
    if kind == "extra_forbidden":
        hint = suggest(path[-1], _section(schema, path[:-1]).model_fields)
        anchors = " A key that only holds anchors starts with x-." if len(path) == 1 and "Did you" not in hint else ""
        return f"no such key. {hint}{anchors}"
    if kind == "missing":
        return "is missing. Add it" + (f", like `{_EXAMPLES[str(path[-1])]}`." if path[-1] in _EXAMPLES else ".")
    if kind == "value_error":
        return str(detail["ctx"]["error"])
    by_type = {"bool": "true or false", "string": "text", "float": "a number", "int": "a whole number"}
    wanted = by_type.get(kind.partition("_")[0], "a mapping, like {key: value}")
    return f"{detail['input']!r} does not fit. Give {wanted}."


def _section(schema: type[BaseModel], path: KeyPath) -> type[BaseModel]:
    for key in path:
        if key in schema.model_fields:
            annotation = schema.model_fields[str(key)].annotation
            parts = (annotation, *typing.get_args(annotation))
            schema = next((part for part in parts if isinstance(part, type) and issubclass(part, BaseModel)), schema)
    return schema
