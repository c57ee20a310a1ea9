"""How commands print and exit."""

import dataclasses
import json
import math
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer

from rlathlon.common.signals import Terminated, sigterm_as_interrupt


def as_json_text(value: object) -> str:
    return json.dumps(_finite(value), indent=1, default=str)


def _finite(value: Any) -> Any:
    """JSON has no NaN or infinity."""
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = dataclasses.asdict(value)
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


@contextmanager
def exiting_on_signals() -> Iterator[None]:
    try:
        with sigterm_as_interrupt():
            yield
    except KeyboardInterrupt as interruption:
        raise typer.Exit(143 if isinstance(interruption, Terminated) else 130) from None


@contextmanager
def output_to_stderr() -> Iterator[None]:
    """Simulators print from C too, and standard output is for results."""
    sys.stdout.flush()
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
