"""A run's curves: one JSON record a line, only ever appended to or cut back."""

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

    def commit(self) -> int:
        """Wait for the disk, and return the length to `cut_back` to."""
        with self.path.open("ab") as file:
            os.fsync(file.fileno())
            return file.tell()

    def cut_back(self, length: int) -> None:
        """Forget what was written after a checkpoint: the resumed run writes it again."""
        with self.path.open("ab") as file:
            file.truncate(min(length, file.tell()))

    def records(self) -> list[Record]:
        """Every whole line. The last may still be on its way."""
        try:
            *lines, _ = self.path.read_bytes().split(b"\n")
        except FileNotFoundError:
            return []
        return [Record(**json.loads(line)) for line in lines]
