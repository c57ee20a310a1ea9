"""Notices a user's code asking whether a file exists, for which Python has no audit event."""

import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType
from typing import Any

_QUESTIONS = ((os.path, "exists"), (os.path, "isfile"), (Path, "exists"), (Path, "is_file"))


@contextmanager
def hearing_probes(hear: Callable[[Any, FrameType], None]) -> Iterator[None]:
    """`hear` gets the path and the caller."""

    def heard(question: Callable[..., bool]) -> Callable[..., bool]:
        @functools.wraps(question)
        def ask(path: Any, **keywords: Any) -> bool:
            hear(path, sys._getframe(1))
            return question(path, **keywords)

        return ask

    originals = [getattr(owner, name) for owner, name in _QUESTIONS]
    for (owner, name), original in zip(_QUESTIONS, originals, strict=True):
        setattr(owner, name, heard(original))
    try:
        yield
    finally:
        for (owner, name), original in zip(_QUESTIONS, originals, strict=True):
            setattr(owner, name, original)
