"""What a link and an agent say to each other."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rlathlon.execution.cluster.copying import Piece

MODULES = "modules"  # in an agent's folder. Beside it, `files` has what the coordinator has, at the same paths
FILES = "files"


@dataclass(frozen=True)
class Host:
    name: str
    cores: int
    gpus: int
    memory: int
    folder: str
    gpus_lacking: int = 0  # of those that it offers, and could not claim


class Usage(NamedTuple):
    cores: int = 0
    gpus: int = 0
    memory: int = 0


@dataclass(frozen=True)
class Order:
    number: int
    job: bytes  # only the worker process unpickles it, because it may name the user's modules
    usage: Usage
    folder: str | None  # a run's, within the agent's; None for a call


@dataclass
class Request:
    pieces: list[Piece] = field(default_factory=list)
    orders: list[Order] = field(default_factory=list)
    hung: list[int] = field(default_factory=list)
    stop: bool = False
    wait: float = 0.0  # seconds, unless a job ends sooner


class News(NamedTuple):
    number: int
    pieces: list[Piece]
    answers: list[Any]
    is_last: bool


@dataclass
class Reply:
    news: list[News]
    others: Usage  # of other commands that share the worker
