"""What a suite file may say."""

import unicodedata
from collections import Counter
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, StrictBool

from rlathlon.common.quantities import TRUTH_WORDS, parse_count, parse_seconds
from rlathlon.training.spec import Checkpointing, Patience

MAX_SEEDS, MAX_RETRIES = 10_000, 100


def _positive(value: object) -> int:
    if (count := parse_count(value)) < 1:
        raise ValueError("must be at least 1.")
    return count


def _text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(f"{value!r} is not text. Put it in quotes.")
    text = " ".join(unicodedata.normalize("NFC", str(value)).split())  # text that looks alike is one name
    if not 0 < len(text) <= 200 or any(unicodedata.category(letter) in ("Cc", "Cs") for letter in text):
        raise ValueError("must be 1 to 200 characters, with no control codes.")
    return text


def read_seeds(value: object) -> tuple[int, ...]:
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
    return truth if isinstance(truth := _truth(value), bool) else _text(value)


def _videos(value: object) -> int:
    truth = _truth(value)
    return MAX_SEEDS * truth if isinstance(truth, bool) else 0 if value == 0 else _positive(value)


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


Count = Annotated[int, BeforeValidator(_positive)]
Text = Annotated[str, BeforeValidator(_text)]
Truth = Annotated[StrictBool, BeforeValidator(_truth)]
Duration = Annotated[float, BeforeValidator(_duration)]
Data = Annotated[dict[str, JsonValue], BeforeValidator(_mapping)]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class TaskEntry(Section):
    id: Text
    label: Text | None = None
    options: Data = Field(default_factory=dict)
    steps: Count | None = None


class AlgorithmEntry(Section):
    id: Text
    label: Text | None = None
    params: Data = Field(default_factory=dict)
    preset: Annotated[Any, AfterValidator(_preset)] = True
    zoo: Annotated[str, BeforeValidator(_path)] | None = None
    cores: Count = 1


class EvaluationSection(Section):
    every: Count | None = None
    episodes: Count | None = None
    final_episodes: Count | None = None
    deterministic: Truth | None = None


class CheckpointSection(Section):
    every: Annotated[Checkpointing, BeforeValidator(_interval)] = Checkpointing()
    keep: Truth = False


class RunKeys(Section):
    """What suites and studies both say."""

    name: Text
    description: Annotated[str, BeforeValidator(lambda value: "" if value is None else str(value))] = ""
    folder: Annotated[str, BeforeValidator(_path)] | None = None
    tasks: Annotated[tuple[TaskEntry, ...], BeforeValidator(_entries)]
    seeds: Annotated[tuple[int, ...], BeforeValidator(read_seeds)] = (0,)
    steps: Count | None = None
    evaluation: Annotated[EvaluationSection, BeforeValidator(_mapping)] = EvaluationSection()
    checkpoint: Annotated[CheckpointSection, BeforeValidator(_mapping)] = CheckpointSection()
    timeout: Duration = Patience.timeout
    retries: Annotated[int, BeforeValidator(_retries)] = Patience.retries


class SuiteFile(RunKeys):
    algorithms: Annotated[tuple[AlgorithmEntry, ...], BeforeValidator(_entries)]
    report: Truth = True
    videos: Annotated[int, BeforeValidator(_videos)] = 0  # for so many seeds of each algorithm on each task
