"""Nested settings by dotted keys, such as `policy_kwargs.net_arch`."""

import json
from collections.abc import Mapping
from typing import Any

ABSENT = object()


def nested(params: Mapping[str, Any], values: Mapping[str, Any]) -> dict[str, Any]:
    """`params` with each value put at its dotted key."""
    result = dict(params)
    for key, value in values.items():
        first, dot, rest = key.partition(".")
        inner = result.get(first)
        result[first] = nested(inner if isinstance(inner, dict) else {}, {rest: value}) if dot else value
    return result


def value_at(params: Any, key: str) -> Any:
    for part in key.split("."):
        if not isinstance(params, dict) or part not in params:
            return ABSENT
        params = params[part]
    return params


def overlap(one: str, other: str) -> bool:
    return f"{one}.".startswith(f"{other}.") or f"{other}.".startswith(f"{one}.")


def as_label(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def as_single_value(value: Any) -> Any:
    """For one cell of a table, or for pandas to group by: a list or a mapping becomes text."""
    return as_label(value) if isinstance(value, list | dict) else value


def without(params: Mapping[str, Any], key: str) -> dict[str, Any]:
    first, dot, rest = key.partition(".")
    if dot and isinstance(params.get(first), dict):
        return {**params, first: without(params[first], rest)}
    return {name: value for name, value in params.items() if name != key}
