"""A run's curves: one JSON record a line, appended as training goes."""

import dataclasses
import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Record:
    kind: Literal["train", "eval"]
    step: int
    time: float
    cpu_seconds: float
    metrics: dict[str, float]


@dataclass(frozen=True)
class Journal:
    path: Path

    def append(self, record: Record) -> None:
        with self.path.open("ab") as file:
            file.write(json.dumps(dataclasses.asdict(record)).encode() + b"\n")

    def commit(self) -> None:
        """Wait for the disk."""
        with self.path.open("ab") as file:
            os.fsync(file.fileno())

    def records(self, kind: str | None = None) -> list[Record]:
        """Every whole line. The last may still be on its way."""
        try:
            *lines, _ = self.path.read_bytes().split(b"\n")
        except FileNotFoundError:
            return []
        start = b"" if kind is None else json.dumps({"kind": kind}).encode()[:-1]  # spares parsing the others
        return [Record(**json.loads(line)) for line in lines if line.startswith(start)]
