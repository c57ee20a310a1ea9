"""What a run reports while it is advanced."""

import errno
from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal, NamedTuple, Self

from rlathlon.common.errors import InputsChangedError, ServerError, one_line
from rlathlon.common.inputs.sources import users_line
from rlathlon.common.masking import masked_text

_DISK_FULL = "the disk is full. Free some space; the same command then goes on from the last checkpoint."


class Cause(Enum):
    """Of an event that its receiver may treat in a way of its own. A message is only for people to read."""

    EXACT_RESUME = auto()
    DISK_FULL = auto()
    SERVER_DOWN = auto()  # its simulator could not be reached
    INPUTS_CHANGED = auto()  # its code or a file was changed under it


@dataclass(frozen=True)
class Event:
    """A run's last event is `done`, `failed`, `paused` (it has a checkpoint) or `busy` (another process has it)."""

    run_id: str
    kind: Literal["started", "progress", "alive", "note", "done", "failed", "paused", "busy"]
    steps: int = 0
    score: float | None = None  # the latest evaluation's; when done, the final one
    message: str = ""
    cause: Cause | None = None
    detail: str = ""  # the file that has changed, or what is wrong with the disk or the server

    @property
    def is_last(self) -> bool:
        return self.kind in ("done", "failed", "paused", "busy")


class Failure(NamedTuple):
    message: str
    cause: Cause | None = None
    detail: str = ""

    @classmethod
    def of(cls, error: BaseException, secrets: Collection[str] = ()) -> Self:
        message = masked_text(one_line(error), secrets)
        if isinstance(error, InputsChangedError):
            return cls(message, Cause.INPUTS_CHANGED, error.file)
        if isinstance(error, ServerError):
            return cls(message, Cause.SERVER_DOWN, masked_text(str(error), secrets))
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            return cls(_DISK_FULL, Cause.DISK_FULL, _DISK_FULL)
        return cls(f"{message} ({place})" if (place := users_line(error)) else message)

    def event(self, run_id: str, steps: int) -> Event:
        return Event(run_id, "failed", steps, None, self.message, self.cause, self.detail)
