"""A search space: reading one, the built-in ones, and the way from points to `params`."""

import dataclasses
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from optuna.distributions import BaseDistribution

from rlathlon.common.errors import suggest
from rlathlon.common.settings.documents import KeyPath, read_document
from rlathlon.common.settings.dotted import overlap
from rlathlon.common.settings.quantities import LINEAR, TRUTH_WORDS, parse_count
from rlathlon.tuning.spaces.dimensions import ONE_MINUS, Choices, Dimension, Range

_FLAGS = ("log", "powers_of_two", "linear")
_KEYS = ("low", "high", "step", "type", "choices", *_FLAGS)


@dataclass(frozen=True)
class Space:
    dimensions: tuple[Dimension, ...]

    def distributions(self) -> dict[str, BaseDistribution]:
        return {dimension.name: dimension.distribution() for dimension in self.dimensions}

    def values(self, points: Mapping[str, Any]) -> dict[str, Any]:
        """By dotted key."""
        return {dimension.key: dimension.value(points[dimension.name]) for dimension in self.dimensions}

    def points(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """For those of the values that lie in the space."""
        points = {}
        for dimension in self.dimensions:
            with suppress(ValueError, KeyError):
                points[dimension.name] = dimension.point(values[dimension.key])
        return points

    def to_json(self) -> dict[str, Any]:
        """As a study file would have it."""
        return {dimension.written_key: dimension.to_json() for dimension in self.dimensions}


def read_space(
    data: Mapping[str, Any], kinds: Mapping[str, str | None]
) -> tuple[dict[KeyPath, Dimension], dict[KeyPath, str]]:
    """The dimensions and the problems, by their places. `kinds` says which settings take whole numbers."""
    dimensions: dict[KeyPath, Dimension] = {}
    problems = {}
    for path, entry in _entries(data, ()):
        try:
            dimension = _dimension(".".join(map(str, path)), entry, kinds)
            if any(overlap(dimension.key, other.key) for other in dimensions.values()):
                raise ValueError(f"{dimension.key} is searched twice. Keep one.")
            dimensions[path] = dimension
        except ValueError as error:
            problems[path] = str(error)
    return dimensions, problems


def builtin_space(lineage: list[str], kinds: Mapping[str, str | None]) -> list[Dimension]:
    """That of the algorithm's nearest known base, as far as it takes those settings."""
    spaces = read_document(Path(__file__).with_name("builtin.yaml")).data
    dimensions, _ = read_space(spaces[next(name for name in lineage if name in spaces)], kinds)
    return [dimension for dimension in dimensions.values() if dimension.key.partition(".")[0] in kinds]


def widened(dimension: Dimension, value: Any) -> Dimension:
    """So that it holds `value`, if it can. A range takes on a schedule's form."""
    if isinstance(dimension, Range):
        dimension = dataclasses.replace(dimension, linear=isinstance(value, str) and value.startswith(LINEAR))
    with suppress(ValueError):
        dimension.point(value)
        return dimension
    if isinstance(dimension, Choices):
        return Choices(dimension.key, (*dimension.choices, value))
    with suppress(ValueError):
        if (number := dimension.written(value)) > 0:
            wider = dataclasses.replace(dimension, low=min(dimension.low, number), high=max(dimension.high, number))
            if wider.powers_of_two and not math.log2(number).is_integer():
                return Choices(dimension.key, tuple(sorted({value, *map(dimension.value, dimension.grid())})))
            return wider
    return dimension


def _entries(data: Mapping[str, Any], path: KeyPath) -> Iterator[tuple[KeyPath, Any]]:
    for key, entry in data.items():
        is_group = isinstance(entry, dict) and entry and not entry.keys() & set(_KEYS)
        if is_group and all(isinstance(inner, dict | list) for inner in entry.values()):
            yield from _entries(entry, (*path, key))
        else:
            yield (*path, key), entry


def _dimension(key: str, entry: Any, kinds: Mapping[str, str | None]) -> Dimension:
    entry = {"choices": entry} if isinstance(entry, list) else entry
    if not isinstance(entry, dict):
        raise ValueError(
            "needs {low: ..., high: ...} or {choices: [...]}. A fixed value goes in the algorithm's params."
        )
    for unknown in entry.keys() - set(_KEYS):
        raise ValueError(f"has no key '{unknown}'. {suggest(unknown, _KEYS)}")
    if "choices" not in entry:
        return _range(key, entry, kinds)
    choices = entry["choices"]
    if len(entry) > 1 or not isinstance(choices, list) or not choices:
        raise ValueError("`choices` takes a list of at least one value, and no other key.")
    dimension = Choices(key, tuple(choices))
    if len(set(dimension.grid())) < len(choices):
        raise ValueError(f"{json.dumps(choices)} has a value twice. Keep one.")
    return dimension


def _range(written_key: str, entry: Mapping[str, Any], kinds: Mapping[str, str | None]) -> Range:
    parent, dot, last = written_key.rpartition(".")
    one_minus = last.startswith(ONE_MINUS) and written_key not in kinds
    key = parent + dot + last.removeprefix(ONE_MINUS) if one_minus else written_key
    if not entry.keys() >= {"low", "high"}:
        raise ValueError("needs both `low` and `high`, or `choices`.")
    numbers = {name: _number(name, entry[name]) for name in ("low", "high", "step") if name in entry}
    flags = {name: _flag(name, entry[name]) for name in _FLAGS if name in entry}
    # By the setting's own type first: {low: 0, high: 1} for ent_coef does not mean 0 or 1.
    guess = "int" if all(type(number) is int for number in numbers.values()) else "float"
    kind = entry.get("type") or ("int" if flags.get("powers_of_two") else kinds.get(key) or guess)
    if kind not in ("int", "float"):
        raise ValueError(f"type: '{kind}' is not known. Choose from: int, float.")
    found = Range(key, numbers["low"], numbers["high"], kind == "int", step=numbers.get("step"), one_minus=one_minus)
    found = dataclasses.replace(found, **flags)  # type: ignore[arg-type]
    _check_range(found, list(numbers.values()))
    return found


def _check_range(found: Range, numbers: list[float]) -> None:
    if found.low > found.high:
        raise ValueError(f"low, {found.low:g}, is above high, {found.high:g}. Swap them.")
    if found.whole and not all(float(number).is_integer() for number in numbers):
        raise ValueError("takes whole numbers only.")
    if found.log + found.powers_of_two + (found.step is not None) > 1:
        raise ValueError("may have only one of log, step and powers_of_two.")
    if (found.log or found.powers_of_two) and found.low <= 0:
        raise ValueError("needs low above 0 on this scale.")
    if found.powers_of_two and not (found.whole and all(math.log2(number).is_integer() for number in numbers)):
        raise ValueError("needs powers of two as low and high, such as 32 and 512.")
    if found.step is not None:
        strides = (found.high - found.low) / found.step if found.step > 0 else 0.5
        if abs(strides - round(strides)) > 1e-8:
            raise ValueError(f"steps of {found.step:g} do not lead from low to high. Change one of them.")


def _number(name: str, value: Any) -> float:
    if type(value) in (int, float) and math.isfinite(value):
        return value  # type: ignore[no-any-return]
    for parse in (parse_count, float):
        with suppress(ValueError):
            if isinstance(value, str) and math.isfinite(number := parse(value)):
                return number
    raise ValueError(f"{name}: {value!r} is not a number.")


def _flag(name: str, value: Any) -> bool:
    if (truth := TRUTH_WORDS.get(str(value).lower())) is None:
        raise ValueError(f"{name}: {value!r} does not fit. Give true or false.")
    return truth
