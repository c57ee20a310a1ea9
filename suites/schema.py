"""What a suite file may say."""

from collections import Counter
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, JsonValue, StrictBool

from rlathlon.common.quantities import parse_count, parse_seconds
from rlathlon.training.spec import Checkpointing

MAX_SEEDS = 10_000


def _positive(value: object) -> int:
    if (count := parse_count(value)) < 1:
        raise ValueError("must be at least 1.")
    return count


def _text(value: object) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise ValueError(f"{value!r} is not text. Put it in quotes.")
    text = str(value).strip()
    if not 0 < len(text) <= 200 or not text.isprintable():
        raise ValueError("must be one line of 1 to 200 characters.")
    return text


def _seeds(value: object) -> tuple[int, ...]:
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
    preset: Annotated[Any, AfterValidator(lambda value: value if isinstance(value, bool) else _text(value))] = True
    cores: Count = 1


class EvaluationSection(Section):
    every: Count | None = None
    episodes: Count | None = None
    final_episodes: Count | None = None
    deterministic: StrictBool | None = None


class CheckpointSection(Section):
    every: Annotated[Checkpointing, BeforeValidator(_interval)] = Checkpointing()


class SuiteFile(Section):
    name: Text
    description: str = ""
    tasks: Annotated[tuple[TaskEntry, ...], BeforeValidator(_entries)]
    algorithms: Annotated[tuple[AlgorithmEntry, ...], BeforeValidator(_entries)]
    seeds: Annotated[tuple[int, ...], BeforeValidator(_seeds)] = (0,)
    steps: Count | None = None
    evaluation: Annotated[EvaluationSection, BeforeValidator(_mapping)] = EvaluationSection()
    checkpoint: Annotated[CheckpointSection, BeforeValidator(_mapping)] = CheckpointSection()


SECTIONS: dict[str, type[Section]] = {
    "tasks": TaskEntry,
    "algorithms": AlgorithmEntry,
    "evaluation": EvaluationSection,
    "checkpoint": CheckpointSection,
}
