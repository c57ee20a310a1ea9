"""The kinds of value in suite and study files, and the forms that people may write each in."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import combinations
from types import GenericAlias
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, JsonValue, PlainValidator, StrictBool, WithJsonSchema

from rlathlon.common.errors import suggest
from rlathlon.common.settings.documents import plain_scalar
from rlathlon.common.settings.dotted import as_label, overlap
from rlathlon.common.settings.quantities import TRUTH_WORDS, parse_count, parse_seconds
from rlathlon.training.spec import Checkpointing

MAX_SEEDS, MAX_BATCHES, MAX_RETRIES, MAX_GRID_POINTS = 10_000, 100, 100, 1000
MAX_METRICS = 30


def _positive(value: object) -> int:
    if (count := parse_count(value)) < 1:
        raise ValueError("must be at least 1.")
    return count


def read_text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(f"{value!r} is not text. Put it in quotes.")
    text = " ".join(unicodedata.normalize("NFC", str(value)).split())  # text that looks alike is one name
    if not 0 < len(text) <= 200 or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in text):
        raise ValueError("must be 1 to 200 characters, with no control codes.")
    return text


class SeedList(tuple[int, ...]):
    batch: int | None = None  # they are added so many at a time, for as long as a comparison is undecided

    @property
    def looks(self) -> tuple[int, ...]:
        """How many there are after each batch."""
        return (*range(self.batch, len(self), self.batch), len(self)) if self.batch else ()

    def first_batch(self) -> "SeedList":
        """All of them, if they do not come in batches."""
        return SeedList(self[: self.batch])

    def written(self) -> Any:
        """As a file would have them."""
        return {"batch": self.batch, "max": len(self), "first": self[0]} if self.batch else list(self)


def seeds_or_batches(value: object, first: int = 0) -> SeedList:
    """A count starts at `first`."""
    if not isinstance(value, dict):
        return SeedList(read_seeds(value) if isinstance(value, list) else (first + seed for seed in read_seeds(value)))
    if not {"batch", "max"} <= value.keys() <= {"batch", "max", "first"}:
        raise ValueError("in batches need the keys batch and max, like {batch: 5, max: 30}, and may have `first`.")
    batch, most, first = _positive(value["batch"]), _positive(value["max"]), _natural(value.get("first", first))
    if not 2 <= batch <= most <= MAX_BATCHES * batch:
        raise ValueError(f"need a batch of 2 or more, and a max from that up to {MAX_BATCHES} batches.")
    seeds = SeedList(read_seeds([first + seed for seed in read_seeds(most)]))
    seeds.batch = batch
    return seeds


def read_seeds(value: object) -> tuple[int, ...]:
    if isinstance(value, dict):
        raise ValueError("cannot come in batches here. Give a count, or a list such as [7].")
    count = len(value) if isinstance(value, list) else _positive(value)
    if not 0 < count <= MAX_SEEDS:
        raise ValueError(f"asks for {count:,} seeds. Give a count up to {MAX_SEEDS:,}, or a list such as [7].")
    seeds = tuple(map(parse_count, value)) if isinstance(value, list) else tuple(range(count))
    if min(seeds) < 0 or max(seeds) >= 2**63:
        raise ValueError("a seed must be 0 or more, and below 2^63.")
    [(seed, uses)] = Counter(seeds).most_common(1)
    if uses > 1:
        raise ValueError(f"seed {seed} is there twice, and would count twice. Keep one.")
    return seeds


def _interval(value: object) -> Checkpointing:
    if (seconds := parse_seconds(value)) is not None:
        return Checkpointing(seconds=seconds)
    # As steps, 5m would be five million, and someone who meant minutes would get no checkpoint.
    if isinstance(value, str) and value.endswith("m"):
        raise ValueError(f"'{value}' could be steps or minutes. Write {value[:-1]}M or {value}in.")
    return Checkpointing(steps=_positive(value))


def _duration(value: object) -> float:
    seconds = value if type(value) in (int, float) else parse_seconds(value)
    if not (isinstance(seconds, int | float) and seconds > 0):
        raise ValueError(f"{value!r} is not a time. Write it like 90s, 30min or 2h.")
    return float(seconds)


def _retries(value: object) -> int:
    if not 0 <= (count := parse_count(value)) <= MAX_RETRIES:
        raise ValueError(f"must be from 0 to {MAX_RETRIES}.")
    return count


def _truth(value: object) -> object:
    return TRUTH_WORDS.get(value.lower(), value) if isinstance(value, str) else value


def _preset(value: object) -> bool | str:
    return truth if isinstance(truth := _truth(value), bool) else read_text(value)


def _videos(value: object) -> int:
    truth = _truth(value)
    return MAX_SEEDS if truth is True else 0 if truth == 0 else _positive(value)


def _path(value: object) -> str:
    if not isinstance(value, str) or not value.strip():
        raise ValueError(f"{value!r} is not a file's path.")
    return value


def _entries(value: object) -> list[object]:
    """One entry may stand for a list of one, and an id for a mapping."""
    entries = value if isinstance(value, list) else [] if value is None else [value]
    if not entries:
        raise ValueError("is empty. Name at least one.")
    return [entry if isinstance(entry, dict) else {"id": entry} for entry in entries]


def _mapping(value: object) -> object:
    return {} if value is None else value


def _by_dotted_key(settings: dict[str, Any], prefix: str = "") -> list[tuple[str, Any]]:
    found: list[tuple[str, Any]] = []
    for name, given in settings.items():
        is_group = isinstance(given, dict) and given
        found += _by_dotted_key(given, f"{prefix}{name}.") if is_group else [(f"{prefix}{name}", given)]
    return found


def _changes(value: object, *, has_groups: bool = False) -> dict[str, Any]:
    if not isinstance(value := _mapping(value), dict):
        raise ValueError(f"{value!r} does not fit. Give a mapping from settings to their values.")
    found = _by_dotted_key(value) if has_groups else list(value.items())
    for (one, _), (other, _) in combinations(found[:MAX_GRID_POINTS], 2):
        if overlap(one, other):
            raise ValueError(f"has {min(one, other, key=len)} twice. Keep one.")
    return dict(found)


def _sweep(value: object) -> dict[str, list[Any]]:
    """One value may stand for a list of one."""
    sweep = {
        name: [*map(_number, given if isinstance(given, list) else [given])]
        for name, given in _changes(value, has_groups=True).items()
    }
    for name, given in sweep.items():
        if not given:
            raise ValueError(f"{name} has no values. List some, or remove it.")
        if len({*map(as_label, given)}) < len(given):
            raise ValueError(f"{name} has a value twice. Keep one.")
    return sweep


def _names(value: object) -> dict[str, str]:
    """A list of labels, in which any may be a mapping to a new name. Or one such mapping."""
    names: dict[str, str] = {}
    for entry in value if isinstance(value, list) else [] if value is None else [value]:
        for label, name in entry.items() if isinstance(entry, dict) else [(entry, None)]:
            if (label := read_text(label)) in names:
                raise ValueError(f"has '{label}' twice. Keep one.")
            names[label] = label if name is None else read_text(name)
    if twice := [name for name, count in Counter(names.values()).items() if count > 1]:
        raise ValueError(f"would call two of them '{twice[0]}'. Give each a name of its own.")
    return names


def _metrics(value: object) -> list[str]:
    if len(given := value if isinstance(value, list) else [] if value is None else [value]) > MAX_METRICS:
        raise ValueError(f"names {len(given):,} metrics, and the limit is {MAX_METRICS}.")
    return list(dict.fromkeys(map(read_text, given)))


def _colours(value: object) -> dict[str, str]:
    if not isinstance(value := _mapping(value), dict):
        raise ValueError('must be a mapping, like {ppo: "#0072b2"}.')
    for label, colour in value.items():
        if not re.fullmatch("#[0-9a-fA-F]{6}", str(colour)):
            raise ValueError(f'{label} needs a colour like "#0072b2". Without the quotes, # starts a comment.')
    return {read_text(label): colour for label, colour in value.items()}


def switch_or_section(value: object) -> object:
    """True stands for the section with its defaults, and false for none."""
    truth = _truth(value)
    if not (truth is None or isinstance(truth, bool | dict)):
        raise ValueError(f"{value!r} does not fit. Give true or false, or a mapping like {{baseline: ppo}}.")
    return None if truth is False else truth if isinstance(truth, dict) else {}


def _grids(value: object) -> list[dict[str, list[Any]]] | None:
    """One grid may stand for a list of one."""
    if value is None:
        return None
    grids: list[dict[str, list[Any]]] = []
    for grid in value if isinstance(value, list) else [value] if value else []:
        if not isinstance(grid, dict) or not 0 < len(grid) <= 2:
            raise ValueError("must name one or two options, each with its values, like {gravity: [5, 10, 15]}.")
        if any(grid.keys() == other.keys() for other in grids):
            raise ValueError(f"has two grids of {' and '.join(grid)}. Put their values together.")
        grids.append({name: _axis(name, values) for name, values in grid.items()})
    if (points := sum(math.prod(map(len, grid.values())) for grid in grids)) > MAX_GRID_POINTS:
        raise ValueError(f"has {points:,} points, and the limit is {MAX_GRID_POINTS:,}. Give fewer values.")
    return grids


def _axis(name: str, given: object) -> list[Any]:
    if isinstance(given, dict) and given.keys() == {"low", "high", "points"}:
        low, high, points = _number(given["low"]), _number(given["high"]), parse_count(given["points"])
        if isinstance(low, int | float) and isinstance(high, int | float) and 2 <= points <= MAX_GRID_POINTS:
            given = [float(f"{low + (high - low) * index / (points - 1):.12g}") for index in range(points)]
    values = [_number(value) for value in (given if isinstance(given, list) else [given])]
    if not values or any(isinstance(value, list | dict | None) for value in values):
        raise ValueError(f"{name} needs a list of single values, or {{low: 5, high: 15, points: 3}}.")
    if len(set(values)) < len(values):
        raise ValueError(f"{name} has a value twice. Keep one.")
    return values


def _number(value: object) -> object:
    """A number may come in quotes."""
    return read if isinstance(value, str) and type(read := plain_scalar(value)) in (int, float) else value


def read_by(reader: Callable[[Any], Any], written_as: Any) -> BeforeValidator:
    """`written_as` is the type that the JSON Schema shows."""
    return BeforeValidator(reader, json_schema_input_type=written_as)


def key(description: str, default: Any = ...) -> Any:
    return Field(default, description=description)


def _shaped(pattern: str, *kinds: str) -> Any:
    return Annotated[Any, WithJsonSchema({"type": [*kinds, "string"], "pattern": pattern})]


def one_or_more(kind: Any) -> Any:
    return kind | GenericAlias(list, kind)


def entries_of(entry: Any) -> BeforeValidator:
    return read_by(_entries, one_or_more(str | entry))


def section_of(section: Any) -> BeforeValidator:
    return read_by(_mapping, section | None)


WrittenCount = _shaped(r"^\s*[0-9][0-9_.eE+]* ?[kKmMbBgG]?\s*$", "integer")
_WrittenTime = _shaped(r"^\s*[0-9][0-9_.eE+-]* ?[A-Za-z]*\s*$", "number")
WrittenTruth = _shaped("^([Tt]rue|TRUE|[Ff]alse|FALSE|[Yy]es|YES|[Nn]o|NO|[Oo]n|ON|[Oo]ff|OFF)$", "boolean")
_Mapping = dict[str, Any]

Count = Annotated[int, read_by(_positive, WrittenCount)]
Text = Annotated[str, read_by(read_text, str | float)]
Truth = Annotated[StrictBool, read_by(_truth, WrittenTruth)]
Duration = Annotated[float, read_by(_duration, _WrittenTime)]
Data = Annotated[dict[str, JsonValue], read_by(_mapping, _Mapping | None)]
OptionGrid = Annotated[Any, read_by(_grids, one_or_more(_Mapping) | None)]
Sweep = Annotated[dict[str, list[JsonValue]], read_by(_sweep, _Mapping | None)]
Changes = Annotated[dict[str, JsonValue], read_by(lambda value: _changes(value), _Mapping | None)]
WrittenSeeds = one_or_more(WrittenCount) | dict[Literal["batch", "max", "first"], WrittenCount]  # type: ignore[valid-type]
Seeds = Annotated[SeedList, PlainValidator(lambda value: seeds_or_batches(value), json_schema_input_type=WrittenSeeds)]
FixedSeeds = Annotated[
    SeedList,
    PlainValidator(lambda value: SeedList(read_seeds(value)), json_schema_input_type=one_or_more(WrittenCount)),
]
Names = Annotated[dict[str, str], read_by(_names, one_or_more(str | dict[str, str | None]) | None)]
Metrics = Annotated[list[str], read_by(_metrics, one_or_more(str) | None)]
Colours = Annotated[dict[str, str], read_by(_colours, dict[str, str] | None)]
FilePath = Annotated[str, read_by(_path, str)]
Preset = Annotated[Any, read_by(_preset, bool | str)]
Interval = Annotated[Checkpointing, read_by(_interval, _WrittenTime)]
Retries = Annotated[int, read_by(_retries, WrittenCount)]
Videos = Annotated[int, read_by(_videos, WrittenTruth | WrittenCount)]
FreeText = Annotated[str, read_by(lambda value: "" if value is None else str(value), Any)]


def word_among(*names: str) -> Callable[[object], str]:
    def read(value: object) -> str:
        word = "none" if value is None or value is False else str(value).lower().replace("cma-es", "cmaes")
        if word not in names:
            raise ValueError(f"'{value}' is not known. {suggest(word, names)}")
        return word

    return read


def _natural(value: object) -> int:
    if (count := parse_count(value)) < 0:
        raise ValueError("must be 0 or more.")
    return count


def _finite(value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    with suppress(TypeError, ValueError):
        if not isinstance(value, bool) and low < float(value) < high:
            return float(value)
    raise ValueError(f"{value!r} does not fit. Give a number{f' between {low} and {high}' if high < math.inf else ''}.")


def words(*names: str) -> Any:
    return Annotated[Any, WithJsonSchema({"enum": list(names)})]


Natural = Annotated[int, read_by(_natural, WrittenCount)]
Number = Annotated[float, read_by(_finite, float | str)]
Probability = Annotated[float, read_by(partial(_finite, low=0, high=1), float | str)]
